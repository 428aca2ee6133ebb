import { parseCertificates } from '../../net/tls-files.js';
import type { Pace } from '../../support/pacer.js';
import { compile, type Expression } from './cel.js';
import type { AuthenticatorEntry } from './file-schema.js';

type Source = Parameters<typeof compile>;

function sourcesOf({ claimMappings, claimValidationRules, userValidationRules }: AuthenticatorEntry): Source[] {
  const { username, groups, uid, extra } = claimMappings;
  return [
    ...[username, groups, uid].map(({ expression }): Source => [expression, 'claims', 'mapping']),
    ...extra.map(({ valueExpression }): Source => [valueExpression, 'claims', 'mapping']),
    ...claimValidationRules.map(({ expression }): Source => [expression, 'claims', 'rule']),
    ...userValidationRules.map(({ expression }): Source => [expression, 'user', 'rule']),
  ];
}

/** Returns or throws what `work` did, as often as it is called. */
function record<T>(work: () => T): () => T {
  try {
    const value = work();
    return () => value;
  } catch (error) {
    return () => {
      throw error;
    };
  }
}

/** The expressions and certificates of one file. They can be worked through between reviews, before the file is checked. */
export class CostlyParts {
  private readonly expressions = new Map<string, () => Expression>();
  private readonly certificates = new Map<string, () => unknown>();

  async prepare(entries: readonly AuthenticatorEntry[], pace: Pace): Promise<void> {
    for (const entry of entries) {
      await pace();
      record(() => this.checkCertificates(entry.issuer.certificateAuthority));
      for (const source of sourcesOf(entry)) {
        await pace();
        if (source[0] !== '') record(() => this.compile(...source));
      }
    }
  }

  compile(...source: Source): Expression {
    const key = JSON.stringify(source);
    const outcome = this.expressions.get(key) ?? record(() => compile(...source));
    this.expressions.set(key, outcome);
    return outcome();
  }

  checkCertificates(pem: string): void {
    const outcome = this.certificates.get(pem) ?? record(() => parseCertificates(pem, 'the value'));
    this.certificates.set(pem, outcome);
    outcome();
  }
}
