import type { RequestListener, Server } from 'node:http';
import { createPlainServer } from '../http/server.js';
import type { AdminSource } from './source.js';

const MAX_CONNECTIONS = 64;

/** The API's libraries load at the first request, which most bridges never get. */
export function createAdminServer(source: AdminSource): Server {
  let handler: Promise<RequestListener> | undefined;
  return createPlainServer(MAX_CONNECTIONS, (request, response) => {
    handler ??= import('./service.js').then(({ createAdminHandler }) => createAdminHandler(source));
    handler.then((handle) => handle(request, response)).catch(() => response.destroy());
  });
}
