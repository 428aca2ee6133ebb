import { Metadata, status as Status, type Client } from '@grpc/grpc-js';
import type { Call, CallOptions } from '../wire/calls.js';
import { errorFromStatus, PluginError } from '../wire/status.js';
import { encode, type Method, type StreamMethod } from '../wire/methods.js';
import { CallStream, type OpenCalls } from './call-stream.js';

/** After this many streams in a row have only timed out, the next minute's calls are unary. */
const MAX_SILENT_STREAMS = 2;
const UNARY_FALLBACK_MS = 60_000;

/** On the channel itself: the client's own method adds interceptors and captures a stack, a tenth of a call's cost. */
export function unaryCall<Request, Response>(
  client: Client,
  method: Method<Request, Response>,
  openCalls?: OpenCalls,
): Call<Request, Response> {
  const channel = client.getChannel();
  const exchange = (message: Buffer, { timeoutMs, cancellation, trace }: CallOptions): Promise<Buffer> =>
    new Promise((resolve, reject) => {
      const metadata = new Metadata();
      if (trace) metadata.set('traceparent', trace.traceparent);
      if (trace?.tracestate) metadata.set('tracestate', trace.tracestate);
      const call = channel.createCall(method.path, Date.now() + timeoutMs, undefined, null, undefined);
      const cancel = (): void => call.cancelWithStatus(Status.CANCELLED, 'the call was cancelled');
      openCalls?.add(cancel);
      let response: Buffer | undefined;
      call.start(metadata, {
        onReceiveMetadata: () => undefined,
        onReceiveMessage: (bytes: Buffer) => void (response = bytes),
        onReceiveStatus({ code, details }) {
          openCalls?.delete(cancel);
          if (code !== Status.OK) reject(errorFromStatus(code, details));
          else if (response) resolve(response);
          else reject(new PluginError('INTERNAL', 'the call ended with no response'));
        },
      });
      call.startRead();
      call.sendMessageWithContext({}, message);
      call.halfClose();
      cancellation.onCancel(cancel);
    });
  return async (request, options) => method.response.decode(await exchange(encode(method.request, request), options));
}

/** One role's calls to one address: on the stream where it is offered and works, otherwise unary. */
export class RoleTransport<Request, Response> {
  private readonly unary: Call<Request, Response>;
  private stream: CallStream<Request, Response> | undefined;
  private offered = false;
  private silentStreams = 0;
  /** While this timer runs, calls are unary. */
  private fallback: NodeJS.Timeout | undefined;

  constructor(
    private readonly client: Client,
    unaryMethod: Method<Request, Response>,
    private readonly streamMethod: StreamMethod<Request, Response>,
    private readonly openCalls: OpenCalls,
  ) {
    this.unary = unaryCall(client, unaryMethod, openCalls);
  }

  get streams(): boolean {
    return this.offered && !this.fallback && this.stream?.state !== 'unimplemented';
  }

  call(request: Request, options: CallOptions): Promise<Response> {
    if (!this.streams) return this.unary(request, options);
    if (this.stream?.state !== 'open') {
      this.stream = new CallStream(this.client, this.streamMethod, {
        unary: this.unary,
        openCalls: this.openCalls,
        onSilent: (hasAnswered) => this.countSilentStream(hasAnswered),
      });
    }
    return this.stream.call(request, options);
  }

  /** Starts afresh, for a new connection. Open calls go on. */
  reset(offered: boolean): void {
    this.stream?.retire();
    this.stream = undefined;
    this.offered = offered;
    this.silentStreams = 0;
    clearTimeout(this.fallback);
    this.fallback = undefined;
  }

  abort(): void {
    this.stream?.abort();
  }

  private countSilentStream(hasAnswered: boolean): void {
    this.silentStreams = hasAnswered ? 1 : this.silentStreams + 1;
    if (this.silentStreams < MAX_SILENT_STREAMS) return;
    this.fallback ??= setTimeout(() => (this.fallback = undefined), UNARY_FALLBACK_MS).unref();
  }
}
