/** From verified claims to a user: Kubernetes' mappings and rules, in its order. */
import type { Jwt } from '../../kubernetes/model/jwt.js';
import { CREDENTIAL_ID } from '../../kubernetes/model/access-objects.js';
import type { Identity } from '../../sdk/answers.js';
import { messageOf } from '../../support/errors.js';
import { Rejection } from '../rejection.js';
import { claimsInput, userInput, type Expression } from './cel.js';
import { quote, type Claims } from './jwt.js';
import type { IssuerSettings, Mapping, Rule } from './settings.js';

/** Its message quotes the operator's rule, which is not for the token's holder. */
export class UnmetRule extends Rejection {
  constructor(
    message: string,
    readonly holderMessage: string,
  ) {
    super(message);
  }
}

function typeOf(value: unknown): string {
  if (value === null) return 'null';
  if (typeof value === 'object') return Array.isArray(value) ? 'a list' : 'an object';
  return typeof value === 'bigint' ? 'a number' : `a ${typeof value}`;
}

/** Go reads null into a string as "". */
function claimText(value: unknown, what: string): string {
  if (value === undefined) throw new Rejection(`${what} is missing`);
  if (value !== null && typeof value !== 'string') throw new Rejection(`${what} is ${typeOf(value)}, not a string`);
  return value ?? '';
}

function evaluate(expression: Expression, input: object, what: string): unknown {
  try {
    return expression.evaluate(input);
  } catch (error) {
    throw new Rejection(`${what} failed: ${messageOf(error)}`);
  }
}

function checkRule({ expression, message }: Rule, input: object, kind: string): void {
  const what = `the ${kind} rule ${quote(expression.source)}`;
  const told = message || `a ${kind} rule of the cluster is not met`;
  let isMet: boolean;
  try {
    isMet = evaluate(expression, input, what) === true;
  } catch (error) {
    throw new UnmetRule(messageOf(error), told);
  }
  if (!isMet) throw new UnmetRule(`${what} is not met${message && `: ${message}`}`, told);
}

class ClaimReader {
  private input: object | undefined;

  constructor(private readonly claims: Claims) {}

  get celInput(): object {
    return (this.input ??= claimsInput(this.claims));
  }

  text(mapping: Mapping, field: string): string {
    if ('claim' in mapping) {
      return mapping.prefix + claimText(this.claims.get(mapping.claim), `the ${field} claim ${quote(mapping.claim)}`);
    }
    const value = evaluate(mapping.expression, this.celInput, `the ${field} expression`);
    if (typeof value !== 'string') throw new Rejection(`the ${field} expression gave ${typeOf(value)}, not a string`);
    return value;
  }

  list(mapping: Mapping, field: string): string[] {
    if ('claim' in mapping) {
      const what = `a value of the ${field} claim ${quote(mapping.claim)}`;
      return [this.claims.get(mapping.claim) ?? []].flat().map((item) => mapping.prefix + claimText(item, what));
    }
    const values = [evaluate(mapping.expression, this.celInput, `the ${field} expression`) ?? []].flat();
    return values.flatMap((item) => {
      if (typeof item !== 'string') throw new Rejection(`the ${field} expression gave ${typeOf(item)}, not a string`);
      return item === '' ? [] : [item];
    });
  }
}

function checkEmailVerified(verified: unknown): void {
  if (verified === undefined || verified === true) return;
  throw new Rejection(
    `the claim email_verified is ${verified === false ? 'false' : `${typeOf(verified)}, not a boolean`}`,
  );
}

/** The username that a token would have, or undefined if its claims give none. */
export function findUsername({ payload }: Jwt, settings: IssuerSettings): string | undefined {
  try {
    return new ClaimReader(new Map(Object.entries(payload))).text(settings.username, 'username');
  } catch {
    return undefined;
  }
}

/** Throws a Rejection that names the mapping or rule that the claims fail. */
export function mapIdentity(claims: Claims, settings: IssuerSettings): Identity {
  const reader = new ClaimReader(claims);
  const username = reader.text(settings.username, 'username');
  if (username === '') throw new Rejection('the username is empty');
  if ('claim' in settings.username && settings.username.claim === 'email') {
    checkEmailVerified(claims.get('email_verified'));
  }
  const groups = settings.groups ? reader.list(settings.groups, 'groups') : [];
  const uid = settings.uid ? reader.text(settings.uid, 'uid') : '';
  const extra: Record<string, string[]> = {};
  const jti = claims.get('jti');
  if (typeof jti === 'string' && jti !== '') extra[CREDENTIAL_ID] = [`JTI=${jti}`];
  for (const mapping of settings.extra) {
    const values = reader.list(mapping, mapping.key);
    if (values.length > 0) extra[mapping.key] = values;
  }

  for (const [claim, required] of settings.requiredClaims) {
    const what = `the required claim ${quote(claim)}`;
    if (claimText(claims.get(claim), what) !== required)
      throw new UnmetRule(`${what} is not ${quote(required)}`, `${what} has the wrong value`);
  }
  for (const rule of settings.claimRules) checkRule(rule, reader.celInput, 'claim');
  const identity = { username, uid, groups, extra };
  for (const rule of settings.userRules) checkRule(rule, userInput(identity), 'user');
  return identity;
}
