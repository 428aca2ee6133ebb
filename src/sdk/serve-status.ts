import type { Server, ServerWritableStream } from '@grpc/grpc-js';
import { ReflectionService } from '@grpc/reflection';
import { HealthImplementation } from 'grpc-health-check';
import { FILE_DESCRIPTORS } from '../../gen/descriptors.js';
import type { WatchRequest, WatchResponse } from '../../gen/kubeauth/plugin/v1/plugin.js';
import { cleanText } from '../support/text.js';
import type { Plugin } from './plugin.js';
import { serveUnary } from './serve-unary.js';
import { PluginState } from './state.js';
import { deserializer, methods, serializer } from '../wire/methods.js';

function serveReflection(server: Server, plugin: Plugin): void {
  const services = [
    plugin.authenticate && 'kubeauth.plugin.v1.AuthenticatorService',
    plugin.enrich && 'kubeauth.plugin.v1.EnricherService',
    plugin.authorize && 'kubeauth.plugin.v1.AuthorizerService',
    plugin.sign && 'kubeauth.plugin.v1.SignerService',
    'kubeauth.plugin.v1.PluginService',
    'grpc.health.v1.Health',
  ].filter((name) => name !== undefined);
  // The descriptors that proto-loader makes lack imports and misname map entries, so grpcurl refuses them.
  const fileDescriptorProtos = FILE_DESCRIPTORS.map((file) => Buffer.from(file, 'base64'));
  const contract = { format: 'Protocol Buffer 3 EnumDescriptorProto', type: {}, fileDescriptorProtos } as const;
  new ReflectionService({ contract }, { services }).addToServer(server);
}

/** Serves Describe, Watch, Health and reflection. The returned function turns the plugin not ready and ends its watches. */
export function serveStatus(server: Server, plugin: Plugin): () => void {
  const state = plugin.state ?? new PluginState();
  const health = new HealthImplementation();
  const watchers = new Set<ServerWritableStream<WatchRequest, WatchResponse>>();
  const snapshot = (): WatchResponse => ({ revision: state.revision, message: cleanText(state.message) });
  const publish = (): void => {
    health.setStatus('', state.ready ? 'SERVING' : 'NOT_SERVING');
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

  health.addToServer(server);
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
  serveReflection(server, plugin);

  return () => {
    unsubscribe();
    health.setStatus('', 'NOT_SERVING');
    for (const watcher of watchers) watcher.end();
  };
}
