import type { Server, ServerWritableStream } from '@grpc/grpc-js';
import { Capabilities, type WatchRequest, type WatchResponse } from '../../gen/kubeauth/plugin/v1/plugin.js';
import { cleanText } from '../support/text.js';
import { deserializer, methods, serializer, SERVICES } from '../wire/methods.js';
import { limitProblems } from '../wire/problems.js';
import { rolesOf } from './handlers.js';
import type { Plugin } from './plugin.js';
import { serveUnary } from './serve-unary.js';
import { HEALTH, serveHealth, serveReflection } from './standard-services.js';
import { PluginState } from './state.js';

function servicesOf(plugin: Plugin): string[] {
  const served = [...rolesOf(plugin).map((role) => SERVICES[role].unary), methods.describe];
  return [...served.map(({ path }) => path.slice(1, path.lastIndexOf('/'))), HEALTH];
}

function capabilitiesOf(plugin: Plugin): Capabilities {
  const capabilities = Capabilities.decode(Buffer.alloc(0));
  for (const { stream } of rolesOf(plugin).map((role) => SERVICES[role])) {
    if (stream) capabilities[stream.capability] = true;
  }
  return { ...capabilities, cacheable: plugin.cacheable ?? false };
}

/** Serves Describe, Watch, Health and reflection. The returned function turns the plugin not ready and ends its watches. */
export function serveStatus(server: Server, plugin: Plugin): () => void {
  const state = plugin.state ?? new PluginState();
  const setServing = serveHealth(server);
  const watchers = new Set<ServerWritableStream<WatchRequest, WatchResponse>>();
  const snapshot = (): WatchResponse => ({
    revision: state.revision,
    message: cleanText(state.message),
    problems: limitProblems(state.problems),
    partlyReady: state.partlyReady || undefined,
  });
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
      capabilities: capabilitiesOf(plugin),
    }),
  );
  serveReflection(server, servicesOf(plugin));

  return () => {
    unsubscribe();
    setServing(false);
    for (const watcher of watchers) watcher.end();
  };
}
