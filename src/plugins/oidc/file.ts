/** Reads an AuthenticationConfiguration under kube-apiserver's load-time rules, with its field paths in errors. */
import { revisionOf } from '../../files/revision.js';
import { refusalOf } from '../../files/yaml-file.js';
import { parseCertificates } from '../../net/tls-files.js';
import { messageOf } from '../../support/errors.js';
import type { Pace } from '../../support/pacer.js';
import { createLoadPacer, type NamedText } from '../../workers/parse.js';
import { loadSettings } from '../../workers/settings-file.js';
import { compile, type Expression } from './cel.js';
import { type AuthenticatorEntry, fileSchema } from './file-schema.js';
import { ALGORITHMS, type IssuerSettings, type Mapping, type OidcSettings, type Rule, urlProblem } from './settings.js';

const EXTRA_KEY = /^([a-z\d](?:[a-z\d-]*[a-z\d])?(?:\.[a-z\d](?:[a-z\d-]*[a-z\d])?)*)\/[a-z\d/\-._~%!$&'()*+,;=:]+$/;
const MAX_DOMAIN_LENGTH = 253;

/** A place in the file, at which problems are collected. */
class Field {
  constructor(
    private readonly report: (path: PropertyKey[], message: string) => void,
    readonly pace: Pace,
    private readonly path: PropertyKey[] = [],
  ) {}

  at(...steps: PropertyKey[]): Field {
    return new Field(this.report, this.pace, [...this.path, ...steps]);
  }

  refuse(message: string | undefined | false): undefined {
    if (message) this.report(this.path, message);
  }

  unique(value: string, seen: Set<string>): void {
    this.refuse(seen.has(value) && `repeats ${JSON.stringify(value)}; remove one`);
    seen.add(value);
  }

  async compile(...[source, ...rest]: Parameters<typeof compile>): Promise<Expression | undefined> {
    if (source === '') return this.refuse('is required; add it');
    await this.pace();
    try {
      return compile(source, ...rest);
    } catch (error) {
      return this.refuse(messageOf(error));
    }
  }
}

type Seen = Record<'urls' | 'discoveryUrls', Set<string>>;

function checkIssuer(issuer: AuthenticatorEntry['issuer'], field: Field, seen: Seen): void {
  const { url, discoveryURL, audiences, audienceMatchPolicy: policy } = issuer;
  field.at('url').refuse(url === '' ? 'is required; add it' : urlProblem(url));
  field.at('url').unique(url, seen.urls);
  if (discoveryURL) {
    const isSame = discoveryURL.replace(/\/+$/, '') === url.replace(/\/+$/, '');
    field.at('discoveryURL').refuse(isSame ? 'must differ from url; remove it' : urlProblem(discoveryURL));
    field.at('discoveryURL').unique(discoveryURL, seen.discoveryUrls);
  }
  field.at('audiences').refuse(audiences.length === 0 && 'is required; list the client ID');
  const seenAudiences = new Set<string>();
  audiences.forEach((audience, index) => {
    field.at('audiences', index).refuse(audience === '' && 'must not be empty');
    field.at('audiences', index).unique(audience, seenAudiences);
  });
  if (policy !== 'MatchAny' && (policy !== '' || audiences.length > 1)) {
    field.at('audienceMatchPolicy').refuse('must be MatchAny, or absent with a single audience');
  }
  if (!['', 'controlplane', 'cluster'].includes(issuer.egressSelectorType)) {
    field.at('egressSelectorType').refuse('must be controlplane or cluster');
  }
  try {
    if (issuer.certificateAuthority) parseCertificates(issuer.certificateAuthority, 'the value');
  } catch (error) {
    field.at('certificateAuthority').refuse(messageOf(error));
  }
}

async function readMapping(
  { claim, expression, prefix }: AuthenticatorEntry['claimMappings']['username'],
  field: Field,
): Promise<Mapping | undefined> {
  if (claim && expression) return field.refuse('has both claim and expression; keep one');
  if (claim) {
    field.at('prefix').refuse(typeof prefix !== 'string' && 'is required with claim; for none, write prefix: ""');
    return { claim, prefix: prefix ?? '' };
  }
  if (!expression) return undefined;
  field.at('prefix').refuse(typeof prefix === 'string' && 'cannot go with expression; put it in the expression');
  const compiled = await field.at('expression').compile(expression, 'claims', 'mapping');
  return compiled && { expression: compiled };
}

function extraKeyProblem(key: string): string | undefined {
  const domain = EXTRA_KEY.exec(key)?.[1];
  if (!domain || domain.length > MAX_DOMAIN_LENGTH)
    return 'must be a domain and a path in lower case, as in example.com/team';
  return /(^|\.)(k8s|kubernetes)\.io$/.test(domain)
    ? 'is in a domain that Kubernetes reserves; use your own'
    : undefined;
}

async function readExtra(
  entries: AuthenticatorEntry['claimMappings']['extra'],
  field: Field,
): Promise<IssuerSettings['extra']> {
  const seen = new Set<string>();
  const extra = [];
  for (const [index, { key, valueExpression }] of entries.entries()) {
    field.at(index, 'key').refuse(extraKeyProblem(key));
    field.at(index, 'key').unique(key, seen);
    const expression = await field.at(index, 'valueExpression').compile(valueExpression, 'claims', 'mapping');
    if (expression) extra.push({ key, expression });
  }
  return extra;
}

async function readRule(
  { expression: source, message }: AuthenticatorEntry['userValidationRules'][number],
  variable: 'claims' | 'user',
  field: Field,
  seen: Set<string>,
): Promise<Rule[]> {
  field.at('expression').unique(source, seen);
  const expression = await field.at('expression').compile(source, variable, 'rule');
  return expression ? [{ expression, message }] : [];
}

async function readClaimRules(
  entries: AuthenticatorEntry['claimValidationRules'],
  rules: Field,
): Promise<Pick<IssuerSettings, 'requiredClaims' | 'claimRules'>> {
  const claims = new Set<string>();
  const expressions = new Set<string>();
  const requiredClaims = new Map<string, string>();
  const claimRules: Rule[] = [];
  for (const [index, rule] of entries.entries()) {
    const field = rules.at(index);
    if (Boolean(rule.claim) === Boolean(rule.expression)) {
      field.refuse('needs either claim or expression');
    } else if (rule.claim) {
      field.at('message').refuse(rule.message !== '' && 'goes only with expression; remove it');
      field.at('claim').unique(rule.claim, claims);
      requiredClaims.set(rule.claim, rule.requiredValue);
    } else {
      field.at('requiredValue').refuse(rule.requiredValue !== '' && 'goes only with claim; remove it');
      claimRules.push(...(await readRule(rule, 'claims', field, expressions)));
    }
  }
  return { requiredClaims, claimRules };
}

async function readUserRules(entries: AuthenticatorEntry['userValidationRules'], field: Field): Promise<Rule[]> {
  const seen = new Set<string>();
  const rules: Rule[] = [];
  for (const [index, rule] of entries.entries()) rules.push(...(await readRule(rule, 'user', field.at(index), seen)));
  return rules;
}

function usesUnverifiedEmail({ username, extra, claimRules }: IssuerSettings): boolean {
  if (!('expression' in username) || !username.expression.selected.has('email')) return false;
  return ![username, ...extra, ...claimRules].some(({ expression }) => expression.selected.has('email_verified'));
}

async function readEntry(entry: AuthenticatorEntry, field: Field, seen: Seen): Promise<IssuerSettings[]> {
  const { issuer, claimMappings } = entry;
  await field.pace();
  checkIssuer(issuer, field.at('issuer'), seen);
  const mappings = field.at('claimMappings');
  if (!claimMappings.username.claim && !claimMappings.username.expression) {
    mappings.at('username').refuse('needs claim or expression');
  }
  const username = await readMapping(claimMappings.username, mappings.at('username'));
  const rest = {
    source: {
      url: issuer.url,
      discoveryUrl: issuer.discoveryURL || undefined,
      ca: issuer.certificateAuthority || undefined,
    },
    audiences: issuer.audiences,
    algorithms: ALGORITHMS,
    groups: await readMapping(claimMappings.groups, mappings.at('groups')),
    uid: await readMapping({ ...claimMappings.uid, prefix: claimMappings.uid.claim ? '' : null }, mappings.at('uid')),
    extra: await readExtra(claimMappings.extra, mappings.at('extra')),
    ...(await readClaimRules(entry.claimValidationRules, field.at('claimValidationRules'))),
    userRules: await readUserRules(entry.userValidationRules, field.at('userValidationRules')),
  };
  if (!username) return [];
  if (usesUnverifiedEmail({ username, ...rest })) {
    mappings
      .at('username', 'expression')
      .refuse('uses claims.email unverified; add the claim rule claims.?email_verified.orValue(true) == true');
  }
  return [{ username, ...rest }];
}

/** It holds up no review: a large file is parsed in a worker, and its expressions are compiled between reviews. */
export async function loadFile(file: NamedText, signal?: AbortSignal): Promise<OidcSettings & { warnings: string[] }> {
  const yaml = await loadSettings(file, signal);
  const { jwt, anonymous } = yaml.parse(fileSchema);
  const problems: string[] = [];
  const warnings: string[] = [];
  const root = new Field(
    (path, message) => problems.push(yaml.describe(path, message)),
    createLoadPacer(file.name, signal),
  );
  if (anonymous) {
    const hasStrayConditions = !anonymous.enabled && anonymous.conditions.length > 0;
    root.at('anonymous', 'conditions').refuse(hasStrayConditions && 'needs enabled: true');
    warnings.push(yaml.describe(['anonymous'], "has no effect here; keep it in kube-apiserver's own configuration"));
  }
  const seen: Seen = { urls: new Set(), discoveryUrls: new Set() };
  const issuers: IssuerSettings[] = [];
  for (const [index, entry] of jwt.entries()) {
    if (entry.issuer.egressSelectorType) {
      const path = ['jwt', index, 'issuer', 'egressSelectorType'];
      warnings.push(yaml.describe(path, 'has no effect here; to reach the issuer through a proxy, set HTTPS_PROXY'));
    }
    issuers.push(...(await readEntry(entry, root.at('jwt', index), seen)));
  }
  if (problems.length > 0) throw refusalOf(problems);
  return { issuers, revision: revisionOf(file.text), warnings };
}
