import type { Client, ClientUnaryCall, MethodDefinition } from '@grpc/grpc-js';
import {
  loadFileDescriptorSetFromBuffer,
  loadSync,
  type Options,
  type PackageDefinition,
  type ServiceDefinition,
} from '@grpc/proto-loader';
import type * as z from 'zod';
import { HEALTH_SET } from '../../gen/descriptors.js';
import { openChannel } from '../client/channel.js';
import { parseAddress } from '../net/address.js';
import { loadTls, type TlsPaths } from '../net/tls-files.js';
import { packageFile } from '../support/package-files.js';
import { type Answer, type Failure, type Role, ROLES, toAnswer, verdictSchema } from './messages.js';

const FILES = ['authenticator', 'enricher', 'authorizer', 'signer', 'plugin'].map(
  (name) => `kubeauth/plugin/v1/${name}.proto`,
);

/** The contract, read from the .proto files that ship in the package, with gRPC's health service. */
export function loadContract(options: Options = {}): PackageDefinition {
  return {
    ...loadSync(FILES, { includeDirs: [packageFile('proto')], ...options }),
    ...loadFileDescriptorSetFromBuffer(Buffer.from(HEALTH_SET, 'base64'), options),
  };
}

export interface UnaryOptions {
  timeoutMs?: number;
  /** Encoded fields to send after the message's own. */
  append?: Buffer;
  onStart?(call: ClientUnaryCall): void;
}

function isService(definition: object | undefined): definition is ServiceDefinition {
  return definition !== undefined && !('format' in definition);
}

/** The plugin under test, known only by its address. */
export class Connection {
  private readonly contract = loadContract({ defaults: true, longs: Number });

  private constructor(
    readonly client: Client,
    readonly timeoutMs: number,
  ) {}

  static async open(
    text: string,
    timeoutMs: number,
    tls?: TlsPaths & { serverName?: string | undefined },
  ): Promise<Connection> {
    const address = parseAddress(text);
    const hostname = tls?.serverName ?? ('host' in address ? address.host : 'localhost');
    return new Connection(openChannel({ address, hostname, tls: tls && (await loadTls(tls)).pem }), timeoutMs);
  }

  method(service: string, name: string): MethodDefinition<object, object> {
    const definition = this.contract[service.includes('.') ? service : `kubeauth.plugin.v1.${service}`];
    const method = isService(definition) ? definition[name] : undefined;
    if (!method) throw new Error(`the contract has no ${service}/${name}`);
    return method;
  }

  unary<T>(
    service: string,
    name: string,
    request: object,
    schema: z.ZodType<T>,
    options: UnaryOptions = {},
  ): Promise<{ response?: T; failure?: Failure }> {
    const { path, requestSerialize, responseDeserialize } = this.method(service, name);
    const serialize = (message: object): Buffer =>
      Buffer.concat([requestSerialize(message), options.append ?? Buffer.alloc(0)]);
    const deserialize = (bytes: Buffer): T => schema.parse(responseDeserialize(bytes));
    const deadline = Date.now() + (options.timeoutMs ?? this.timeoutMs);
    return new Promise((resolve) => {
      const call = this.client.makeUnaryRequest(
        path,
        serialize,
        deserialize,
        request,
        { deadline },
        (error, response) => resolve(error ? { failure: { code: error.code, message: error.details } } : { response }),
      );
      options.onStart?.(call);
    });
  }

  async ask(role: Role, request: object, options?: UnaryOptions): Promise<Answer> {
    const { response, failure } = await this.unary(
      ROLES[role].service,
      ROLES[role].method,
      request,
      verdictSchema,
      options,
    );
    return toAnswer(role, response, failure);
  }
}
