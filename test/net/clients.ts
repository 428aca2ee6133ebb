/** The same kubeconfig, given to kubectl and to us. */
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { dirname, join } from 'node:path';
import { exchange } from '../../src/net/exchange.js';
import { KubeconfigClient } from '../../src/net/kubeconfig-client.js';
import { createLog } from '../../src/support/log.js';
import { StatusBoard } from '../../src/support/status-board.js';
import { onCleanup } from '../support/cleanup.js';
import { kubernetes } from '../support/cluster.js';
import { serveOnLoopback } from '../support/http-server.js';
import { run } from '../support/processes.js';

export const kubeconfigOf = (cluster, user = {}) => ({
  apiVersion: 'v1',
  kind: 'Config',
  'current-context': 'c',
  contexts: [{ name: 'c', context: { cluster: 'k', user: 'u' } }],
  clusters: [{ name: 'k', cluster }],
  users: [{ name: 'u', user }],
});

export async function connectTo(kubeconfig) {
  const lifetime = new AbortController();
  onCleanup(() => lifetime.abort());
  const board = new StatusBoard(createLog('silent'));
  return Object.assign(await KubeconfigClient.connect({ kubeconfig, board, signal: lifetime.signal }), { board });
}

export async function get(server, options = {}) {
  const open = () => server.request({ method: 'GET', target: '/echo', headers: {}, ...options });
  return JSON.parse((await exchange(open, { timeoutMs: 20_000, maxBytes: 1 << 20 })).text);
}

/** What the server saw, or "refused". */
export const askAsBridge = (kubeconfig) =>
  connectTo(kubeconfig)
    .then(get)
    .catch(() => 'refused');

export async function askAsKubectl(kubeconfig, env = {}) {
  const args = ['--kubeconfig', kubeconfig, '--cache-dir', join(dirname(kubeconfig), 'cache'), 'get', '--raw', '/echo'];
  const { status, stdout } = await run(kubernetes('kubectl'), args, { env });
  return status === 0 ? JSON.parse(stdout) : 'refused';
}

/** A server that answers with the credentials that it was given. */
export function startEcho(tls = undefined) {
  return serveOnLoopback(
    ({ headersDistinct, socket }, response) => {
      const headers = Object.entries(headersDistinct).filter(([name]) => /^(authorization|impersonate-)/.test(name));
      const client = socket.getPeerCertificate?.().subject?.CN;
      response.end(JSON.stringify({ ...Object.fromEntries(headers), client }));
    },
    tls && { ...tls, requestCert: true, rejectUnauthorized: false },
  );
}

/** Whatever host a client asks for, a proxy joins it to that port of loopback. */
function bridgeTo(near, port) {
  const far = connect(port, '127.0.0.1');
  for (const socket of [near, far]) socket.on('error', () => undefined);
  onCleanup(() => [near, far].forEach((socket) => socket.destroy()));
  near.pipe(far).pipe(near);
}

/** A CONNECT proxy. `seen` gets the target and the credentials of each tunnel. */
export async function startProxy(seen, tls = undefined) {
  const { server, url } = await serveOnLoopback((_, response) => response.writeHead(405).end(), tls);
  server.on('connect', ({ url: target, headers }, socket) => {
    seen.push([target, headers['proxy-authorization']].join(' ').trim());
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    bridgeTo(socket, Number(target.split(':').at(-1)));
  });
  return url;
}

export async function startSocksProxy(seen) {
  const server = createServer(async (socket) => {
    await once(socket, 'data');
    socket.write(Buffer.from([5, 0]));
    const [request] = await once(socket, 'data');
    seen.push('socks');
    socket.write(Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
    bridgeTo(socket, request.readUInt16BE(request.length - 2));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onCleanup(() => void server.close());
  return `socks5://127.0.0.1:${server.address().port}`;
}
