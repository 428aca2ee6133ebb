/** The proxy's peak memory with its default limits, while a crowd misbehaves and a bystander goes on reading. */
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { type ClientHttp2Stream, createSecureServer, type Http2ServerResponse } from 'node:http2';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { createSecureContext } from 'node:tls';
import { freePort } from '../src/net/listen.js';
import type { Contender } from './contenders.js';
import { BEHAVIOURS, type Behaviour, Crowd, WATCH, writeToAll } from './crowds.js';
import { format, markdownTable } from './figures.js';
import { startProxy } from './proxy.js';
import { run, tokenOf, type Workbench } from './workbench.js';

const CROWD = 8000;
/** As in the chart and the manifests. */
const CAP_BYTES = 2 ** 30;
const SETTLE_MS = 5000;
const BYSTANDER_SOURCE = 100;
const FILLER = Buffer.alloc(2 ** 20);

interface Upstream {
  url: string;
  broadcast(bytes: number): Promise<void>;
  countWatches(): number;
  close(): void;
}

/** It offers HTTP/2, as the apiserver does. It starts every reply at once, ends none but `/version`, and reads no upload. */
async function startUpstream(dir: string): Promise<Upstream> {
  const [cert, key] = ['server.crt', 'server.key'].map((name) => readFileSync(join(dir, 'pki', name)));
  const watches = new Set<Http2ServerResponse>();
  const http2 = { allowHTTP1: true, maxSessionMemory: 1000, settings: { maxConcurrentStreams: 100 } };
  const server = createSecureServer({ cert, key, ...http2 }, (request, response) => {
    if (request.url === '/version') return void response.end('{}');
    watches.add(response.on('close', () => watches.delete(response)));
    response.write(FILLER.subarray(0, Number(/bytes=(\d+)/.exec(request.url ?? '')?.[1] ?? 100)));
  });
  // For HTTP/1.1, Node reads this from the server and ignores it as an option.
  Object.assign(server, { maxHeaderSize: 2 ** 20, requestTimeout: 0 });
  const port = await freePort();
  await once(server.listen(port, '127.0.0.1'), 'listening');
  return {
    url: `https://127.0.0.1:${port}`,
    broadcast: (bytes) => writeToAll(watches, FILLER.subarray(0, bytes)),
    countWatches: () => watches.size,
    close: () => server.close(),
  };
}

async function get(crowd: Crowd, path: string): Promise<ClientHttp2Stream | undefined> {
  const stream = (await crowd.session())?.request({ ':path': path, authorization: `Bearer ${tokenOf(2)}` });
  const status = await new Promise((resolve) => {
    if (!stream) resolve(0);
    stream?.on('response', (head) => resolve(head[':status'])).on('error', resolve);
  });
  return status === 200 ? stream?.resume() : undefined;
}

function peakMb(proxy: Contender<string>): string {
  return proxy.processes.some(({ process }) => process.signalCode) ? 'ENDED' : format(proxy.memoryMb('VmHWM'));
}

/** Past the cap the kernel refuses the process more memory, which ends it. */
async function capMemory(proxy: Contender<string>): Promise<void> {
  // Node 24 reserves 512 MiB that it does not touch, which this cap counts and a container's limit does not.
  const reservedMb = Math.max(0, proxy.memoryMb('VmData') - proxy.memoryMb('VmRSS'));
  const cap = CAP_BYTES + Math.round(reservedMb * 1e6);
  for (const child of proxy.processes) await run('prlimit', [`--pid=${child.process.pid}`, `--data=${cap}`]);
}

/** Over HTTP/2 a burst goes on arriving long after it was written. */
async function settle(proxy: Contender<string>, upstream: Upstream): Promise<void> {
  const state = (): string => `${peakMb(proxy)} ${upstream.countWatches()}`;
  let before: string;
  do {
    before = state();
    await setTimeout(SETTLE_MS);
  } while (state() !== before);
}

async function measure(dir: string, behave: Behaviour): Promise<string[]> {
  const upstream = await startUpstream(dir);
  const proxy = await startProxy('bridge', dir, upstream.url);
  await capMemory(proxy);
  const port = Number(new URL(proxy.url).port);
  const ca = createSecureContext({ ca: readFileSync(join(dir, 'pki/ca.crt')) });
  const crowd = new Crowd(port, ca);
  const bystander = new Crowd(port, ca, BYSTANDER_SOURCE);
  const watch = await get(bystander, WATCH);
  await behave(crowd, CROWD, upstream.broadcast);
  await settle(proxy, upstream);
  const isServed = (await get(bystander, '/version')) !== undefined && watch?.destroyed === false;
  const row = [peakMb(proxy), format(upstream.countWatches()), isServed ? 'Yes' : 'NO'];
  crowd.leave();
  bystander.leave();
  await proxy.stop();
  upstream.close();
  return row;
}

export async function measureProxyMemory({ dir }: Workbench): Promise<string> {
  const rows: string[][] = [];
  for (const [name, behave] of Object.entries(BEHAVIOURS)) {
    const row = [name, ...(await measure(dir, behave))];
    console.error(row.join(' | '));
    rows.push(row);
  }
  return markdownTable([`${format(CROWD)} of these`, 'Peak MB', 'Requests left open', 'Bystander served'], rows);
}
