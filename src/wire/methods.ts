/** The contract's methods and their encodings, for the SDK's server and the bridge's client alike. */
import { BinaryWriter } from '@bufbuild/protobuf/wire';
import * as authenticator from '../../gen/kubeauth/plugin/v1/authenticator.js';
import * as authorizer from '../../gen/kubeauth/plugin/v1/authorizer.js';
import * as enricher from '../../gen/kubeauth/plugin/v1/enricher.js';
import * as plugin from '../../gen/kubeauth/plugin/v1/plugin.js';
import * as signer from '../../gen/kubeauth/plugin/v1/signer.js';
import type { CallFailure, CallHeader } from '../../gen/kubeauth/plugin/v1/stream.js';
import type { RequestOf, ResponseOf, Role } from './calls.js';

export const MAX_STREAM_MESSAGE_BYTES = 1024 * 1024;
export const MAX_REQUEST_BYTES = 4 * 1024 * 1024;

export interface Codec<T> {
  encode(message: T, writer?: BinaryWriter): BinaryWriter;
  decode(input: Uint8Array): T;
}

export interface Method<Request, Response> {
  path: string;
  request: Codec<Request>;
  response: Codec<Response>;
}

export interface CallBatch<Request> {
  calls: { header?: CallHeader | undefined; request?: Request | undefined }[];
  cancelIds: number[];
}

export interface CallResult<Response> {
  id: number;
  response?: Response | undefined;
  failure?: CallFailure | undefined;
}

export type StreamMethod<Request, Response> = Method<CallBatch<Request>, { results: CallResult<Response>[] }>;

function method<Request, Response>(
  name: string,
  request: Codec<Request>,
  response: Codec<Response>,
): Method<Request, Response> {
  return { path: `/kubeauth.plugin.v1.${name}`, request, response };
}

export const methods = {
  authenticate: method(
    'AuthenticatorService/Authenticate',
    authenticator.AuthenticateRequest,
    authenticator.AuthenticateResponse,
  ),
  authenticateStream: method(
    'AuthenticatorService/AuthenticateStream',
    authenticator.AuthenticateStreamRequest,
    authenticator.AuthenticateStreamResponse,
  ),
  enrich: method('EnricherService/Enrich', enricher.EnrichRequest, enricher.EnrichResponse),
  enrichStream: method('EnricherService/EnrichStream', enricher.EnrichStreamRequest, enricher.EnrichStreamResponse),
  authorize: method('AuthorizerService/Authorize', authorizer.AuthorizeRequest, authorizer.AuthorizeResponse),
  authorizeStream: method(
    'AuthorizerService/AuthorizeStream',
    authorizer.AuthorizeStreamRequest,
    authorizer.AuthorizeStreamResponse,
  ),
  sign: method('SignerService/Sign', signer.SignRequest, signer.SignResponse),
  describe: method('PluginService/Describe', plugin.DescribeRequest, plugin.DescribeResponse),
  watch: method('PluginService/Watch', plugin.WatchRequest, plugin.WatchResponse),
};

interface RoleService<R extends Role> {
  unary: Method<RequestOf<R>, ResponseOf<R>>;
  /** The batched form, and the capability by which a plugin offers it. */
  stream?: { method: StreamMethod<RequestOf<R>, ResponseOf<R>>; capability: keyof plugin.Capabilities };
}

export const SERVICES: { [R in Role]: RoleService<R> } = {
  authenticate: {
    unary: methods.authenticate,
    stream: { method: methods.authenticateStream, capability: 'authenticateStream' },
  },
  enrich: { unary: methods.enrich, stream: { method: methods.enrichStream, capability: 'enrichStream' } },
  authorize: { unary: methods.authorize, stream: { method: methods.authorizeStream, capability: 'authorizeStream' } },
  sign: { unary: methods.sign },
};

let writer = new BinaryWriter();

/** Encodes through one writer, which saves growing a new buffer for every message. */
export function encode<T>(codec: Codec<T>, message: T): Buffer {
  try {
    const bytes = codec.encode(message, writer).finish();
    // A writer never shrinks its buffer, so one that has held a large message is replaced.
    if (bytes.length > MAX_STREAM_MESSAGE_BYTES) writer = new BinaryWriter();
    return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  } catch (error) {
    // The writer holds half a message.
    writer = new BinaryWriter();
    throw error;
  }
}

export function serializer<T>(codec: Codec<T>): (message: T) => Buffer {
  return (message) => encode(codec, message);
}

export function deserializer<T>(codec: Codec<T>): (bytes: Buffer) => T {
  return (bytes) => codec.decode(bytes);
}
