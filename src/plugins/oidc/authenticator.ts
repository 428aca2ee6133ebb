import { revisionOf } from '../../files/revision.js';
import { decodeJwt, type Jwt } from '../../kubernetes/model/jwt.js';
import { abstain } from '../../sdk/answers.js';
import type { AuthenticateAnswer, AuthenticateRequest, CallContext } from '../../sdk/plugin.js';
import type { BuiltinHost } from '../builtin.js';
import { Issuer, type IssuerOptions } from './issuer.js';
import { findKeyId, quote } from './jwt.js';
import type { OidcSettings } from './settings.js';

/** Routes each token to its issuer, and reports the state of them all. */
export class Authenticator {
  private issuers = new Map<string, Issuer>();
  /** Held whole, so that the same file is not parsed again. */
  private settings: OidcSettings | undefined;
  private hasBeenReady = false;
  private readonly options: IssuerOptions;

  constructor(
    private readonly host: BuiltinHost,
    keyRefreshMs: number,
  ) {
    this.options = { intervalMs: keyRefreshMs, log: host.log, offline: host.offline, onFetched: () => this.publish() };
    host.signal.addEventListener('abort', () => this.issuers.forEach((issuer) => issuer.close()));
  }

  /** An issuer that stays keeps its keys. */
  apply(next: OidcSettings): void {
    const previous = this.issuers;
    this.issuers = new Map();
    for (const settings of next.issuers) {
      const { url } = settings.source;
      const kept = previous.get(url);
      previous.delete(url);
      kept?.update(settings);
      this.issuers.set(url, kept ?? new Issuer(settings, this.options));
    }
    for (const removed of previous.values()) removed.close();
    this.settings = next;
    this.publish();
  }

  async authenticate(
    { token, acceptsIncompleteGroups = false }: AuthenticateRequest,
    context: CallContext,
  ): Promise<AuthenticateAnswer> {
    const jwt = decodeJwt(token);
    if (!jwt) return abstain('not a JWT with an issuer');
    const issuer = this.issuers.get(jwt.issuer);
    if (!issuer) return this.abstainOnIssuer(jwt);
    return issuer.authenticate(jwt, context, acceptsIncompleteGroups);
  }

  /** A provider often signs with one key under several names, as for each of its tenants or host names. */
  private async abstainOnIssuer(jwt: Jwt): Promise<AuthenticateAnswer> {
    const reason = `the issuer ${quote(jwt.issuer)} is not configured`;
    // Going by the key's ID, another system's token costs no check of a signature.
    const kid = findKeyId(jwt);
    const signer = kid ? [...this.issuers.values()].find(({ keys }) => keys.hasKey(kid)) : undefined;
    return abstain(reason, { holderMessage: (await signer?.hasSigned(jwt)) ? reason : undefined });
  }

  private publish(): void {
    const issuers = [...this.issuers.values()];
    const loaded = issuers.filter(({ keys }) => keys.fetchedAt !== undefined);
    this.hasBeenReady ||= loaded.length === issuers.length;
    this.host.state.update({
      ready: this.hasBeenReady,
      partlyReady: !this.hasBeenReady && loaded.length > 0,
      message: issuers.flatMap(({ notice }) => notice ?? []).join('; '),
      revision: revisionOf(this.settings?.revision ?? '', ...issuers.map(({ keys }) => keys.revision)),
    });
  }
}
