import { randomUUID } from 'node:crypto';
import type { ReviewKind, Verdict } from '../engine/review.js';
import type { Limits } from '../config/schema.js';
import { Budget } from '../engine/budget.js';
import { Cancellation } from '../wire/cancellation.js';
import { parseDurationMs } from '../support/duration.js';
import { defineCounter } from '../support/metrics.js';
import type { TraceHeaders } from '../wire/trace.js';
import type { Exchange } from './exchange.js';
import { MalformedReview } from './json-fields.js';
import { statusReply, type Reply, type ReviewCodec } from './reply.js';

const refusedRequests = defineCounter<'kind' | 'code'>(
  'refused_requests_total',
  'Requests turned away before they became a review, by HTTP status.',
);

/** The apiserver's own limit for both webhooks. */
const DEFAULT_TIMEOUT_MS = 30_000;
const MAX_MARGIN_MS = 250;
/** What an open request holds even with no body. */
const REQUEST_OVERHEAD_BYTES = 2048;

export interface Arrival {
  /** As `performance.now()` counts. */
  startedAt: number;
  deadline: number;
  cancellation: Cancellation;
  trace: TraceHeaders | undefined;
  bodyBytes: number;
}

export interface RouteOptions<Request> {
  kind: ReviewKind;
  codec: ReviewCodec<Request>;
  bodyTimeoutMs: number;
  limits(): Limits;
  review(request: Request, arrival: Arrival): Promise<Verdict>;
  warn(fields: object, message: string): void;
}

/** The time that the caller gives us, less a margin for the reply to reach it first. */
function allowedMs(query: string): number {
  const timeoutMs = parseDurationMs(new URLSearchParams(query).get('timeout') ?? '') || DEFAULT_TIMEOUT_MS;
  return timeoutMs - Math.min(MAX_MARGIN_MS, timeoutMs / 10);
}

/** Takes one kind of review from its first byte to its reply. */
export class Route<Request> {
  readonly bodies = new Budget(0);
  /** An apiserver sends the same query every time. */
  private lastQuery = { text: '', allowedMs: allowedMs('') };

  constructor(private readonly options: RouteOptions<Request>) {}

  handle(exchange: Exchange, query: string): void {
    const limits = this.options.limits();
    const startedAt = performance.now();
    const cancellation = new Cancellation();
    let chunks: Buffer[] | undefined = [];
    let size = 0;
    let held = 0;
    let answered = false;

    const stopReading = (): void => {
      chunks = undefined;
      clearTimeout(timer);
    };
    const send = (reply: Reply): void => {
      answered = true;
      exchange.send(reply);
    };
    const refuse = (code: 408 | 413 | 503, message: string): void => {
      stopReading();
      send(this.refusal(code, message));
    };
    const admit = (bytes: number, total: number): void => {
      if (total > limits.requestBody) refuse(413, `the body is over ${limits.requestBody} bytes (limits.requestBody)`);
      else if (this.bodies.take(bytes)) held += bytes;
      else refuse(503, 'too many request bodies are being held (limits.bodiesInFlight)');
    };
    const timer = setTimeout(
      refuse,
      this.options.bodyTimeoutMs,
      408,
      'the body did not arrive in time (server.bodyTimeout)',
    );

    exchange.onClose(() => {
      stopReading();
      this.bodies.release(held);
      if (!answered) cancellation.cancel();
    });
    exchange.body.on('data', (chunk: Buffer) => {
      if (chunks) admit(chunk.length, (size += chunk.length));
      chunks?.push(chunk);
    });
    exchange.body.on('end', () => {
      if (!chunks) return;
      const body = (chunks.length === 1 && chunks[0] ? chunks[0] : Buffer.concat(chunks, size)).toString();
      stopReading();
      if (query !== this.lastQuery.text) this.lastQuery = { text: query, allowedMs: allowedMs(query) };
      const { traceparent, tracestate = '' } = exchange.headers;
      const trace = traceparent ? { traceparent: String(traceparent), tracestate: String(tracestate) } : undefined;
      void this.answer(body, {
        startedAt,
        deadline: startedAt + this.lastQuery.allowedMs,
        cancellation,
        trace,
        bodyBytes: size,
      }).then(send);
    });
    this.bodies.limit = limits.bodiesInFlight;
    admit(REQUEST_OVERHEAD_BYTES, Number(exchange.headers['content-length'] ?? 0));
  }

  private async answer(body: string, arrival: Arrival): Promise<Reply> {
    const { codec } = this.options;
    const requestId = randomUUID();
    try {
      const { apiVersion, request } = codec.decode(body, requestId);
      return codec.encode(apiVersion, request, await this.options.review(request, arrival));
    } catch (error) {
      if (error instanceof MalformedReview) return this.refusal(400, error.message);
      // Only where it happened: the message of an unforeseen error could quote the token.
      const stack = error instanceof Error ? error.stack?.match(/^ +at .*/gm) : undefined;
      this.options.warn({ requestId, stack }, 'a review hit a bug in the bridge');
      return this.refusal(503, `internal error; request id ${requestId}`);
    }
  }

  private refusal(code: 400 | 408 | 413 | 503, message: string): Reply {
    const { kind } = this.options;
    refusedRequests.with({ kind, code: String(code) }).value++;
    this.options.warn({ kind, code, problem: message }, 'request refused');
    return statusReply(code, message);
  }
}
