import * as z from 'zod';
import { messageOf } from '../../support/errors.js';
import { retry } from '../../support/retry.js';
import { SharedCalls } from '../../support/shared-calls.js';
import { pathOfReview, readTokenStatus, tokenReviewToJson } from '../model/review-json.js';
import { hasStatus, tolerate } from './api-error.js';
import type { Connection } from './connection.js';

const TOKEN_SECONDS = 3600;
const RENEW_AT_FRACTION = 0.8;
/** Keeps a clock that runs ahead of the apiserver's from asking for a token at every request. */
const MIN_USE_MS = 10_000;
const VALID_TOKEN_WITHIN_MS = 10_000;

const tokenReply = z.object({ status: z.object({ token: z.string().min(1), expirationTimestamp: z.iso.datetime() }) });

interface Token {
  value: string;
  renewAt: number;
}

export interface ServiceAccountOptions {
  connection: Connection;
  namespace: string;
  name: string;
  signal: AbortSignal;
}

/** Verified tokens of one service account, which it creates if need be. It acts with the base credentials. */
export class ServiceAccount {
  private current: Token | undefined;
  private readonly renewal = new SharedCalls<Token>();
  private readonly accounts: string;

  constructor(private readonly options: ServiceAccountOptions) {
    this.accounts = `/api/v1/namespaces/${options.namespace}/serviceaccounts`;
  }

  async token(): Promise<string> {
    if (!this.current || Date.now() >= this.current.renewAt) {
      this.current = await this.renewal.run(() => this.obtain());
    }
    return this.current.value;
  }

  /** For a token that got a 401. One that has replaced it meanwhile stays. */
  discard(value: string): void {
    if (this.current?.value === value) this.current = undefined;
  }

  /** Only an invalid token is tried again here. Callers report other errors at once, and have their own back-off. */
  private async obtain(): Promise<Token> {
    const { namespace, name, signal } = this.options;
    const deadline = performance.now() + VALID_TOKEN_WITHIN_MS;
    const invalid = new Error(`no token that the apiserver issued was valid for it in ${VALID_TOKEN_WITHIN_MS} ms`);
    const attempt = async (): Promise<Token> => {
      await this.ensureAccount();
      const token = await this.requestToken();
      if (await this.isValid(token.value)) return token;
      throw invalid;
    };
    const onError = (error: unknown): void => {
      if (error === invalid && performance.now() < deadline) return;
      throw new Error(`service account ${namespace}/${name}: ${messageOf(error)}`, { cause: error });
    };
    const token = await retry(attempt, { signal, initialDelayMs: 100, maxDelayMs: 2000, onError });
    if (!token) throw new Error('the controller has stopped');
    return token;
  }

  private async ensureAccount(): Promise<void> {
    const { connection, namespace, name } = this.options;
    // A 409 means that another replica was faster.
    const create = (path: string, objectName: string): Promise<unknown> =>
      connection.send({ method: 'POST', path, body: { metadata: { name: objectName } } }).catch(tolerate(409));
    if (await connection.send({ path: `${this.accounts}/${name}` }).catch(tolerate(404))) return;
    try {
      await create(this.accounts, name);
    } catch (error) {
      if (!hasStatus(error, 404)) throw error;
      await create('/api/v1/namespaces', namespace).catch(tolerate(403));
      await create(this.accounts, name);
    }
  }

  private async requestToken(): Promise<Token> {
    const { connection, name } = this.options;
    const body = { spec: { expirationSeconds: TOKEN_SECONDS } };
    const { status } = tokenReply.parse(
      await connection.send({ method: 'POST', path: `${this.accounts}/${name}/token`, body }),
    );
    const lifeMs = Date.parse(status.expirationTimestamp) - Date.now();
    return { value: status.token, renewAt: Date.now() + Math.max(MIN_USE_MS, lifeMs * RENEW_AT_FRACTION) };
  }

  private async isValid(token: string): Promise<boolean> {
    const { connection, namespace, name } = this.options;
    const body = tokenReviewToJson('v1', { token });
    const review = await connection
      .send({ method: 'POST', path: pathOfReview(body), body })
      .then(readTokenStatus)
      .catch(() => undefined);
    if (review) return review.user?.username === `system:serviceaccount:${namespace}:${name}`;
    try {
      // A 403 comes after authentication, so it too shows that the token is good.
      await connection.send({ path: '/apis' }, token).catch(tolerate(403));
      return true;
    } catch (error) {
      if (hasStatus(error, 401)) return false;
      throw error;
    }
  }
}
