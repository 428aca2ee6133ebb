/** A RelayClient, and servers for it on loopback. */
import { once } from 'node:events';
import { createSecureServer } from 'node:http2';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { createServer } from 'node:tls';
import { KubeconfigClient } from '../../src/net/kubeconfig-client.js';
import { RelayClient } from '../../src/net/relay/relay-client.js';
import { createCa, issueLeaf } from '../../src/setup/pki.js';
import { writeFiles } from '../../src/setup/write-files.js';
import { Cancellation } from '../../src/support/cancellation.js';
import { createLog } from '../../src/support/log.js';
import { StatusBoard } from '../../src/support/status-board.js';
import { onCleanup, tempDir } from './cleanup.js';

export const ca = await createCa('ca');
export const serving = await issueLeaf(ca, { commonName: 's', hosts: ['127.0.0.1', 'api.example'] });

/** `open` has the connections that have not closed, and `accepted` all of them. */
export async function listen(server) {
  const peer = { server, open: new Set(), accepted: [], url: '' };
  server.on('connection', (socket) => {
    peer.accepted.push(socket);
    peer.open.add(socket.on('error', () => undefined).on('close', () => peer.open.delete(socket)));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onCleanup(() => {
    server.close();
    for (const socket of peer.open) socket.destroy();
  });
  return Object.assign(peer, { url: `https://127.0.0.1:${server.address().port}` });
}

/** Speaks both versions of HTTP, as the apiserver does. `calls` has each request with its response. */
export async function startServer(handle, options = {}) {
  const calls = [];
  const tls = { ...serving, requestCert: true, rejectUnauthorized: false };
  const server = createSecureServer({ ...tls, allowHTTP1: true, ...options }, (request, response) => {
    calls.push({ request, response });
    handle(request, response);
  });
  return Object.assign(await listen(server), { calls });
}

export const FRAME = { data: 0, headers: 1, reset: 3, settings: 4, ping: 6, goaway: 7, window: 8 };

export function frame(type, flags, stream, payload = []) {
  const head = Buffer.alloc(9);
  head.writeUIntBE(payload.length, 0, 3);
  head.set([type, flags], 3);
  head.writeUInt32BE(stream, 5);
  return Buffer.concat([head, Buffer.from(payload)]);
}

/** The headers of a reply with status 200. */
export const ok = (stream) => frame(FRAME.headers, 4, stream, [0x88]);

/** An HTTP/2 server that sends its settings, and then only what `onFrame` writes. Over HTTP/1.1 it answers "old". */
export function startFrameServer(onFrame) {
  const server = createServer({ ...serving, ALPNProtocols: ['h2', 'http/1.1'] }, (socket) => {
    socket.on('error', () => undefined);
    if (socket.alpnProtocol !== 'h2') {
      return socket.on('data', () => socket.write('HTTP/1.1 200 OK\r\ncontent-length: 3\r\n\r\nold'));
    }
    let bytes = Buffer.alloc(0);
    let at = 'PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n'.length;
    socket.write(Buffer.concat([frame(FRAME.settings, 0, 0), frame(FRAME.settings, 1, 0)]));
    socket.on('data', (chunk) => {
      bytes = Buffer.concat([bytes, chunk]);
      while (at + 9 <= bytes.length && at + 9 + bytes.readUIntBE(at, 3) <= bytes.length) {
        const payload = bytes.subarray(at + 9, at + 9 + bytes.readUIntBE(at, 3));
        onFrame({ type: bytes[at + 3], flags: bytes[at + 4], stream: bytes.readUInt32BE(at + 5), payload }, socket);
        at += 9 + payload.length;
      }
    });
  });
  return listen(server);
}

export async function relayTo(server, { cluster = {}, user = { tokenFile: 'token' }, files = {} } = {}) {
  const dir = tempDir();
  const config = {
    'current-context': 'c',
    contexts: [{ name: 'c', context: { cluster: 'k', user: 'u' } }],
    clusters: [{ name: 'k', cluster: { server, 'certificate-authority': 'ca', ...cluster } }],
    users: [{ name: 'u', user }],
  };
  await writeFiles(dir, { config: JSON.stringify(config), ca: ca.cert, token: 'one', ...files });
  const lifetime = new AbortController();
  onCleanup(() => lifetime.abort());
  const board = new StatusBoard(createLog('silent'));
  const client = new RelayClient(
    await KubeconfigClient.connect({ kubeconfig: join(dir, 'config'), board, signal: lifetime.signal }),
  );
  const send = async (request = {}) => {
    const { closed = new Cancellation() } = request;
    onCleanup(() => closed.cancel());
    const sent = { method: 'GET', target: '/', headers: {}, hasNoEnd: false, closed, onCarrier() {}, ...request };
    return { ...(await client.send(sent)), closed };
  };
  return {
    dir,
    send,
    watch: (request = {}) => send({ hasNoEnd: true, ...request }),
    read: async (request = {}) => text((await send(request)).body),
  };
}
