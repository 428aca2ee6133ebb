import { once } from 'node:events';
import { createServer } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import { buffer } from 'node:stream/consumers';
import { onCleanup } from './cleanup.js';

/** An HTTP server on a free loopback port, until clean-up. */
export async function serveOnLoopback(listener, tls = undefined) {
  const server = tls ? createSecureServer(tls, listener) : createServer(listener);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onCleanup(() => server.close().closeAllConnections());
  return { server, url: `${tls ? 'https' : 'http'}://127.0.0.1:${server.address().port}` };
}

/** Returns its URL. `handle` gets `{ url, headers, body }` and returns `[status, body]`; an object goes as JSON. */
export async function startHttpServer(handle, tls = undefined) {
  const listener = async (request, response) => {
    const bytes = await buffer(request).catch(() => undefined);
    if (!bytes) return;
    const [status, body, headers] = await handle({ url: request.url, headers: request.headers, body: bytes });
    response.writeHead(status, headers).end(typeof body === 'string' ? body : JSON.stringify(body));
  };
  return (await serveOnLoopback(listener, tls)).url;
}
