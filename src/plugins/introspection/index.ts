import * as z from 'zod';
import { nonEmpty, pathIn, strictObject } from '../../files/schema.js';
import { decodeJwt } from '../../kubernetes/model/jwt.js';
import { abstain } from '../../sdk/answers.js';
import type { Builtin, BuiltinHost, Handlers, OptionalGroups } from '../builtin.js';
import { declareCertificates } from '../declared-files.js';
import { type Login, toLoginAnswer } from '../login-support/answers.js';
import { BackendGate } from '../login-support/backend-gate.js';
import { backendKeys, backendUrl, declareSecret } from '../login-support/settings.js';
import { hasPrefix, TOKEN_PREFIXES } from '../token-forms.js';
import { type ClaimSettings, toLogin } from './claims.js';
import { connectEndpoint, type EndpointSettings } from './endpoint.js';

type Settings = ClaimSettings & EndpointSettings;

const KNOWN_PREFIXES = Object.values(TOKEN_PREFIXES).flat();

/** Opaque tokens have no form of their own, so this can only rule out those that show whose they are. */
function isAnotherSystems(token: string, { issuer, endpoint }: Settings): boolean {
  const claimed = decodeJwt(token)?.issuer;
  if (claimed === undefined) return hasPrefix(token, KNOWN_PREFIXES);
  return issuer ? claimed !== issuer : !URL.canParse(claimed) || new URL(claimed).origin !== new URL(endpoint).origin;
}

async function start(settings: Settings, host: BuiltinHost): Promise<Handlers> {
  const introspect = await connectEndpoint(settings, host);
  const gate = new BackendGate<Login>({ host, cacheFor: settings.cacheFor });
  return {
    cacheable: true,
    authenticate({ token, routed }, caller) {
      if (token === '' || (!routed && isAnotherSystems(token, settings))) return abstain();
      const login = gate.ask(token, caller, async (signal) => toLogin(await introspect(token, signal), settings));
      return toLoginAnswer(login);
    },
  };
}

function optionalGroups(endpoint: string, claim: string | undefined): OptionalGroups[] {
  const advice =
    'have the provider send it whatever the scopes and accept this warning, or take the groups from an enricher';
  return claim ? [{ issuer: endpoint, claim, start: '', advice }] : [];
}

export const builtin: Builtin = {
  schema: (baseDir) =>
    strictObject({
      endpoint: backendUrl,
      clientId: nonEmpty,
      clientSecretFile: pathIn(baseDir),
      clientAuth: z
        .enum(['basic', 'post'])
        .default('basic')
        .describe('Where the secret is sent: a header, or the form'),
      audiences: z.array(nonEmpty).default([]).describe("The token's aud must hold one of these"),
      tokenClientIds: z
        .array(nonEmpty)
        .default([])
        .describe('Or the token must have been issued to one of these clients'),
      bearerMeansAccessToken: z
        .boolean()
        .default(false)
        .describe(
          'The provider never gives a refresh token the token_type Bearer, so tokenClientIds needs no aud or iss',
        ),
      issuer: nonEmpty.optional(),
      usernameClaim: nonEmpty.default('sub'),
      groupsClaim: nonEmpty.optional(),
      ...backendKeys(baseDir),
    })
      .refine(
        ({ audiences, tokenClientIds }) => audiences.length + tokenClientIds.length > 0,
        "would accept the provider's tokens for any application; add audiences or tokenClientIds",
      )
      .transform((settings) => ({
        roles: ['authenticate'],
        files: [...declareSecret(settings.clientSecretFile), ...declareCertificates(settings.ca)],
        logins: {
          recipient: { url: settings.endpoint, prefixes: [] },
          listNameStarts: () => Promise.resolve({ usernames: [''], groups: settings.groupsClaim ? [''] : [] }),
          listOptionalGroups: () => Promise.resolve(optionalGroups(settings.endpoint, settings.groupsClaim)),
        },
        start: (host: BuiltinHost) => start(settings, host),
      })),
};
