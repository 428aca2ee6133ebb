import { Metadata, type Client } from '@grpc/grpc-js';
import type { Call, CallOptions } from '../sdk/calls.js';
import { errorFromStatus, PluginError } from '../sdk/errors.js';
import { deserializer, serializer, type Method, type StreamMethod } from '../sdk/wire.js';
import { CallStream } from './call-stream.js';

export function unaryCall<Request, Response>(
  client: Client,
  method: Method<Request, Response>,
): Call<Request, Response> {
  const serialize = serializer(method.request);
  const deserialize = deserializer(method.response);
  return (request, { timeoutMs, cancellation, trace }) =>
    new Promise((resolve, reject) => {
      const metadata = new Metadata();
      if (trace) metadata.set('traceparent', trace.traceparent);
      if (trace?.tracestate) metadata.set('tracestate', trace.tracestate);
      const options = { deadline: Date.now() + timeoutMs };
      const call = client.makeUnaryRequest(
        method.path,
        serialize,
        deserialize,
        request,
        metadata,
        options,
        (error, response) => {
          if (response && !error) resolve(response);
          else reject(error ? errorFromStatus(error.code, error.details) : new PluginError('INTERNAL', 'no response'));
        },
      );
      cancellation.onCancel(() => call.cancel());
    });
}

/** One role's calls to one address: on the stream where it is offered and works, otherwise unary. */
export class Lane<Request, Response> {
  private readonly unary: Call<Request, Response>;
  private stream: CallStream<Request, Response> | undefined;
  private offered = false;

  constructor(
    private readonly client: Client,
    unaryMethod: Method<Request, Response>,
    private readonly streamMethod: StreamMethod<Request, Response>,
  ) {
    this.unary = unaryCall(client, unaryMethod);
  }

  get streams(): boolean {
    return this.offered && this.stream?.state !== 'unimplemented';
  }

  call(request: Request, options: CallOptions): Promise<Response> {
    if (!this.streams) return this.unary(request, options);
    if (this.stream?.state !== 'open') this.stream = new CallStream(this.client, this.streamMethod, this.unary);
    return this.stream.call(request, options);
  }

  /** Starts afresh, for a new connection. Open calls go on. */
  reset(offered: boolean): void {
    this.stream?.retire();
    this.stream = undefined;
    this.offered = offered;
  }

  abort(): void {
    this.stream?.abort();
  }
}
