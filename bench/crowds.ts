/** What clients can do to fill the proxy's memory. Each crowd goes on well past what the proxy takes. */
import { connect as connectHttp2, type ClientHttp2Session, type OutgoingHttpHeaders } from 'node:http2';
import { connect as connectTcp } from 'node:net';
import type { Writable } from 'node:stream';
import { setImmediate } from 'node:timers/promises';
import { connect as connectTls, type SecureContext, type TLSSocket } from 'node:tls';
import { tokenOf } from './workbench.js';

const SOURCES = 8;
const STREAMS_PER_CONNECTION = 250;
const OPENED_TOGETHER = 50;
const KIB = 1024;
/** More than all the buffers between the apiserver and a client that does not read. */
const BURST_BYTES = 320 * KIB;

export const WATCH = '/api/v1/pods?watch=1';

/** Clients of one proxy, on several loopback addresses. */
export class Crowd {
  private readonly sockets: TLSSocket[] = [];

  constructor(
    private readonly port: number,
    private readonly secureContext: SecureContext,
    private readonly firstSource: number = 2,
  ) {}

  /** Resolves when the handshake is over, or the proxy has refused it. */
  connect(protocol: 'h2' | 'http/1.1'): Promise<TLSSocket> {
    const localAddress = `127.0.0.${this.firstSource + (this.sockets.length % SOURCES)}`;
    const tcp = connectTcp({ host: '127.0.0.1', port: this.port, localAddress });
    const { secureContext } = this;
    const socket = connectTls({ socket: tcp, host: '127.0.0.1', secureContext, ALPNProtocols: [protocol] });
    this.sockets.push(socket);
    return new Promise((resolve) => {
      for (const event of ['secureConnect', 'close', 'error']) socket.on(event, () => resolve(socket));
    });
  }

  async session(): Promise<ClientHttp2Session | undefined> {
    const socket = await this.connect('h2');
    if (socket.destroyed) return undefined;
    const options = { createConnection: () => socket, maxSessionMemory: 1000, maxSendHeaderBlockLength: 2 ** 20 };
    return connectHttp2(`https://127.0.0.1:${this.port}`, options).on('error', () => undefined);
  }

  async openStreams(count: number, headers: OutgoingHttpHeaders, reads: boolean, body?: Buffer): Promise<void> {
    for (let opened = 0; opened < count; opened += STREAMS_PER_CONNECTION) {
      const session = await this.session();
      // A session whose connection the proxy refused would throw.
      session?.once('remoteSettings', () => session.destroyed || session.setLocalWindowSize(2 ** 30));
      await inBatches(STREAMS_PER_CONNECTION, async () => {
        if (!session || session.destroyed || session.closed) return;
        const stream = session.request({ authorization: `Bearer ${tokenOf(1)}`, ...headers });
        if (reads) stream.resume();
        if (body) stream.write(body);
        await new Promise((resolve) => stream.on('response', resolve).on('close', resolve).on('error', resolve));
      });
    }
  }

  async openConnections(count: number, text: string): Promise<TLSSocket[]> {
    await inBatches(count, async () => void (await this.connect('http/1.1')).write(text));
    return this.sockets;
  }

  leave(): void {
    for (const socket of this.sockets) socket.destroy();
  }
}

async function inBatches(count: number, open: () => Promise<unknown>): Promise<void> {
  for (let opened = 0; opened < count; opened += OPENED_TOGETHER) {
    await Promise.all(Array.from({ length: OPENED_TOGETHER }, open));
  }
}

/** It pauses between writes, since the bystander runs in this process too and must go on reading. */
export async function writeToAll(streams: Iterable<Writable>, data: Buffer): Promise<void> {
  for (const stream of streams) {
    stream.write(data);
    await setImmediate();
  }
}

const requestLines = (path: string): string =>
  `GET ${path} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer ${tokenOf(1)}\r\n`;

/** `broadcast` has the apiserver send so many bytes on each open watch. */
export type Behaviour = (crowd: Crowd, count: number, broadcast: (bytes: number) => Promise<void>) => Promise<unknown>;

export const BEHAVIOURS: Record<string, Behaviour> = {
  'Quiet watches': (crowd, count) => crowd.openStreams(count, { ':path': WATCH }, true),
  'Quiet watches over HTTP/1.1': (crowd, count) => crowd.openConnections(count, `${requestLines(WATCH)}\r\n`),
  'Watches that are never read': (crowd, count) =>
    crowd.openStreams(count, { ':path': `${WATCH}&bytes=${BURST_BYTES}` }, false),
  async 'Quiet watches that all get 320 KiB, and are not read'(crowd, count, broadcast) {
    await crowd.openStreams(count, { ':path': WATCH }, false);
    await broadcast(BURST_BYTES);
  },
  'Watches that start with 320 KiB, and are read': (crowd, count) =>
    crowd.openStreams(count, { ':path': `${WATCH}&bytes=${BURST_BYTES}` }, true),
  'Watches with 60 KiB of headers': (crowd, count) =>
    crowd.openStreams(count, { ':path': WATCH, 'x-large': 'x'.repeat(60 * KIB) }, true),
  'Uploads that never end': (crowd, count) =>
    crowd.openStreams(count, { ':path': '/api/v1/pods', ':method': 'POST' }, true, Buffer.alloc(512 * KIB)),
  'Idle HTTP/2 connections': (crowd, count) => inBatches(count, () => crowd.session()),
  async 'Connections that all send 250 KiB of headers, and stop'(crowd, count) {
    const half = Buffer.from(`${requestLines(WATCH)}X-Large: ${'x'.repeat(250 * KIB)}`);
    await writeToAll(await crowd.openConnections(count, ''), half);
  },
};
