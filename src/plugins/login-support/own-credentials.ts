import { watchFiles } from '../../files/watch.js';
import { messageOf } from '../../support/errors.js';
import { backoffMs } from '../../support/retry.js';
import { cleanText } from '../../support/text.js';
import { PluginError } from '../../wire/status.js';
import type { BuiltinHost } from '../builtin.js';
import { readSecret } from './settings.js';

const HEALTHY_INTERVAL_MS = 60_000;
const OUTAGE_INTERVAL_MS = 1000;
const MAX_BACKOFF_FACTOR = 64;

/** The back end refused the bridge's own account, which says nothing about the user. */
export class CredentialsRefused extends PluginError {
  constructor(message: string) {
    super('UNAVAILABLE', message);
  }
}

export interface OwnCredentialsOptions {
  /** Uses the credentials once, through `use`. */
  probe(): Promise<unknown>;
  /** The first wait after a refusal. Each further refusal doubles it. */
  backoffMs: number;
}

/**
 * The bridge's own secret at a back end, for as long as the plugin runs. It drives readiness, and keeps a refused secret
 * from being sent with every login, which would lock the account.
 */
export class OwnCredentials {
  private secret = '';
  private refusal: CredentialsRefused | undefined;
  private refusals = 0;
  /** Counts changes of the secret, so that a late answer about an old one is ignored. */
  private version = 0;
  private nextProbe: NodeJS.Timeout | undefined;

  constructor(
    private readonly host: BuiltinHost,
    private readonly options: OwnCredentialsOptions,
  ) {
    host.state.update({ ready: false, message: 'its credentials have not been tried yet' });
    host.signal.addEventListener('abort', () => clearTimeout(this.nextProbe));
  }

  watch(file: string): Promise<void> {
    const read = (warn: (message: string) => void): Promise<string> => readSecret(file, warn);
    return watchFiles(this.host, { kind: 'secret', paths: [file], read, apply: (secret) => this.set(secret) });
  }

  set(secret: string): void {
    this.secret = secret;
    this.version++;
    this.refusals = 0;
    this.refusal = undefined;
    this.probeIn(0);
  }

  assertNotRefused(): void {
    if (this.refusal) throw this.refusal;
  }

  /** Runs `send` unless the secret stands refused. `send` reports a refusal by throwing CredentialsRefused. */
  async use<T>(send: (secret: string) => Promise<T>): Promise<T> {
    this.assertNotRefused();
    const { version } = this;
    try {
      return await send(this.secret);
    } catch (error) {
      if (error instanceof CredentialsRefused && version === this.version && !this.refusal) this.holdBack(error);
      throw error;
    }
  }

  private holdBack(refusal: CredentialsRefused): void {
    const message = cleanText(refusal.message);
    this.refusal = refusal;
    this.host.log.error(message);
    this.host.state.update({ ready: false, message });
    const initialDelayMs = this.options.backoffMs;
    this.probeIn(backoffMs({ initialDelayMs, maxDelayMs: MAX_BACKOFF_FACTOR * initialDelayMs }, ++this.refusals));
  }

  private probeIn(ms: number): void {
    clearTimeout(this.nextProbe);
    if (!this.host.offline && !this.host.signal.aborted)
      this.nextProbe = setTimeout(() => void this.probe(), ms).unref();
  }

  private async probe(): Promise<void> {
    const { version } = this;
    this.refusal = undefined;
    const problem = await this.options.probe().then(() => undefined, messageOf);
    if (version !== this.version || this.refusal) return;
    if (problem === undefined) this.refusals = 0;
    // An outage leaves readiness as it was: it hits every replica alike, and other plugins' users can still be served.
    this.host.state.update(problem === undefined ? { ready: true, message: '' } : { message: cleanText(problem) });
    this.probeIn(problem === undefined ? HEALTHY_INTERVAL_MS : OUTAGE_INTERVAL_MS);
  }
}
