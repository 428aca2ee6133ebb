/** The contract's methods and their encodings, for the SDK's server and the bridge's client alike. */
import { BinaryWriter } from '@bufbuild/protobuf/wire';
import * as authenticator from '../../gen/kubeauth/plugin/v1/authenticator.js';
import * as authorizer from '../../gen/kubeauth/plugin/v1/authorizer.js';
import * as enricher from '../../gen/kubeauth/plugin/v1/enricher.js';
import * as plugin from '../../gen/kubeauth/plugin/v1/plugin.js';
import * as signer from '../../gen/kubeauth/plugin/v1/signer.js';
import type { CallFailure, CallHeader } from '../../gen/kubeauth/plugin/v1/stream.js';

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

let writer = new BinaryWriter();

/** Encodes through one writer, which saves growing a new buffer for every message. */
export function encode<T>(codec: Codec<T>, message: T): Buffer {
  try {
    const bytes = codec.encode(message, writer).finish();
    // Or its buffer would stay as large as the largest message ever.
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
