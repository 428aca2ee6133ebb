import { compactVerify } from 'jose';
import { revisionOf } from '../../files/revision.js';
import type { Jwt } from '../../kubernetes/model/jwt.js';
import { messageOf } from '../../support/errors.js';
import { SharedCalls } from '../../support/shared-calls.js';
import { PluginError } from '../../wire/status.js';
import { Rejection } from '../rejection.js';
import { discover, fetchKeys, type Get, type PublicKey } from './discovery.js';
import { checkHeader, quote } from './jwt.js';
import { ProviderClient } from './provider-client.js';
import type { IssuerSettings, KeySource } from './settings.js';

const REFETCH_INTERVAL_MS = 5000;
/** A provider can move its keys and leave the old address answering with stale ones. */
const REDISCOVERY_FETCHES = 5;

/** One issuer's public keys. A failed fetch keeps the keys that it has. */
export class KeySet {
  /** When a fetch last succeeded, as `Date.now()` counts. Undefined until one has brought a usable key. */
  fetchedAt: number | undefined;
  /** Why the latest fetch failed, if it did. */
  problem: string | undefined;
  revision = '';
  readonly client: ProviderClient;
  private readonly lifetime = new AbortController();
  private keys: readonly PublicKey[] = [];
  private keysUrl: string | undefined;
  private fetchesSinceDiscovery = 0;
  private readonly fetching = new SharedCalls<void>();
  private refetchedAt = -Infinity;

  constructor(
    readonly source: KeySource,
    private readonly onFetched?: () => void,
  ) {
    this.client = new ProviderClient(source.ca);
  }

  /** Aborts on `close`. */
  get signal(): AbortSignal {
    return this.lifetime.signal;
  }

  /** Fetches, or joins the fetch that is under way. The outcome is in `problem`. */
  fetch(): Promise<void> {
    return this.fetching.run(async () => {
      this.problem = await this.load().then(() => undefined, messageOf);
      if (!this.signal.aborted) this.onFetched?.();
    });
  }

  /** A fetch that a token asks for, and so at a limited rate. Resolves to whether the keys are now fresh. */
  async refetch(): Promise<boolean> {
    if (!this.fetching.find()) {
      if (performance.now() - this.refetchedAt < REFETCH_INTERVAL_MS) return false;
      this.refetchedAt = performance.now();
    }
    await this.fetch();
    return this.problem === undefined;
  }

  /** Throws a PluginError while no keys have loaded. */
  assertLoaded(): void {
    if (this.fetchedAt !== undefined) return;
    throw new PluginError('UNAVAILABLE', `no keys of ${this.source.url} yet: ${this.problem ?? 'fetching them'}`);
  }

  /** Throws a Rejection for a bad signature, and a PluginError where the key may be one that we have yet to see. */
  async verify(token: string, { alg, kid }: { alg: string; kid: string }): Promise<void> {
    const tried = this.revision;
    if (await this.isSigned(token, alg, kid)) return;
    if (kid !== '' && this.hasKey(kid) && tried === this.revision) {
      // Some providers keep the ID when they replace a key.
      void this.refetch();
      throw new Rejection('the signature is invalid');
    }
    const isFresh = await this.refetch();
    if (tried !== this.revision && (await this.isSigned(token, alg, kid))) return;
    if (this.hasKey(kid) && (isFresh || kid !== '')) throw new Rejection('the signature is invalid');
    if (isFresh) throw new Rejection(`the issuer publishes no usable key with the ID ${quote(kid)}`);
    const why = this.problem ?? `tokens may cause one fetch in ${REFETCH_INTERVAL_MS / 1000} s`;
    throw new PluginError('UNAVAILABLE', `cannot look for the key ${quote(kid)} of ${this.source.url}: ${why}`);
  }

  /** Whether one of the keys that are already here signed the token. It fetches nothing. */
  async isGenuine(jwt: Jwt, { algorithms }: IssuerSettings): Promise<boolean> {
    try {
      const { alg, kid } = checkHeader(jwt, algorithms);
      return await this.isSigned(jwt.text, alg, kid);
    } catch {
      return false;
    }
  }

  close(): void {
    this.lifetime.abort();
    this.client.close();
  }

  hasKey(kid: string): boolean {
    return kid === '' || this.keys.some((key) => key.kid === kid);
  }

  private async isSigned(token: string, alg: string, kid: string): Promise<boolean> {
    const type = alg.startsWith('ES') ? 'ec' : 'rsa';
    for (const { key, kid: candidate } of this.keys) {
      if ((kid !== '' && candidate !== kid) || key.asymmetricKeyType !== type) continue;
      if (await compactVerify(token, key, { algorithms: [alg] }).then(Boolean, () => false)) return true;
    }
    return false;
  }

  private async load(): Promise<void> {
    const get: Get = (url) => this.client.get(url, this.signal);
    const known = this.keysUrl;
    if (known && ++this.fetchesSinceDiscovery < REDISCOVERY_FETCHES) {
      // If this fails, the provider may have moved its keys.
      const problem = await this.loadFrom(get, known).then(() => undefined, messageOf);
      if (problem === undefined) return;
    }
    this.fetchesSinceDiscovery = 0;
    const url = await discover(get, this.source).catch((error: unknown) => {
      if (!known) throw error;
      return known;
    });
    await this.loadFrom(get, url);
  }

  private async loadFrom(get: Get, url: string): Promise<void> {
    const fetched = await fetchKeys(get, url);
    const revision = revisionOf(...fetched.map(({ identity }) => identity).sort());
    // A set with no usable key also takes effect: the provider has withdrawn them all.
    if (revision !== this.revision) {
      this.keys = fetched;
      this.revision = revision;
    }
    if (fetched.length === 0) throw new Error(`${url} has no usable key; it needs RSA of 2048 bits or more, or ECDSA`);
    this.keysUrl = url;
    this.fetchedAt = Date.now();
  }
}
