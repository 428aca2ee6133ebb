import { status as Status, type Client, type ClientDuplexStream, type StatusObject } from '@grpc/grpc-js';
import type { CallHeader } from '../../gen/kubeauth/plugin/v1/stream.js';
import { Batcher } from '../wire/batcher.js';
import type { Call, CallOptions } from '../wire/calls.js';
import { errorFromStatus, PluginError } from '../wire/status.js';
import { deserializer, encode, type CallResult, type StreamMethod } from '../wire/methods.js';

interface OpenCall<Request, Response> {
  header: CallHeader;
  request: Request;
  options: CallOptions;
  resolve(response: Response | Promise<Response>): void;
  reject(error: PluginError): void;
}

/** The functions that cancel what is open on one channel, so that it can be ended at once. */
export type OpenCalls = Set<() => void>;

export interface CallStreamOptions<Request, Response> {
  /** Takes the calls that the stream cannot carry. */
  unary: Call<Request, Response>;
  openCalls: OpenCalls;
  /** The stream has retired itself, because nothing came back for the whole of a call's timeout. */
  onSilent(hasAnswered: boolean): void;
}

/** The bridge's end of one batched stream. */
export class CallStream<Request, Response> {
  state: 'open' | 'ended' | 'unimplemented' = 'open';
  private readonly stream: ClientDuplexStream<Buffer, { results: CallResult<Response>[] }>;
  /** A number is the id of a call to cancel. */
  private readonly batcher: Batcher<OpenCall<Request, Response> | number>;
  private readonly open = new Map<number, OpenCall<Request, Response>>();
  private lastId = 0;
  /** Results so far, other than the plugin's own timeouts. */
  private answers = 0;

  constructor(
    client: Client,
    method: StreamMethod<Request, Response>,
    private readonly options: CallStreamOptions<Request, Response>,
  ) {
    const { unary, openCalls } = options;
    const abort = (): void => this.abort();
    openCalls.add(abort);
    this.stream = client.makeBidiStreamRequest(method.path, (bytes: Buffer) => bytes, deserializer(method.response));
    this.batcher = new Batcher(this.stream, {
      encode: (items) =>
        encode(method.request, {
          calls: items.filter((item) => typeof item !== 'number'),
          cancelIds: items.filter((item) => typeof item === 'number'),
        }),
      onUnsendable: (item) => {
        if (typeof item !== 'number') this.take(item.header.id)?.resolve(unary(item.request, item.options));
      },
    });
    this.stream.on('data', ({ results }: { results: CallResult<Response>[] }) => {
      for (const result of results) this.settle(result);
    });
    // "status" follows every error, and a clean end as well.
    this.stream.on('error', () => undefined);
    this.stream.on('status', (status: StatusObject) => {
      openCalls.delete(abort);
      this.state = status.code === Status.UNIMPLEMENTED ? 'unimplemented' : 'ended';
      // Results that came before the status may still be in the stream's buffer.
      setImmediate(() => this.endOpenCalls(status));
    });
  }

  call(request: Request, options: CallOptions): Promise<Response> {
    const id = ++this.lastId;
    const { timeoutMs, trace } = options;
    const header = { id, timeoutMs, traceparent: trace?.traceparent ?? '', tracestate: trace?.tracestate ?? '' };
    return new Promise((resolve, reject) => {
      const call = { header, request, options, resolve, reject };
      const answersBefore = this.answers;
      this.open.set(id, call);
      this.batcher.add(call);
      options.cancellation.onCancel(() => {
        if (!this.take(id)) return;
        if (!this.batcher.withdraw(call)) this.batcher.add(id);
        reject(new PluginError('CANCELLED', 'the call was cancelled'));
        // A plugin's stream can be stuck while its health check passes.
        if (options.cancellation.timedOut && this.answers === answersBefore && this.state === 'open') {
          this.retire();
          this.options.onSilent(this.answers > 0);
        }
      });
    });
  }

  /** Takes no more calls, and goes once the open ones have ended. */
  retire(): void {
    if (this.state !== 'open') return;
    this.state = 'ended';
    if (this.open.size === 0) this.stream.cancel();
  }

  /** Fails the open calls now. */
  abort(): void {
    this.stream.cancel();
  }

  private take(id: number): OpenCall<Request, Response> | undefined {
    const call = this.open.get(id);
    this.open.delete(id);
    if (this.state === 'ended' && this.open.size === 0) this.stream.cancel();
    return call;
  }

  private settle({ id, response, failure }: CallResult<Response>): void {
    const call = this.take(id);
    if (failure?.code !== Number(Status.DEADLINE_EXCEEDED)) this.answers++;
    if (failure) call?.reject(errorFromStatus(failure.code, failure.message));
    else if (response) call?.resolve(response);
    else call?.reject(new PluginError('INTERNAL', 'the result has neither a response nor a failure'));
  }

  private endOpenCalls({ code }: StatusObject): void {
    // The stream's own message is left out: it could quote the token of any call on it.
    const error = new PluginError('UNAVAILABLE', `the stream ended with status ${Status[code] ?? code}`);
    for (const call of this.open.values()) {
      if (code === Status.UNIMPLEMENTED) call.resolve(this.options.unary(call.request, call.options));
      else call.reject(error);
    }
    this.open.clear();
  }
}
