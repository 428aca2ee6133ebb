/** A kubelet's streaming endpoints, over SPDY/3.1. Commands run on this machine, in a scratch folder. */
import { spawn } from 'node:child_process';
import { PassThrough, Writable } from 'node:stream';
import { createCa, issueLeaf } from '../../src/setup/pki.js';
import './allow-processes.js';
import { onCleanup, tempDir } from './cleanup.js';
import { serveOnLoopback } from './http-server.js';

const [SYN_STREAM, SYN_REPLY, PING, FIN] = [1, 2, 6, 1];

function frame(first, flags, payload) {
  const head = Buffer.alloc(8);
  head.writeUInt32BE(first, 0);
  head.writeUInt32BE(flags * 2 ** 24 + payload.length, 4);
  return Buffer.concat([head, payload]);
}

const control = (type, payload) => frame(0x80030000 + type, 0, payload);

/** Calls `onStream` with the two directions of each stream that the client opens. Their headers are not read. */
function serveSpdy(socket, onStream) {
  const inputs = new Map();
  let pending = Buffer.alloc(0);
  const open = (idBytes) => {
    const id = idBytes.readUInt32BE();
    // "No headers" as a stored block of one continuing zlib stream, and then a flush.
    const zlibStart = inputs.size === 0 ? '7801' : '';
    socket.write(
      control(SYN_REPLY, Buffer.concat([idBytes, Buffer.from(`${zlibStart}000400fbff00000000000000ffff`, 'hex')])),
    );
    const output = new Writable({
      write: (chunk, _, done) => socket.write(frame(id, 0, chunk), () => done()),
      final: (done) => socket.write(frame(id, FIN, Buffer.alloc(0)), () => done()),
    });
    inputs.set(id, new PassThrough());
    onStream({ input: inputs.get(id), output });
  };
  socket.on('data', (chunk) => {
    pending = Buffer.concat([pending, chunk]);
    while (pending.length >= 8 && pending.length >= 8 + pending.readUIntBE(5, 3)) {
      const [first, flags, payload] = [
        pending.readUInt32BE(0),
        pending[4],
        pending.subarray(8, 8 + pending.readUIntBE(5, 3)),
      ];
      pending = pending.subarray(8 + payload.length);
      if (first === 0x80030000 + SYN_STREAM) open(payload.subarray(0, 4));
      else if (first === 0x80030000 + PING) socket.write(control(PING, payload));
      else if (inputs.get(first)?.writable) inputs.get(first)[flags & FIN ? 'end' : 'write'](payload);
    }
  });
}

function serveExec(socket, query, cwd) {
  const names = ['status', ...['input', 'output', 'error'].filter((name) => query.get(name) === '1')];
  const streams = {};
  serveSpdy(socket, (stream) => {
    streams[names.shift()] = stream;
    if (names.length > 0) return;
    // "attach" names no command.
    const [program = 'cat', ...args] = query.getAll('command');
    const child = spawn(program, args, { cwd });
    socket.on('close', () => child.kill('SIGKILL'));
    child.stdin.on('error', () => undefined);
    if (streams.input) streams.input.input.pipe(child.stdin);
    const sent = [
      [child.stdout, streams.output],
      [child.stderr, streams.error],
    ].map(([from, to]) => (to ? new Promise((resolve) => from.pipe(to.output).on('finish', resolve)) : from.resume()));
    child.on('close', async (code) => {
      await Promise.all(sent);
      const failure = {
        status: 'Failure',
        reason: 'NonZeroExitCode',
        details: { causes: [{ reason: 'ExitCode', message: `${code}` }] },
      };
      streams.input?.output.end();
      streams.status.output.end(JSON.stringify(code === 0 ? { status: 'Success' } : failure), () => socket.end());
    });
  });
}

/** Every forwarded port echoes. Each connection opens a stream for errors, and then one for data. */
function servePortForward(socket) {
  let errors;
  serveSpdy(socket, (stream) => {
    if (!errors) return void (errors = stream);
    const own = errors;
    errors = undefined;
    stream.input.pipe(stream.output).on('finish', () => own.output.end());
  });
}

export const FAKE_NODE_FLAGS = [
  '--kubelet-preferred-address-types=InternalIP',
  '--disable-admission-plugins=ServiceAccount',
];

/** Registers a node with the running pod default/web. `logs` holds the open log responses, for the test to write to. */
export async function startFakeNode(cluster) {
  const node = { dir: tempDir(), logs: [], requests: [] };
  const tls = await issueLeaf(await createCa('node'), { commonName: 'node', hosts: ['127.0.0.1'] });
  const { server } = await serveOnLoopback((request, response) => {
    response.write('first line\n');
    if (request.url.includes('follow=true')) node.logs.push(response);
    else response.end();
  }, tls);
  server.on('upgrade', (request, socket) => {
    onCleanup(() => socket.destroy());
    node.requests.push(request);
    const url = new URL(request.url, 'https://node');
    const isForward = url.pathname.startsWith('/portForward/');
    const version = isForward ? 'portforward.k8s.io' : 'v4.channel.k8s.io';
    socket.on('error', () => undefined);
    socket.write(
      `HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\nX-Stream-Protocol-Version: ${version}\r\n\r\n`,
    );
    if (isForward) servePortForward(socket);
    else serveExec(socket, url.searchParams, node.dir);
  });

  const status = {
    addresses: [{ type: 'InternalIP', address: '127.0.0.1' }],
    daemonEndpoints: { kubeletEndpoint: { Port: server.address().port } },
  };
  await cluster.apply(
    { apiVersion: 'v1', kind: 'Node', metadata: { name: 'fake' }, status },
    {
      apiVersion: 'v1',
      kind: 'Pod',
      metadata: { name: 'web' },
      spec: { nodeName: 'fake', containers: [{ name: 'main', image: 'none', stdin: true }] },
    },
  );
  await cluster.kubectl(['patch', 'pod', 'web', '--subresource=status', '-p', '{"status":{"phase":"Running"}}']);
  return node;
}
