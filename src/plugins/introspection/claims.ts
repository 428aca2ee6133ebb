import type { IntrospectionResponse } from 'oauth4webapi';
import * as z from 'zod';
import type { Login } from '../login-support/answers.js';
import { Rejection } from '../rejection.js';

export interface ClaimSettings {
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
export function toLogin(response: IntrospectionResponse, settings: ClaimSettings): Login {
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
