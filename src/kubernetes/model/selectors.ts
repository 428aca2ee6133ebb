/** Label and field selectors, read into the requirements that kube-apiserver gives its authorizers. */
import type { SelectorRequirement } from '../../../gen/kubeauth/plugin/v1/authorizer.js';
import { UserError } from '../../support/errors.js';

const LABEL_TOKEN = /==|!=|[=!(),<>]|[^ \t\r\n=!(),<>]+/g;
const LABEL_VALUE = /^(?:[A-Za-z0-9](?:[\w.-]{0,61}[A-Za-z0-9])?)?$/;
const DNS_SUBDOMAIN = /^[a-z0-9](?:[a-z0-9-]*[a-z0-9])?(?:\.[a-z0-9](?:[a-z0-9-]*[a-z0-9])?)*$/;
const MAX_PREFIX_LENGTH = 253;
const SHOWN_LENGTH = 100;

function malformed(kind: string, term: string, advice: string): UserError {
  return new UserError(`${JSON.stringify(term.slice(0, SHOWN_LENGTH))} is no ${kind} selector; write ${advice}`);
}

export function isDnsSubdomain(text: string): boolean {
  return text.length <= MAX_PREFIX_LENGTH && DNS_SUBDOMAIN.test(text);
}

function isLabelKey(key: string): boolean {
  const [name = '', prefix, more] = key.split('/', 3).reverse();
  return (
    more === undefined && name !== '' && LABEL_VALUE.test(name) && (prefix === undefined || isDnsSubdomain(prefix))
  );
}

/** The tokens of each term. A comma inside parentheses does not end one. */
function splitLabelTerms(text: string): string[][] {
  let term: string[] = [];
  const terms = [term];
  let isInSet = false;
  for (const token of text.match(LABEL_TOKEN) ?? []) {
    if (token === '(' || token === ')') isInSet = token === '(';
    if (token === ',' && !isInSet) terms.push((term = []));
    else term.push(token);
  }
  return terms.length === 1 && term.length === 0 ? [] : terms;
}

function readLabelValues(operator: string | undefined, tokens: readonly string[]): string[] | undefined {
  if (operator !== 'in' && operator !== 'notin') return tokens.length > 1 ? undefined : [tokens[0] ?? ''];
  if (tokens[0] !== '(' || tokens.at(-1) !== ')') return undefined;
  // The space keeps two names in a row from reading as one.
  const list = tokens.slice(1, -1).join(' ');
  // Kubernetes' versions differ on a set that ends in two commas.
  return list.endsWith(', ,') ? undefined : list.split(',').map((value) => value.replace(/^ | $/g, ''));
}

const LABEL_OPERATORS = new Map([
  ['=', 'In'],
  ['==', 'In'],
  ['in', 'In'],
  ['!=', 'NotIn'],
  ['notin', 'NotIn'],
]);

function readLabelTerm(tokens: readonly string[]): SelectorRequirement[] {
  const [first = '', second, ...rest] = tokens;
  if (tokens.length === 1 && isLabelKey(first)) return [{ key: first, operator: 'Exists', values: [] }];
  if (first === '!' && second && rest.length === 0 && isLabelKey(second)) {
    return [{ key: second, operator: 'DoesNotExist', values: [] }];
  }
  const values = readLabelValues(second, rest);
  if (isLabelKey(first) && values?.every((value) => LABEL_VALUE.test(value))) {
    const operator = LABEL_OPERATORS.get(second ?? '');
    if (operator) return [{ key: first, operator, values: [...new Set(values)].sort() }];
    // The apiserver applies a comparison, and does not show it to authorizers.
    if ((second === '<' || second === '>') && /^\d{1,18}$/.test(values[0] ?? '')) return [];
  }
  throw malformed('label', tokens.join(' '), 'a=b, a!=b, a in (b,c), a or !a');
}

/** Throws a UserError for a selector that the apiserver would refuse. */
export function parseLabelSelector(text: string): SelectorRequirement[] {
  return splitLabelTerms(text)
    .flatMap(readLabelTerm)
    .sort((a, b) => Number(a.key > b.key) - Number(a.key < b.key));
}

function readFieldTerm(term: string): SelectorRequirement[] {
  const sign = /!=|==|=/.exec(term);
  const escaped = sign ? term.slice(sign.index + sign[0].length) : '';
  if (!sign || /[\\,=]/.test(escaped.replace(/\\[\\,=]/g, ''))) {
    throw malformed('field', term, 'a=b or a!=b, with a backslash before any "\\", "," or "=" in the value');
  }
  const key = term.slice(0, sign.index);
  const value = escaped.replace(/\\(.)/g, '$1');
  return key === '' && value === '' ? [] : [{ key, operator: sign[0] === '!=' ? 'NotIn' : 'In', values: [value] }];
}

function splitFieldTerms(text: string): string[] {
  const terms: string[] = [];
  let start = 0;
  for (let at = 0; at < text.length; at++) {
    if (text[at] === '\\') at++;
    else if (text[at] === ',') {
      terms.push(text.slice(start, at));
      start = at + 1;
    }
  }
  return [...terms, text.slice(start)].filter(Boolean);
}

/** Throws a UserError for a selector that the apiserver would refuse. The order, by bytes, decides which name a list has. */
export function parseFieldSelector(text: string): SelectorRequirement[] {
  return splitFieldTerms(text)
    .map((term) => ({ term, bytes: Buffer.from(term) }))
    .sort((a, b) => Buffer.compare(a.bytes, b.bytes))
    .flatMap(({ term }) => readFieldTerm(term));
}
