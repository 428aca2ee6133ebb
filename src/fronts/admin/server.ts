import { createServer, type RequestListener, type Server } from 'node:http';
import type { AdminSource } from './source.js';

const MAX_CONNECTIONS = 64;

/** The API's libraries load at the first request, which most bridges never get. */
export function createAdminServer(source: AdminSource): Server {
  let handler: Promise<RequestListener> | undefined;
  const server = createServer((request, response) => {
    handler ??= import('./service.js').then(({ createAdminHandler }) => createAdminHandler(source));
    handler.then((handle) => handle(request, response)).catch(() => response.destroy());
  });
  server.maxConnections = MAX_CONNECTIONS;
  return server;
}
