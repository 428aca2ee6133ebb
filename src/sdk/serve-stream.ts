import type { Server, ServerDuplexStream } from '@grpc/grpc-js';
import type { CallHeader } from '../../gen/kubeauth/plugin/v1/stream.js';
import { Cancellation } from '../support/cancellation.js';
import { Batcher } from '../wire/batcher.js';
import type { Call } from '../wire/calls.js';
import { deserializer, encode, type CallBatch, type CallResult, type StreamMethod } from '../wire/methods.js';
import { codeNumber, PluginError } from '../wire/status.js';
import { callInTrace } from '../wire/trace-context.js';
import { toPluginError } from './handlers.js';

const MAX_OPEN_CALLS = 65_536;
const MAX_TIMER_MS = 2 ** 31 - 1;

interface OpenCall {
  cancellation: Cancellation;
  timer: NodeJS.Timeout | undefined;
}

function failureOf(id: number, error: unknown): CallResult<never> {
  const { code, message } = toPluginError(error);
  return { id, failure: { code: codeNumber(code), message } };
}

/** The plugin's end of one stream. */
class ServedStream<Request, Response> {
  private readonly open = new Map<number, OpenCall>();
  private readonly batcher: Batcher<CallResult<Response>>;
  private peerEnded = false;

  constructor(
    stream: ServerDuplexStream<CallBatch<Request>, Buffer>,
    method: StreamMethod<Request, Response>,
    private readonly call: Call<Request, Response>,
  ) {
    this.batcher = new Batcher(stream, {
      encode: (results) => encode(method.response, { results }),
      onUnsendable: ({ id }, error) => this.batcher.add(failureOf(id, error)),
    });
    stream.on('data', (batch: CallBatch<Request>) => {
      for (const { header, request } of batch.calls) if (header) this.start(header, request);
      for (const id of batch.cancelIds) this.abandon(id);
    });
    stream.on('end', () => {
      this.peerEnded = true;
      if (this.open.size === 0) this.batcher.end();
    });
    stream.on('cancelled', () => {
      for (const id of this.open.keys()) this.abandon(id);
    });
  }

  private start(header: CallHeader, request: Request | undefined): void {
    const { id, timeoutMs } = header;
    if (this.open.has(id)) return;
    const cancellation = new Cancellation();
    const timer = timeoutMs > 0 ? setTimeout(this.expire, Math.min(timeoutMs, MAX_TIMER_MS), id) : undefined;
    this.open.set(id, { cancellation, timer });
    if (!request) return this.fail(id, new PluginError('INVALID_ARGUMENT', 'the call has no request'));
    if (this.open.size > MAX_OPEN_CALLS)
      return this.fail(id, new PluginError('RESOURCE_EXHAUSTED', 'too many open calls'));
    const trace = header.traceparent ? header : undefined;
    callInTrace(this.call, request, { timeoutMs: timeoutMs || Infinity, cancellation, trace }).then(
      (response) => this.close(id, { id, response }),
      (error: unknown) => this.fail(id, error),
    );
  }

  private fail(id: number, error: unknown): void {
    this.close(id, failureOf(id, error));
  }

  private readonly expire = (id: number): void => {
    const call = this.open.get(id);
    this.fail(id, new PluginError('DEADLINE_EXCEEDED', 'the handler did not answer in time'));
    call?.cancellation.cancel();
  };

  private abandon(id: number): void {
    const call = this.open.get(id);
    this.close(id);
    call?.cancellation.cancel();
  }

  private close(id: number, result?: CallResult<Response>): void {
    const call = this.open.get(id);
    if (!call) return;
    this.open.delete(id);
    clearTimeout(call.timer);
    if (result) this.batcher.add(result);
    if (this.peerEnded && this.open.size === 0) this.batcher.end();
  }
}

export function serveStream<Request, Response>(
  server: Server,
  method: StreamMethod<Request, Response>,
  call: Call<Request, Response>,
): void {
  const handle = (stream: ServerDuplexStream<CallBatch<Request>, Buffer>): void =>
    void new ServedStream(stream, method, call);
  server.register(method.path, handle, (bytes: Buffer) => bytes, deserializer(method.request), 'bidi');
}
