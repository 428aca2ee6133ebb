import { Budget } from '../../engine/budget.js';
import type { Engine } from '../../engine/engine.js';
import { MalformedReview } from '../../kubernetes/model/json-fields.js';
import { createContext, type ReviewContext } from '../../review/context.js';
import { type ReviewRole, SECTIONS } from '../../review/results.js';
import { Cancellation } from '../../support/cancellation.js';
import { parseDurationMs } from '../../support/duration.js';
import { framesOf } from '../../support/errors.js';
import { createThrottledWarning, type Log } from '../../support/log.js';
import { defineCounter } from '../../support/metrics.js';
import { TurnQueue } from '../../support/pacer.js';
import type { Tracer } from '../../wire/trace.js';
import type { Exchange } from '../http/exchange.js';
import { type Reply, type ReviewCodec, statusReply } from './reviews.js';

const refusedRequests = defineCounter<'kind' | 'code'>(
  'refused_requests_total',
  'Requests turned away before they became a review, by HTTP status.',
);

/** The apiserver's own limit for both webhooks. */
const DEFAULT_TIMEOUT_MS = 30_000;
const MAX_MARGIN_MS = 250;
/** What an open request holds even with no body. */
const REQUEST_OVERHEAD_BYTES = 2048;
/** A review's cost grows with its size. In one turn of the event loop, each role starts on this much. */
const BYTES_PER_TURN = 64 * 1024;
const MIN_COST_BYTES = 1024;

export interface RouteOptions {
  /** The engine that is in force now. */
  engine: () => Engine;
  log: Log;
  tracer: Tracer | undefined;
  bodyTimeoutMs: number;
}

/** The time that the caller gives us, less a margin for the reply to reach it first. */
function allowedMs(query: string): number {
  const timeoutMs = parseDurationMs(new URLSearchParams(query).get('timeout') ?? '') || DEFAULT_TIMEOUT_MS;
  return timeoutMs - Math.min(MAX_MARGIN_MS, timeoutMs / 10);
}

/** Takes one role's reviews from the first byte to the reply. */
export class Route<Role extends ReviewRole> {
  readonly bodies = new Budget(0);
  private readonly turns = new TurnQueue(BYTES_PER_TURN, { rests: true });
  /** An apiserver sends the same query every time. */
  private lastQuery = { text: '', allowedMs: allowedMs('') };

  private readonly warn: ReturnType<typeof createThrottledWarning>;

  constructor(
    private readonly codec: ReviewCodec<Role>,
    private readonly options: RouteOptions,
  ) {
    this.warn = createThrottledWarning(options.log);
  }

  handle(exchange: Exchange, query: string): void {
    const { limits } = this.options.engine().config;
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
      exchange.send(reply.status, reply.body);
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
      const body = chunks.length === 1 && chunks[0] ? chunks[0] : Buffer.concat(chunks, size);
      stopReading();
      if (query !== this.lastQuery.text) this.lastQuery = { text: query, allowedMs: allowedMs(query) };
      const { traceparent, tracestate = '' } = exchange.headers;
      const parent = traceparent ? { traceparent: String(traceparent), tracestate: String(tracestate) } : undefined;
      const deadline = startedAt + this.lastQuery.allowedMs;
      const start = (): void => {
        if (cancellation.cancelled) return;
        const span = this.options.tracer?.start(this.codec.objectKind, parent);
        const context = createContext({ purpose: 'review', startedAt, deadline, cancellation, span, bytes: size });
        void this.answer(body.toString(), context).then(send);
      };
      const cost = Math.max(size, MIN_COST_BYTES);
      if (this.turns.tryStart(cost)) start();
      else void this.turns.wait(cost).then(start);
    });
    this.bodies.limit = limits.bodiesInFlight;
    admit(REQUEST_OVERHEAD_BYTES, Number(exchange.headers['content-length'] ?? 0));
  }

  private async answer(body: string, context: ReviewContext): Promise<Reply> {
    const { codec } = this;
    const requestId = context.id;
    try {
      const { apiVersion, request } = codec.decode(body, requestId);
      return codec.encode(apiVersion, await this.options.engine().decide(codec.role, request, context));
    } catch (error) {
      if (error instanceof MalformedReview) return this.refusal(400, error.message);
      this.warn({ requestId, stack: framesOf(error) }, 'a review hit a bug in the bridge');
      return this.refusal(503, `internal error; request id ${requestId}`);
    }
  }

  private refusal(code: 400 | 408 | 413 | 503, message: string): Reply {
    const kind = SECTIONS[this.codec.role];
    refusedRequests.with({ kind, code: String(code) }).value++;
    this.warn({ kind, code, problem: message }, 'request refused');
    return statusReply(code, message);
  }
}
