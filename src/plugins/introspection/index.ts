import type { IntrospectionResponse } from 'oauth4webapi';
import * as z from 'zod';
import { declareFiles } from '../../files/read.js';
import { nonEmpty, pathIn, strictObject } from '../../files/schema.js';
import { decodeJwt } from '../../kubernetes/model/jwt.js';
import { abstain } from '../../sdk/answers.js';
import type { Builtin, BuiltinHost, Handlers } from '../builtin.js';
import { type Login, toLoginAnswer } from '../login-support/answers.js';
import { BackendGate } from '../login-support/backend-gate.js';
import { backendKeys, backendUrl } from '../login-support/settings.js';
import { Rejection } from '../rejection.js';
import { hasPrefix, TOKEN_PREFIXES } from '../token-forms.js';
import { connectEndpoint, type EndpointSettings } from './endpoint.js';

interface ClaimSettings {
  endpoint: string;
  audiences: readonly string[];
  tokenClientIds: readonly string[];
  issuer?: string | undefined;
  usernameClaim: string;
  groupsClaim?: string | undefined;
}

const CLOCK_SKEW_MS = 60_000;
const ACCESS_TOKEN_TYPE = /^(bearer|access[_ ]?token|access|at\+jwt|jwt)$/i;

const text = z.string().nullish();
const texts = z
  .union([z.string(), z.array(z.string())])
  .nullish()
  .transform((value) => [value ?? []].flat());
const seconds = z.number().nullish();

/** Throws a Rejection for a token that is not an access token for this cluster. */
function toLogin(response: IntrospectionResponse, settings: ClaimSettings): Login {
  const { endpoint, issuer, usernameClaim, groupsClaim } = settings;
  const claim = <T>(name: string, schema: z.ZodType<T>): T => {
    const { data, error } = schema.safeParse(Object.hasOwn(response, name) ? response[name] : undefined);
    if (error) throw new Error(`${endpoint} gave "${name}" a value of the wrong type`);
    return data;
  };
  if (!response.active) throw new Rejection(`${endpoint} says that the token is not active`);
  if (response.cnf) throw new Rejection('the token is bound to a key, and a TokenReview carries no proof of that key');
  // Providers report refresh and ID tokens as active too, and name the kind in different places.
  const types = ['token_type', 'token_use', 'typ'].flatMap((name) => claim(name, text) ?? []);
  const wrongType = types.find((type) => !ACCESS_TOKEN_TYPE.test(type));
  if (wrongType !== undefined)
    throw new Rejection(`the token is of type ${JSON.stringify(wrongType)}, not an access token`);

  const expiresAt = (claim('exp', seconds) ?? Infinity) * 1000;
  if (expiresAt <= Date.now()) throw new Rejection('the token has expired');
  if ((claim('nbf', seconds) ?? 0) * 1000 > Date.now() + CLOCK_SKEW_MS)
    throw new Rejection('the token is not valid yet');
  if (issuer && claim('iss', text) !== issuer) throw new Rejection(`the token's issuer is not ${issuer}`);
  if (!claim('aud', texts).some((audience) => settings.audiences.includes(audience))) {
    if (!settings.tokenClientIds.includes(claim('client_id', text) ?? '')) {
      throw new Rejection('the token is for none of the configured audiences or clients');
    }
    // A client's refresh tokens have the same client_id, and some providers give them no type.
    if (types.length === 0) throw new Rejection('the token has neither our audience nor a token_type');
  }

  const username = claim(usernameClaim, text);
  if (!username) throw new Rejection(`the token has no "${usernameClaim}"`);
  if (usernameClaim === 'email' && (response.email_verified ?? true) !== true) {
    throw new Rejection("the token's email is not verified");
  }
  const heldElsewhere = claim('_claim_names', z.record(z.string(), z.unknown()).nullish()) ?? {};
  if (groupsClaim && !Object.hasOwn(response, groupsClaim) && Object.hasOwn(heldElsewhere, groupsClaim))
    throw new Error(`${endpoint} only points to "${groupsClaim}"; have it list the groups in its answer`);
  const groups = groupsClaim ? claim(groupsClaim, texts).filter(Boolean) : [];
  return { username, uid: claim('sub', text) ?? '', groups, expiresAt };
}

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
  const gate = new BackendGate<Login>();
  return {
    cacheable: true,
    authenticate({ token, routed }) {
      if (token === '' || (!routed && isAnotherSystems(token, settings))) return abstain();
      const login = gate.ask(token, async (signal) => toLogin(await introspect(token, signal), settings));
      return toLoginAnswer(login, settings);
    },
  };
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
        files: declareFiles([settings.clientSecretFile, settings.ca]),
        logins: { recipient: { url: settings.endpoint, prefixes: [] } },
        start: (host: BuiltinHost) => start(settings, host),
      })),
};
