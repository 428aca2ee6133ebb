import { X509Certificate } from 'node:crypto';
import { defineCounter } from '../../support/metrics.js';

const handshakeFailures = defineCounter<'cause'>(
  'tls_handshake_failures_total',
  'Handshakes with the webhook server that failed, by cause.',
);

/** By OpenSSL's or Node's code. The first that fits counts. */
const CAUSES = {
  server_certificate_refused: /ALERT_(BAD_CERT|UNKNOWN_CA|CERTIFICATE|UNSUPPORTED_CERT|DECRYPT_ERROR)/,
  no_certificate: /DID_NOT_RETURN_A_CERTIFICATE/,
  expired: /^CERT_(HAS_EXPIRED|NOT_YET_VALID)/,
  unknown_ca: /^UNABLE_TO_|SELF_SIGNED|^CERT_SIGNATURE/,
  bad_certificate: /^CERT_|^INVALID_|^PATH_LENGTH|^UNSPECIFIED/,
  timeout: /TIMEOUT/,
  hung_up: /^ECONNRESET/,
  protocol: /./,
};

/** What the webhook server knows of the apiserver's last contact. A bridge that nobody can call looks healthy otherwise. */
export class Callers {
  /** `at` is as `Date.now()` counts. */
  private last: { at: number; certificate: Buffer } | undefined;
  /** Since the last review: the failure of a client with a certificate of our CA, and a client's refusal of ours. */
  private failure: string | undefined;
  private wasRefused = false;

  constructor() {
    // An alert on an increase misses the first failure of a series that did not exist before it.
    for (const cause of Object.keys(CAUSES)) handshakeFailures.with({ cause });
  }

  get lastReview(): { at: number; certificate: X509Certificate } | undefined {
    return this.last && { at: this.last.at, certificate: new X509Certificate(this.last.certificate) };
  }

  get faults(): string[] {
    if (!this.failure) return [];
    return [
      `since the last review, a handshake with a client certificate of our CA has failed (${this.failure}); run check, and init --renew if it has expired`,
    ];
  }

  get warnings(): string[] {
    const advice = 'if that was the apiserver, run check, or restart it so that it reads the present CA file';
    return this.wasRefused ? [`since the last review, a client has refused the server's certificate; ${advice}`] : [];
  }

  noteReview(certificate: Buffer | undefined): void {
    if (certificate) this.last = { at: Date.now(), certificate };
    this.failure = undefined;
    this.wasRefused = false;
  }

  /** Returns the cause. */
  countFailure({ code, isOurClient }: { code: string; isOurClient: boolean }): string {
    const [cause = 'protocol'] = Object.entries(CAUSES).find(([, pattern]) => pattern.test(code)) ?? [];
    handshakeFailures.with({ cause }).value++;
    if (isOurClient) this.failure = code;
    if (cause === 'server_certificate_refused') this.wasRefused = true;
    return cause;
  }
}
