import { hash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import * as z from 'zod';
import { HttpClient, type HttpReply } from '../../net/http-client.js';
import { messageOf } from '../../support/errors.js';
import { defineCounter } from '../../support/metrics.js';
import { SharedCalls } from '../../support/shared-calls.js';
import { PluginError } from '../../wire/status.js';
import { Rejection } from '../rejection.js';
import { parsePrincipal, type Principal } from './arn.js';
import { CLUSTER_HEADER, type PresignedCall } from './token.js';

const TIMEOUT_MS = 10_000;
const MAX_ATTEMPTS = 6;
const MAX_REPLY_BYTES = 64 * 1024;
/** How long credentials that AWS has revoked can go on working here. */
const TRUST_MS = 60_000;
const MAX_CACHED_CALLERS = 10_000;

const calls = defineCounter<'result'>('aws_sts_calls_total', 'Calls to STS, by result.');

const identityReply = z.object({
  GetCallerIdentityResponse: z.object({
    GetCallerIdentityResult: z.object({ Account: z.string().min(1), Arn: z.string(), UserId: z.string().min(1) }),
  }),
});

/** Who STS says signed a token. */
export interface Caller {
  rawArn: string;
  principal: Principal;
  accountId: string;
  userId: string;
  /** Empty for all but roles. */
  sessionName: string;
  accessKeyId: string;
  /** As `Date.now()` counts. */
  trustedUntil: number;
}

function toCaller(text: string, { accessKeyId, expiresAt }: PresignedCall): Caller {
  const { Account, Arn, UserId } = identityReply.parse(JSON.parse(text)).GetCallerIdentityResponse
    .GetCallerIdentityResult;
  const principal = parsePrincipal(Arn);
  const isRole = principal?.roleName !== undefined;
  const parts = isRole ? UserId.split(':') : [UserId, ''];
  const [userId, sessionName] = parts;
  if (!principal || !userId || sessionName === undefined || parts.length > 2) throw new Error('no such principal');
  const trustedUntil = Math.min(expiresAt, Date.now() + TRUST_MS);
  return { rawArn: Arn, principal, accountId: Account, userId, sessionName, accessKeyId, trustedUntil };
}

function failure(result: 'throttled' | 'error', message: string): PluginError {
  calls.with({ result }).value++;
  return new PluginError('UNAVAILABLE', message);
}

/** Of an error only the code is read, since its message can quote the signed request. */
function errorCode({ text }: HttpReply): string | undefined {
  return /(?:"Code"\s*:\s*"|<Code>)([A-Za-z.]{1,64})["<]/.exec(text)?.[1];
}

/** AWS throttles with a 400 more often than with a 429. */
function isThrottled(reply: HttpReply): boolean {
  return reply.status === 429 || /Throttl|LimitExceeded|TooManyRequests|SlowDown/.test(errorCode(reply) ?? '');
}

function judge(reply: HttpReply, call: PresignedCall): Caller {
  const { status, text } = reply;
  if (status === 200) {
    try {
      const caller = toCaller(text, call);
      calls.with({ result: 'identified' }).value++;
      return caller;
    } catch {
      throw failure('error', 'the answer of STS names no role, user or account root');
    }
  }
  const code = errorCode(reply);
  if (isThrottled(reply)) throw failure('throttled', 'STS is throttling us');
  // A 403 without a code is a proxy's, and says nothing about the token.
  if (!code || ![400, 401, 403].includes(status)) throw failure('error', `STS answered ${status} ${code ?? ''}`.trim());
  calls.with({ result: 'rejected' }).value++;
  const hint = code === 'SignatureDoesNotMatch' ? '; it may be for another cluster id' : '';
  throw new Rejection(`STS refused the token (${code})${hint}`);
}

/** Replays presigned calls. Equal ones share a call, and its answer while that is trusted; no error is kept. */
export class Sts {
  private readonly http = new HttpClient();
  private readonly callers = new LRUCache<string, Caller>({ max: MAX_CACHED_CALLERS });
  private readonly asking = new SharedCalls<Caller>();

  constructor(
    private readonly endpoint: string | undefined,
    signal: AbortSignal,
  ) {
    signal.addEventListener('abort', () => this.http.close());
  }

  async identify(call: PresignedCall, clusterId: string, deadline: number): Promise<Caller> {
    const key = hash('sha256', JSON.stringify([clusterId, call.host, call.query]), 'base64');
    const known = this.callers.get(key);
    if (known && Date.now() < known.trustedUntil) return known;
    const caller = await this.asking.run(() => this.ask(call, clusterId, deadline), key);
    this.callers.set(key, caller);
    return caller;
  }

  private async ask(call: PresignedCall, clusterId: string, deadline: number): Promise<Caller> {
    const reply = await this.http
      .send({
        url: `${this.endpoint ?? `https://${call.host}`}/?${call.query}`,
        headers: { host: call.host, [CLUSTER_HEADER]: clusterId, accept: 'application/json' },
        timeoutMs: Math.min(TIMEOUT_MS, deadline - Date.now()),
        maxBytes: MAX_REPLY_BYTES,
        maxAttempts: MAX_ATTEMPTS,
        isBusy: isThrottled,
      })
      .catch((error: unknown) => {
        throw failure('error', `STS at ${messageOf(error)}`);
      });
    return judge(reply, call);
  }
}
