/** kube-apiserver's older --oidc-* flags. */
import * as z from 'zod';
import { revisionOf } from '../../files/revision.js';
import { nonEmpty, pathIn, strictObject } from '../../files/schema.js';
import { parseCertificates } from '../../net/tls-files.js';
import { ALGORITHMS, urlProblem, type IssuerSettings, type OidcSettings } from './settings.js';

export interface Flags {
  caFile: string | undefined;
  issuer: IssuerSettings;
}

const issuerUrl = z.string().superRefine((url, context) => {
  const problem = urlProblem(url);
  if (problem) context.addIssue(problem);
});

const requiredClaims = z.preprocess(
  (value) => (typeof value === 'string' ? [value] : value),
  z.array(z.string().regex(/^\s*[^=\s][^=]*=/, 'write claim=value')),
);

const algorithms = z.preprocess(
  (value) => (typeof value === 'string' ? value.split(',') : value),
  z.array(z.enum(ALGORITHMS)).min(1, 'must list at least one algorithm'),
);

function splitPair(pair: string): [string, string] {
  const at = pair.indexOf('=');
  return [pair.slice(0, at).trim(), pair.slice(at + 1).trim()];
}

function usernamePrefix(prefix: string, claim: string, url: string): string {
  if (prefix === '') return claim === 'email' ? '' : `${url}#`;
  return prefix === '-' ? '' : prefix;
}

export function flagsSchema(baseDir: string): z.ZodType<Flags> {
  return strictObject({
    'oidc-issuer-url': issuerUrl,
    'oidc-client-id': nonEmpty,
    'oidc-ca-file': pathIn(baseDir).optional(),
    'oidc-username-claim': nonEmpty.default('sub'),
    'oidc-username-prefix': z.string().default(''),
    'oidc-groups-claim': z.string().default(''),
    'oidc-groups-prefix': z.string().default(''),
    'oidc-required-claim': requiredClaims.default([]),
    'oidc-signing-algs': algorithms.default(['RS256']),
  }).transform((flags) => {
    const { 'oidc-issuer-url': url, 'oidc-username-claim': claim, 'oidc-groups-claim': groupsClaim } = flags;
    return {
      caFile: flags['oidc-ca-file'],
      issuer: {
        source: { url },
        audiences: [flags['oidc-client-id']],
        algorithms: flags['oidc-signing-algs'],
        username: { claim, prefix: usernamePrefix(flags['oidc-username-prefix'], claim, url) },
        groups: groupsClaim ? { claim: groupsClaim, prefix: flags['oidc-groups-prefix'] } : undefined,
        extra: [],
        requiredClaims: new Map(flags['oidc-required-claim'].map(splitPair)),
        claimRules: [],
        userRules: [],
      },
    };
  });
}

/** `caText` is the content of the CA's file, if the flags name one. */
export function settingsOfFlags({ caFile, issuer }: Flags, caText: string): OidcSettings {
  if (caFile) parseCertificates(caText, caFile);
  const ca = caFile && caText;
  return {
    issuers: [{ ...issuer, source: { ...issuer.source, ca } }],
    revision: revisionOf(JSON.stringify([issuer, [...issuer.requiredClaims], ca])),
  };
}
