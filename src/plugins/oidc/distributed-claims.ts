/** Groups that a token only points to (OpenID Connect Core, section 5.6.2). */
import { LRUCache } from 'lru-cache';
import { decodeJwt } from '../../kubernetes/model/jwt.js';
import type { CallContext } from '../../sdk/plugin.js';
import { messageOf } from '../../support/errors.js';
import { cleanText, DEFAULT_REASON_BYTES } from '../../support/text.js';
import { PluginError } from '../../wire/status.js';
import { Rejection } from '../rejection.js';
import { checkHeader, checkRegisteredClaims, quote, type Claims, type RegisteredClaims } from './jwt.js';
import { KeySet } from './key-set.js';
import { urlProblem, type IssuerSettings } from './settings.js';

const MAX_CLAIM_ISSUERS = 16;

export interface VerifiedToken {
  claims: Claims;
  registered: RegisteredClaims;
  settings: IssuerSettings;
  /** Those of the token's issuer. */
  keys: KeySet;
  context: CallContext;
}

export class DistributedClaims {
  private readonly otherKeys = new LRUCache<string, KeySet>({
    max: MAX_CLAIM_ISSUERS,
    dispose: (keys) => keys.close(),
  });

  constructor(private readonly keyRefreshMs: number) {}

  /** Fetches the groups claim into `token.claims` if the token only points to it, and says whether it did. */
  async resolve(token: VerifiedToken): Promise<boolean> {
    const { groups } = token.settings;
    if (!groups || !('claim' in groups) || token.claims.has(groups.claim)) return false;
    const { _claim_names: names, _claim_sources: sources } = token.registered;
    if (token.claims.has('_claim_names') && !token.claims.has('_claim_sources')) {
      throw new Rejection('distributed claims: the token has _claim_names and no _claim_sources');
    }
    const name = names && Object.hasOwn(names, groups.claim) ? names[groups.claim] : undefined;
    const { endpoint, access_token: bearer } = (name && sources?.[name]) || {};
    if (!endpoint) return false;
    try {
      token.claims.set(groups.claim, await this.fetchClaim(groups.claim, endpoint, bearer, token));
      return true;
    } catch (error) {
      const message = `distributed claims: ${cleanText(messageOf(error), DEFAULT_REASON_BYTES, bearer ?? undefined)}`;
      throw error instanceof Rejection ? new Rejection(message) : new PluginError('UNAVAILABLE', message);
    }
  }

  close(): void {
    this.otherKeys.clear();
  }

  private async fetchClaim(
    claim: string,
    endpoint: string,
    bearer: string | null | undefined,
    { settings, keys, context }: VerifiedToken,
  ): Promise<unknown> {
    if (!URL.canParse(endpoint) || !/^https:/i.test(endpoint)) throw new Rejection('the endpoint is no https:// URL');
    const { origin } = new URL(endpoint);
    const { status, text } = await keys.client.get(endpoint, context.signal, bearer);
    if (status >= 500 || status === 408 || status === 429) throw new Error(`${origin} answered ${status}`);
    if (status > 226) throw new Rejection(`${origin} answered ${status}`);
    const jwt = decodeJwt(text.trim());
    if (!jwt) throw new Rejection(`${origin} did not answer with a JWT`);
    checkRegisteredClaims(jwt, settings);
    const header = checkHeader(jwt, settings.algorithms);
    const signer = jwt.issuer === keys.source.url ? keys : await this.keysOf(jwt.issuer, keys.source.ca);
    await signer.verify(jwt.text, header);
    const claims: Claims = new Map(Object.entries(jwt.payload));
    if (!claims.has(claim)) throw new Rejection(`the JWT from ${origin} has no claim ${quote(claim)}`);
    return claims.get(claim);
  }

  private async keysOf(url: string, ca: string | undefined): Promise<KeySet> {
    if (urlProblem(url)) throw new Rejection(`the issuer ${quote(url)} ${urlProblem(url)}`);
    const keys = this.otherKeys.get(url) ?? new KeySet({ url, ca });
    this.otherKeys.set(url, keys);
    if (Date.now() - (keys.fetchedAt ?? 0) > this.keyRefreshMs) await keys.refetch();
    keys.assertLoaded();
    return keys;
  }
}
