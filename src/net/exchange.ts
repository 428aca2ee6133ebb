/** One HTTP request and its whole reply, bounded in size and time, and repeated where that is safe. */
import type { ClientRequest, IncomingHttpHeaders, IncomingMessage } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { codeOf, messageOf } from '../support/errors.js';
import { backoffMs } from '../support/retry.js';
import { readBody } from './read-body.js';

const DEFAULT_ATTEMPTS = 3;
const BACKOFF = { initialDelayMs: 40, maxDelayMs: Infinity };
const BUSY_STATUSES = [429, 502, 503, 504];
const BROKEN_CONNECTION = ['ECONNRESET', 'EPIPE'];

export interface HttpReply {
  status: number;
  headers: IncomingHttpHeaders;
  text: string;
}

export interface ExchangeOptions {
  body?: string | undefined;
  /** For the whole exchange, with the wait for a connection and every repeat. */
  timeoutMs: number;
  /** For the reply, after decompression. */
  maxBytes: number;
  signal?: AbortSignal | undefined;
  /** Whether sending it twice does no harm. Then a broken connection or a busy server gets another try. */
  repeatable?: boolean | undefined;
  /** Tries in all, for a repeatable request. Three by default. */
  maxAttempts?: number;
  /** For a server that says it is busy in some other way than 429, 502, 503 or 504. */
  isBusy?(reply: HttpReply): boolean;
}

/** How long a `Retry-After` header asks to wait, whether it gives seconds or a date. */
export function retryAfterMs({ 'retry-after': value = '' }: IncomingHttpHeaders): number | undefined {
  const ms = /^\d+$/.test(value) ? Number(value) * 1000 : value.endsWith('GMT') ? Date.parse(value) - Date.now() : NaN;
  return Number.isNaN(ms) ? undefined : Math.max(0, ms);
}

export function responseTo(request: ClientRequest, body?: string): Promise<IncomingMessage> {
  // Given a string, Node would write the headers in its encoding too.
  const bytes = body === undefined ? undefined : Buffer.from(body);
  return new Promise((resolve, reject) => request.on('response', resolve).on('error', reject).end(bytes));
}

/** Any status is a reply. `open` makes the request, once for each try. */
export async function exchange(
  open: () => ClientRequest | Promise<ClientRequest>,
  options: ExchangeOptions,
): Promise<HttpReply> {
  const { body, timeoutMs, maxBytes, signal, repeatable, maxAttempts = DEFAULT_ATTEMPTS } = options;
  const deadline = performance.now() + timeoutMs;
  let request: ClientRequest | undefined;
  let stopped: Error | undefined;

  const sendOnce = async (): Promise<HttpReply> => {
    if (stopped) throw stopped;
    request = await open();
    if (stopped) request.destroy();
    const reply = await responseTo(request, body);
    return { status: reply.statusCode ?? 0, headers: reply.headers, text: await readBody(reply, maxBytes) };
  };
  const sendUntilAnswered = async (): Promise<HttpReply> => {
    for (let attempt = 1; repeatable && attempt < maxAttempts; attempt++) {
      const reply = await sendOnce().catch((error: unknown) => {
        if (!BROKEN_CONNECTION.includes(String(codeOf(error)))) throw error;
      });
      if (!reply) continue;
      if (!BUSY_STATUSES.includes(reply.status) && !options.isBusy?.(reply)) return reply;
      const delayMs = retryAfterMs(reply.headers) ?? backoffMs(BACKOFF, attempt);
      if (performance.now() + delayMs >= deadline) return reply;
      await sleep(delayMs, undefined, { signal });
    }
    return sendOnce();
  };

  return new Promise((resolve, reject) => {
    // A request that still waits for a connection reports nothing when it is destroyed, so this rejects by itself.
    const stop = (reason: string): void => {
      reject((stopped = new Error(reason)));
      request?.destroy();
    };
    const cancel = (): void => stop('the request was cancelled');
    const timer = setTimeout(() => stop(`no answer within ${timeoutMs} ms`), timeoutMs);
    if (signal?.aborted) cancel();
    signal?.addEventListener('abort', cancel);
    void sendUntilAnswered()
      .then(resolve, reject)
      .finally(() => {
        clearTimeout(timer);
        signal?.removeEventListener('abort', cancel);
      });
  });
}

/** For `catch`. It names only the origin, since a path or query may hold a secret. */
export function failureAt({ origin }: URL): (error: unknown) => never {
  return (error) => {
    // With several addresses, Node reports one error for each and no message.
    const causes: unknown[] = error instanceof AggregateError ? error.errors : [error];
    throw new Error(`${origin}: ${causes.map(messageOf).join('; ')}`, { cause: error });
  };
}
