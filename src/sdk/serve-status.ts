import type { Server, ServerWritableStream } from '@grpc/grpc-js';
import type { WatchRequest, WatchResponse } from '../../gen/kubeauth/plugin/v1/plugin.js';
import { cleanText } from '../support/text.js';
import type { Plugin } from './plugin.js';
import { serveUnary } from './serve-unary.js';
import { HEALTH, serveHealth, serveReflection } from './standard-services.js';
import { PluginState } from './state.js';
import { deserializer, methods, serializer } from '../wire/methods.js';

function servicesOf(plugin: Plugin): string[] {
  return [
    plugin.authenticate && 'kubeauth.plugin.v1.AuthenticatorService',
    plugin.enrich && 'kubeauth.plugin.v1.EnricherService',
    plugin.authorize && 'kubeauth.plugin.v1.AuthorizerService',
    plugin.sign && 'kubeauth.plugin.v1.SignerService',
    'kubeauth.plugin.v1.PluginService',
    HEALTH,
  ].filter((name) => name !== undefined);
}

/** Serves Describe, Watch, Health and reflection. The returned function turns the plugin not ready and ends its watches. */
export function serveStatus(server: Server, plugin: Plugin): () => void {
  const state = plugin.state ?? new PluginState();
  const setServing = serveHealth(server);
  const watchers = new Set<ServerWritableStream<WatchRequest, WatchResponse>>();
  const snapshot = (): WatchResponse => ({ revision: state.revision, message: cleanText(state.message) });
  const publish = (): void => {
    setServing(state.ready);
    // A watcher that is not reading gets only the latest state, when it drains.
    for (const watcher of watchers) if (!watcher.writableNeedDrain) watcher.write(snapshot());
  };
  const watch = (watcher: ServerWritableStream<WatchRequest, WatchResponse>): void => {
    watchers.add(watcher);
    watcher.on('cancelled', () => watchers.delete(watcher));
    watcher.on('drain', () => watcher.write(snapshot()));
    watcher.write(snapshot());
  };
  const unsubscribe = state.subscribe(publish);
  publish();

  server.register(
    methods.watch.path,
    watch,
    serializer(methods.watch.response),
    deserializer(methods.watch.request),
    'serverStream',
  );
  serveUnary(server, methods.describe, () =>
    Promise.resolve({
      name: plugin.name ?? '',
      version: plugin.version ?? '',
      capabilities: {
        authenticateStream: plugin.authenticate !== undefined,
        authorizeStream: plugin.authorize !== undefined,
        enrichStream: plugin.enrich !== undefined,
        cacheable: plugin.cacheable ?? false,
      },
    }),
  );
  serveReflection(server, servicesOf(plugin));

  return () => {
    unsubscribe();
    setServing(false);
    for (const watcher of watchers) watcher.end();
  };
}
