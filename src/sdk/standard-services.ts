/** Health and reflection. The libraries' own servers read .proto files from their folders, which a bundle does not have. */
import type { sendUnaryData, Server, ServerDuplexStream, ServerUnaryCall, ServerWritableStream } from '@grpc/grpc-js';
import { status as Status } from '@grpc/grpc-js';
import { loadFileDescriptorSetFromBuffer, type ServiceDefinition } from '@grpc/proto-loader';
import { ReflectionV1Implementation } from '@grpc/reflection/build/src/implementations/reflection-v1.js';
import { FILE_DESCRIPTORS, HEALTH_SET, REFLECTION_SET } from '../../gen/descriptors.js';

export const HEALTH = 'grpc.health.v1.Health';

type HealthRequest = { service: string };
type HealthResponse = { status: string };
type ReflectionRequest = Parameters<ReflectionV1Implementation['handleServerReflectionRequest']>[0];

function serviceIn(set: string, name: string): ServiceDefinition {
  const options = { longs: String, enums: String, defaults: true, oneofs: true };
  const definition = loadFileDescriptorSetFromBuffer(Buffer.from(set, 'base64'), options)[name];
  if (!definition || 'format' in definition) throw new Error(`the descriptors have no service ${name}`);
  return definition;
}

/** Serves the health of the empty service name. The returned function sets it. */
export function serveHealth(server: Server): (serving: boolean) => void {
  let status = 'NOT_SERVING';
  const watchers = new Set<ServerWritableStream<HealthRequest, HealthResponse>>();
  server.addService(serviceIn(HEALTH_SET, HEALTH), {
    Check: ({ request }: ServerUnaryCall<HealthRequest, HealthResponse>, reply: sendUnaryData<HealthResponse>) =>
      request.service
        ? reply({ code: Status.NOT_FOUND, details: 'ask with no service name' })
        : reply(null, { status }),
    List: (_: unknown, reply: sendUnaryData<object>) => reply(null, { statuses: { '': { status } } }),
    Watch(watcher: ServerWritableStream<HealthRequest, HealthResponse>) {
      watcher.write({ status: watcher.request.service ? 'SERVICE_UNKNOWN' : status });
      if (!watcher.request.service) watchers.add(watcher);
      watcher.on('cancelled', () => watchers.delete(watcher));
    },
  });
  return (serving) => {
    status = serving ? 'SERVING' : 'NOT_SERVING';
    for (const watcher of watchers) watcher.write({ status });
  };
}

export function serveReflection(server: Server, services: string[]): void {
  // The descriptors that proto-loader makes lack imports and misname map entries, so grpcurl refuses them.
  const fileDescriptorProtos = FILE_DESCRIPTORS.map((file) => Buffer.from(file, 'base64'));
  const contract = { format: 'Protocol Buffer 3 EnumDescriptorProto', type: {}, fileDescriptorProtos } as const;
  const reflection = new ReflectionV1Implementation({ contract }, { services });
  const answer = (stream: ServerDuplexStream<ReflectionRequest, object>): void => {
    stream.on('end', () => stream.end());
    stream.on('data', (request: ReflectionRequest) => stream.write(reflection.handleServerReflectionRequest(request)));
  };
  for (const method of Object.values(serviceIn(REFLECTION_SET, 'grpc.reflection.v1.ServerReflection'))) {
    // Older clients ask under another name, with the same messages.
    for (const path of [method.path, method.path.replace('.v1.', '.v1alpha.')])
      server.register(path, answer, method.responseSerialize, method.requestDeserialize, 'bidi');
  }
}
