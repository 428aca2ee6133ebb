/** Finds the claims that give a user groups, and that a token can leave out and still log in. It runs the issuer's own expressions on samples. */
import { claimsInput, type Expression, userInput } from './cel.js';
import type { IssuerSettings, Mapping } from './settings.js';

const STRING_LITERAL = /(["'])(.*?)\1/g;
const INDEXED_CLAIM = /\bclaims\s*\[\??\s*(["'])(.*?)\1\s*\]/g;
const CEL_NAME = /^[a-z_]\w*$/i;
const MAX_LITERALS = 32;

function listClaims({ selected, source }: Expression): string[] {
  return [...new Set([...selected, ...[...source.matchAll(INDEXED_CLAIM)].map(([, , claim = '']) => claim)])];
}

/** Values that the expression may be looking for in a claim. Undefined leaves the claim out. */
function listSamples({ source }: Expression): unknown[] {
  const literals = [...source.matchAll(STRING_LITERAL)].slice(0, MAX_LITERALS).map(([, , text]) => text);
  return [undefined, true, false, 'text', ['text'], ...literals.flatMap((text) => [text, [text]])];
}

/** What the expression gives for tokens that lack the claim. A token on which it fails logs nobody in, and adds nothing. */
function evaluateWithout(claim: string, expression: Expression): unknown[] {
  const others = listClaims(expression).filter((other) => other !== claim);
  return listSamples(expression).flatMap((sample) => {
    const claims = new Map(sample === undefined ? [] : others.map((other) => [other, sample]));
    try {
      return [expression.evaluate(claimsInput(claims))];
    } catch {
      return [];
    }
  });
}

function refusesNoGroups(expression: Expression): boolean {
  if (!expression.selected.has('groups')) return false;
  try {
    return expression.evaluate(userInput({ username: 'user', groups: [] })) !== true;
  } catch {
    return true;
  }
}

function isRequired(claim: string, { requiredClaims, claimRules, userRules, username }: IssuerSettings): boolean {
  if (requiredClaims.has(claim) || ('claim' in username && username.claim === claim)) return true;
  const demandsClaim = (expression: Expression): boolean =>
    listClaims(expression).includes(claim) && !evaluateWithout(claim, expression).includes(true);
  return (
    claimRules.some(({ expression }) => demandsClaim(expression)) ||
    userRules.some(({ expression }) => refusesNoGroups(expression))
  );
}

export function listOptionalClaims(groups: Mapping, issuer: IssuerSettings): string[] {
  const tolerated =
    'claim' in groups
      ? [groups.claim]
      : listClaims(groups.expression).filter((claim) => evaluateWithout(claim, groups.expression).length > 0);
  return tolerated.filter((claim) => !isRequired(claim, issuer));
}

/** An item of `claimValidationRules` that refuses a token without the claim. */
export function writeRuleRequiring(claim: string): string {
  const expression = CEL_NAME.test(claim) ? `has(claims.${claim})` : `claims[?${JSON.stringify(claim)}].hasValue()`;
  return `{ expression: '${expression.replaceAll("'", "''")}', message: 'the token has no groups; ask for their scope' }`;
}
