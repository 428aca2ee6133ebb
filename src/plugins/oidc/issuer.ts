import { isDeepStrictEqual } from 'node:util';
import type { Jwt } from '../../kubernetes/model/jwt.js';
import { withdrawsTrust } from '../../net/trust.js';
import { authenticated, reject } from '../../sdk/answers.js';
import type { AuthenticateAnswer, CallContext } from '../../sdk/plugin.js';
import { Rejection } from '../rejection.js';
import { DistributedClaims } from './distributed-claims.js';
import { findUsername, mapIdentity, UnmetRule } from './identity.js';
import { checkHeader, checkRegisteredClaims, type Claims, type RegisteredClaims } from './jwt.js';
import { followKeys, type RefreshOptions } from './key-refresh.js';
import { KeySet } from './key-set.js';
import type { IssuerSettings, KeySource } from './settings.js';

/**
 * Whether Entra left the groups out because there are too many. It then points to Graph with no token to call it with,
 * which no standard distributed claim does, or in the implicit flow sets `hasgroups`.
 */
function hasGroupOverage(claims: Claims, { _claim_names: names, _claim_sources: sources }: RegisteredClaims): boolean {
  if (claims.has('groups')) return false;
  const source = names?.groups ? sources?.[names.groups] : undefined;
  return source?.endpoint ? !source.access_token : String(claims.get('hasgroups')) === 'true';
}

/** Covers the time between our answer and its entry into the bridge's cache. */
const EXPIRY_MARGIN_MS = 1000;

export type IssuerOptions = RefreshOptions & { offline: boolean };

/** One issuer URL, for as long as the configuration names it. */
export class Issuer {
  keys: KeySet;
  /** Keys from a changed discovery URL or an added CA. They take over once they have loaded, so that a reload leaves no gap. */
  private nextKeys: KeySet | undefined;
  /** The first fetch after a CA was withdrawn. Logins wait for it, since the old keys may have come from an impostor. */
  private replacing: Promise<void> | undefined;
  private readonly distributed: DistributedClaims;

  constructor(
    private settings: IssuerSettings,
    private readonly options: IssuerOptions,
  ) {
    this.keys = this.follow(settings.source);
    this.distributed = new DistributedClaims(options.intervalMs);
  }

  update(settings: IssuerSettings): void {
    const isSameSource = isDeepStrictEqual(settings.source, this.settings.source);
    this.settings = settings;
    if (isSameSource) return;
    this.nextKeys?.close();
    this.nextKeys = this.follow(settings.source);
    if (!withdrawsTrust(this.keys.source.ca, settings.source.ca)) return this.promoteNextKeys();
    if (!this.options.offline) this.replacing = this.nextKeys.fetch();
    this.useKeys(this.nextKeys);
  }

  /** What an operator should know, or undefined when all is well. */
  get notice(): string | undefined {
    const { source, fetchedAt, problem } = this.keys;
    if (fetchedAt === undefined) return `${source.url}: ${problem ?? 'fetching its keys'}`;
    if (this.nextKeys?.problem)
      return `${source.url}: using the keys of its earlier settings: ${this.nextKeys.problem}`;
    return problem && `${source.url}: its keys are ${Math.round((Date.now() - fetchedAt) / 1000)} s old: ${problem}`;
  }

  /** Throws a PluginError for a token that cannot be verified now. */
  async authenticate(jwt: Jwt, context: CallContext, acceptsIncompleteGroups: boolean): Promise<AuthenticateAnswer> {
    if (this.keys.fetchedAt === undefined) await this.replacing;
    const { settings, keys } = this;
    keys.assertLoaded();
    try {
      return await this.logIn(jwt, context, acceptsIncompleteGroups);
    } catch (error) {
      if (!(error instanceof Rejection)) throw error;
      // Anyone can write any name into a token, and a forger must not learn which check it failed.
      if (!(await keys.isGenuine(jwt, settings))) return reject(error.message);
      const holderMessage = error instanceof UnmetRule ? error.holderMessage : error.message;
      return reject(error.message, { username: findUsername(jwt, settings), holderMessage });
    }
  }

  /** Whether a key of this issuer signed a token that names another issuer. */
  hasSigned(jwt: Jwt): Promise<boolean> {
    return this.keys.isGenuine(jwt, this.settings);
  }

  private async logIn(jwt: Jwt, context: CallContext, acceptsIncompleteGroups: boolean): Promise<AuthenticateAnswer> {
    const { settings, keys } = this;
    const registered = checkRegisteredClaims(jwt, settings);
    await keys.verify(jwt.text, checkHeader(jwt, settings.algorithms));
    const claims: Claims = new Map(Object.entries(jwt.payload));
    const hasOverage = hasGroupOverage(claims, registered);
    const groupsIncomplete = acceptsIncompleteGroups && hasOverage;
    const lacksGroups =
      hasOverage && settings.groups && 'claim' in settings.groups && settings.groups.claim === 'groups';
    const isLeftToEnricher = lacksGroups && acceptsIncompleteGroups;
    const isDistributed =
      !isLeftToEnricher && (await this.distributed.resolve({ claims, registered, settings, keys: this.keys, context }));
    if (lacksGroups && !isLeftToEnricher && !isDistributed)
      throw new Rejection('the token leaves out its groups (hasgroups); add an enricher with completesGroups');
    // Groups that were fetched can change at any time, and Kubernetes does not cache them either.
    const cacheForMs = isDistributed ? 0 : registered.exp - Date.now() - EXPIRY_MARGIN_MS;
    return authenticated(mapIdentity(claims, settings), { cacheForMs, groupsIncomplete });
  }

  close(): void {
    this.keys.close();
    this.nextKeys?.close();
    this.distributed.close();
  }

  private follow(source: KeySource): KeySet {
    if (this.options.offline) return new KeySet(source);
    return followKeys(source, {
      ...this.options,
      onFetched: () => {
        this.promoteNextKeys();
        this.options.onFetched();
      },
    });
  }

  private promoteNextKeys(): void {
    if (!this.nextKeys || (this.nextKeys.fetchedAt === undefined && this.keys.fetchedAt !== undefined)) return;
    this.useKeys(this.nextKeys);
  }

  private useKeys(keys: KeySet): void {
    this.keys.close();
    this.distributed.close();
    this.keys = keys;
    this.nextKeys = undefined;
  }
}
