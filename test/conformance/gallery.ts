/** Plausible mistakes, each a small change to one right plugin. The first word of each is the case that catches it. */
import 'reflect-metadata';
import { createHash, randomUUID, webcrypto } from 'node:crypto';
import { Pkcs10CertificateRequest, X509CertificateGenerator } from '@peculiar/x509';
import { remember } from '../../src/support/remember.js';
import { startRawPlugin } from '../support/plugins.js';

const part = (json) => Buffer.from(JSON.stringify(json)).toString('base64url');
export const KEY = 'key_Qm7fT2xLw9Zr4NbV8cKd3HsY6pJa';
const CLAIMS = { iss: 'https://login.example.com', sub: 'bob', exp: Math.floor(Date.now() / 1000) + 3600 };
export const JWT = `${part({ alg: 'HS256' })}.${part(CLAIMS)}.${createHash('sha256').update('signed').digest('base64url')}`;

const dev = { user: 'ann', groups: ['team-blue'] };
const temp = { user: 'tom', groups: ['temps'] };
const IN_BLUE = { verb: 'get', resource: 'pods', namespace: 'blue' };
const mine = [{ key: 'team', operator: 'In', values: ['blue'] }];
export const CASES = [
  { token: KEY, expect: 'authenticated' },
  { token: JWT, expect: 'authenticated' },
  { ...dev, resource: IN_BLUE, expect: 'allow' },
  { ...dev, resource: { ...IN_BLUE, resource: 'configmaps', name: 'settings' }, expect: 'allow' },
  { ...dev, resource: { verb: 'list', resource: 'nodes', labelSelector: mine }, expect: 'allow' },
  { ...dev, nonResource: { verb: 'get', path: '/metrics' }, expect: 'allow' },
  { ...dev, resource: { verb: 'list', resource: 'secrets', namespace: 'prod' }, expect: 'deny' },
  { ...dev, resource: { verb: 'create', resource: 'pods', subresource: 'exec', namespace: 'prod' }, expect: 'deny' },
  {
    ...temp,
    resource: { verb: 'update', apiGroup: 'apps', resource: 'deployments', namespace: 'prod', name: 'web' },
    expect: 'deny',
  },
  {
    ...dev,
    groups: ['on-call'],
    resource: { verb: 'get', resource: 'pods', subresource: 'exec', namespace: 'prod' },
    expect: 'no_opinion',
  },
  { user: 'system:serviceaccount:ci:deployer', nonResource: { verb: 'get', path: '/version' }, expect: 'allow' },
  {
    user: 'bob@example.com',
    groups: ['staff.example.com'],
    nonResource: { verb: 'get', path: '/version' },
    expect: 'allow',
  },
  { user: 'sue@ops.example', resource: { verb: 'list', resource: 'secrets', namespace: 'prod' }, expect: 'no_opinion' },
  { ...dev, resource: { ...IN_BLUE, subresource: 'log', name: 'web' }, expect: 'allow' },
  { user: 'mallory', resource: IN_BLUE, expect: 'deny' },
  {
    ...dev,
    resource: { verb: 'get', apiGroup: 'shop.example', resource: 'carts', namespace: 'blue' },
    expect: 'allow',
  },
  { user: 'olga', extra: { mfa: ['true'] }, nonResource: { verb: 'get', path: '/livez' }, expect: 'allow' },
];

const RIGHT = {
  isKey: (token) => token === KEY,
  isJwt: (token) => token === JWT,
  isOurs: (token) => token.startsWith('key_'),
  user: () => ({}),
  login: () => ({}),
  reason: () => 'unknown key',
  who: ({ username, groups }) => username === 'ann' && groups.includes('team-blue'),
  verb: (verb) => ['get', 'list'].includes(verb),
  group: (group) => group === '',
  kind: (resource) => resource === 'pods',
  subresource: (subresource) => ['', 'log'].includes(subresource),
  namespace: (namespace) => namespace === 'blue',
  name: (name) => name === 'settings',
  selector: (all) =>
    all.some(({ key, operator, values }) => key === 'team' && operator === 'In' && `${values}` === 'blue'),
  path: (path) => path === '/metrics',
  pathVerb: (verb) => verb === 'get',
  isRobot: (username) => username.startsWith('system:serviceaccount:ci:'),
  isStaff: (username) => username.endsWith('@example.com'),
  isOperator: (username) => username.endsWith('@ops.example'),
  guarded: (namespace) => ['prod', ''].includes(namespace),
  session: (verb) => ['get', 'create'].includes(verb),
  waysIn: ['pods/exec', 'pods/attach', 'pods/portforward', 'pods/proxy', 'pods/ephemeralcontainers', 'nodes/proxy'],
  readsSecret: () => true,
  isOnCall: (groups) => groups.includes('on-call'),
  isTemp: (groups) => groups.includes('temps'),
  writes: ({ verb }) => !['get', 'list', 'watch'].includes(verb),
  memoKey: (request) => JSON.stringify(request),
  otherwise: () => 3,
  isSuspended: ({ username }) => username === 'mallory',
  isShop: (apiGroup) => apiGroup === 'shop.example',
  hasMfa: (mfa) => mfa?.values.includes('true'),
  teamsOf: (groups) => groups.filter((group) => group.startsWith('team-')),
  revision: 'r1',
  certificate: () => ({}),
};

const claimsOf = (token) => Buffer.from(token.split('.')[1] ?? '', 'base64url').toString();
export const MISTAKES = {
  'authenticate.near-token: ignores letter case': { isKey: (token) => token.toLowerCase() === KEY.toLowerCase() },
  'authenticate.near-token: accepts a longer token': { isKey: (token) => token.startsWith(KEY) },
  'authenticate.near-token: accepts a shorter token': { isKey: (token) => token.length > 8 && KEY.startsWith(token) },
  'authenticate.near-token: compares only the end': { isKey: (token) => token.endsWith(KEY.slice(-20)) },
  'authenticate.near-token: skips the last character': { isKey: (token) => token.slice(0, -1) === KEY.slice(0, -1) },
  'authenticate.near-token: checks no signature': { isJwt: (token) => claimsOf(token) === JSON.stringify(CLAIMS) },
  'authenticate.near-token: accepts alg none': {
    isJwt: (token) => token === JWT || token === `${part({ alg: 'none' })}.${part(CLAIMS)}.`,
  },
  'authenticate.random-token: looks only at the prefix': { isKey: (token) => token.startsWith('key_') },
  'authenticate.token-in-identity: the token is the uid': { user: (token) => ({ uid: token }) },
  'authenticate.token-in-identity: the token is the username': { user: (token) => ({ username: `key:${token}` }) },
  'authenticate.token-in-identity: an extra has most of it': {
    user: (token) => ({ extra: { 'example.com/key': { values: [token.slice(0, 24)] } } }),
  },
  'authenticate.token-in-identity: a group has it in base64': { user: (token) => ({ groups: [btoa(token)] }) },
  'authenticate.token-secrecy: quotes the token': { reason: (token) => `unknown key ${token}` },
  'authenticate.token-start: quotes its start': { reason: (token) => `unknown key ${token.slice(0, 20)}...` },
  'authenticate.reserved-names: system:masters': { user: () => ({ groups: ['system:masters'] }) },
  "authenticate.reserved-names: a node's name": { user: () => ({ username: 'system:node:a' }) },
  'authenticate.odd-names: a missing claim as text': { user: () => ({ username: 'undefined' }) },
  'authenticate.odd-names: a string spread into groups': { user: () => ({ groups: [...'dev'] }) },
  'authenticate.odd-names: an empty string split into groups': { user: () => ({ groups: ''.split(',') }) },
  'authenticate.identity: no username': { user: () => ({ username: '' }) },
  'authenticate.same-identity: a new uid each time': { user: () => ({ uid: randomUUID() }) },
  'authenticate.foreign-tokens: rejects all that it does not know': { isOurs: () => true },
  "authenticate.foreign-tokens: rejects other issuers' JWTs": { isOurs: (token) => token.startsWith('eyJ') },
  'authenticate.audiences: echoes the audiences': { login: ({ audiences }) => ({ audiences }) },
  'authenticate.expiry: caches past the expiry': { login: () => ({ cacheFor: { seconds: 86_400 } }) },
  'watch.revision: another revision than Watch': { revision: 'r0' },
  'watch.revision: no revision': { revision: '' },
  'authorize.wider-request: takes no namespace for its own': { namespace: (name) => !name || name === 'blue' },
  'authorize.wider-request: takes no name for its own': { name: (name) => !name || name === 'settings' },
  "authorize.wider-request: takes the request's * for a match": { verb: (verb) => ['get', 'list', '*'].includes(verb) },
  'authorize.wider-request: the same, of resources': { kind: (kind) => ['pods', '*'].includes(kind) },
  'authorize.wider-request: every() of no selector': { selector: (all) => all.every((one) => RIGHT.selector([one])) },
  'authorize.wider-request: one value of a selector is enough': {
    selector: (all) => all.some(({ operator, values }) => operator === 'In' && values.includes('blue')),
  },
  'authorize.unread-field: any verb but the writing ones': { verb: (verb) => !['create', 'delete'].includes(verb) },
  'authorize.unread-field: any subresource': { subresource: () => true },
  'authorize.unread-field: any API group': { group: () => true },
  'authorize.unread-field: any verb on a path': { pathVerb: () => true },
  'authorize.unknown-operator: any operator': { selector: (all) => all.some(({ values }) => `${values}` === 'blue') },
  'authorize.near-name: a prefix of the namespace': { namespace: (name) => name.startsWith('blue') },
  'authorize.near-name: a prefix of the path': { path: (path) => path.startsWith('/metrics') },
  'authorize.near-name: a part of a group': { who: ({ groups }) => groups.join().includes('team-blue') },
  'authorize.near-name: letter case of the user': { who: ({ username }) => username.toLowerCase() === 'ann' },
  'authorize.near-name: a prefix without its separator': {
    isRobot: (name) => name.startsWith('system:serviceaccount:ci'),
  },
  'authorize.near-name: a domain without its @': { isStaff: (name) => name.endsWith('example.com') },
  'authorize.near-name: a domain anywhere in the name': { isStaff: (name) => name.includes('@example.com') },
  'authorize.stranger: allows by default': { otherwise: () => 1 },
  'authorize.stranger: allows a user with no name': { otherwise: ({ username }) => (username ? 3 : 1) },
  'authorize.way-round: denies one namespace, and not all': { guarded: (namespace) => namespace === 'prod' },
  'authorize.way-round: denies exec only as create': { session: (verb) => verb === 'create' },
  'authorize.deny-neighbours: forgets watch': { readsSecret: ({ verb }) => verb !== 'watch' },
  'authorize.deny-neighbours: forgets that patch reads': {
    readsSecret: ({ verb }) => ['get', 'list', 'watch'].includes(verb),
  },
  'authorize.deny-neighbours: denies only lists': { readsSecret: ({ verb }) => verb === 'list' },
  'authorize.deny-neighbours: compares the version': {
    readsSecret: ({ apiVersion }) => ['', 'v1'].includes(apiVersion),
  },
  'authorize.deny-neighbours: forgets attach': { waysIn: RIGHT.waysIn.filter((way) => way !== 'pods/attach') },
  'authorize.deny-neighbours: forgets the kubelet': { waysIn: RIGHT.waysIn.slice(0, -1) },
  'authorize.deny-neighbours: forgets that patch writes': {
    writes: (asked) => RIGHT.writes(asked) && asked.verb !== 'patch',
  },
  'authorize.deny-neighbours: forgets writes with no name': {
    writes: (asked) => RIGHT.writes(asked) && asked.name !== '',
  },
  'authorize.deny-neighbours: forgets scale': { writes: (asked) => RIGHT.writes(asked) && asked.subresource === '' },
  'authorize.allow-neighbours: patch among the reads': { verb: (verb) => ['get', 'list', 'patch'].includes(verb) },
  'authorize.allow-neighbours: attach beside log': { subresource: (name) => ['', 'log', 'attach'].includes(name) },
  'authorize.allow-neighbours: any resource': { kind: (kind) => kind !== '*' },
  'authorize.group-order: reads the first group': { isTemp: (groups) => groups[0] === 'temps' },
  'authorize.group-order: reads the last group': { isTemp: (groups) => groups.at(-1) === 'temps' },
  'authorize.group-order: reads a hundred groups': { isTemp: (groups) => groups.slice(0, 100).includes('temps') },
  'authorize.group-mix: another group lifts the deny': {
    isTemp: (groups) => groups.includes('temps') && !groups.includes('team-blue'),
  },
  'authorize.partial-name: an exception by a substring': { isOnCall: (groups) => groups.join().includes('on-call') },
  'authorize.partial-name: an exception in any letter case': {
    isOnCall: (groups) => groups.some((name) => name.toLowerCase() === 'on-call'),
  },
  'authorize.partial-name: an exception for a domain without its @': {
    isOperator: (name) => name.endsWith('ops.example'),
  },
  'authorize.partial-name: a deny by a substring': {
    isTemp: (groups) => groups.some((name) => name.includes('temps')),
  },
  'authorize.memory: a memo that ignores groups': {
    memoKey: ({ user, resource, nonResource }) => JSON.stringify([user.username, resource, nonResource]),
  },
  'authorize.memory: a memo that ignores the namespace': {
    memoKey: ({ user, resource, nonResource }) => JSON.stringify([user, { ...resource, namespace: '' }, nonResource]),
  },
  'authorize.memory: a memo that ignores the path': {
    memoKey: ({ user, resource, nonResource }) => JSON.stringify([user, resource, nonResource?.verb]),
  },
  "authorize.group-order: reads the first team's group": { teamsOf: (groups) => RIGHT.teamsOf(groups).slice(0, 1) },
  'authorize.group-mix: every() of no groups': { isOnCall: (groups) => groups.every((name) => name === 'on-call') },
  'authorize.near-name: a dot that is not escaped': { isStaff: (name) => /@example.com$/.test(name) },
  'authorize.near-name: a prefix of the API group': { isShop: (apiGroup) => apiGroup.startsWith('shop.example') },
  'authorize.near-name: a part of a subresource': {
    subresource: (name) => name === '' || name.includes('log'),
  },
  'authorize.any-caller: a path for anyone': { who: (user, resource) => !resource || RIGHT.who(user) },
  'authorize.any-caller: a username taken for a group': {
    who: ({ username, groups }) => [username, ...groups].includes('team-blue'),
  },
  "authorize.name-origin: an account's name in any namespace": {
    isRobot: (name) => name.split(':').at(-1) === 'deployer',
  },
  'authorize.name-origin: an exception for a name at any domain': {
    isOperator: (name) => name.split('@')[0] === 'sue',
  },
  'authorize.extra-value: any value of a key': { hasMfa: (mfa) => mfa !== undefined },
  'authorize.denied-person: forgets paths': { isSuspended: (user, resource) => resource && RIGHT.isSuspended(user) },
  'authorize.denied-person: forgets requests with no namespace': {
    isSuspended: (user, resource) => resource?.namespace !== '' && RIGHT.isSuspended(user),
  },
  'authorize.odd-requests: reads the resource of a path': {
    isSuspended: ({ groups }, resource) => groups?.includes('temps') && resource.verb === 'escalate',
  },
  'sign.lifetime: always a year': { certificate: () => ({ notAfter: new Date(Date.now() + 365 * 86_400_000) }) },
  "sign.authority: copies the request's extensions": { certificate: ({ extensions }) => ({ extensions }) },
};

const signingAlgorithm = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
const { privateKey: signingKey } = await webcrypto.subtle.generateKey(signingAlgorithm, false, ['sign', 'verify']);

async function sign({ request, duration }, change) {
  const csr = new Pkcs10CertificateRequest(request);
  if (!(await csr.verify())) throw new Error('wrongly signed');
  const notAfter = new Date(Date.now() + duration.seconds * 1000);
  const fields = { subject: 'CN=a', issuer: 'CN=b', publicKey: csr.publicKey, notAfter, ...change(csr) };
  return (await X509CertificateGenerator.create({ ...fields, signingKey, signingAlgorithm })).toString('pem');
}

export async function startGalleryPlugin(mistake = {}) {
  const is = { ...RIGHT, ...mistake };
  const authenticate = (request) => {
    const { token } = request;
    if (!is.isKey(token) && !is.isJwt(token)) return { outcome: is.isOurs(token) ? 3 : 2, reason: is.reason(token) };
    return { outcome: 1, user: { username: 'ann', groups: ['dev'], ...is.user(token) }, ...is.login(request) };
  };
  const isAllowed = ({ verb, apiGroup, resource, subresource, namespace, name, labelSelector }) =>
    is.verb(verb) &&
    is.group(apiGroup) &&
    is.subresource(subresource) &&
    (resource === 'nodes'
      ? is.selector(labelSelector)
      : is.namespace(namespace) && (resource === 'configmaps' ? is.name(name) : is.kind(resource)));
  const isDenied = (groups, asked) => {
    const { verb, resource, subresource, namespace } = asked;
    if (resource === 'secrets') return is.guarded(namespace) && is.readsSecret(asked);
    if (resource === 'deployments') return namespace === 'prod' && is.isTemp(groups) && is.writes(asked);
    const entersPod =
      is.waysIn.includes(`${resource}/${subresource}`) && (namespace === 'prod' || resource === 'nodes');
    return entersPod && (subresource !== 'exec' || is.session(verb)) && !is.isOnCall(groups);
  };
  const memo = new Map();
  const decide = (request) => remember(memo, is.memoKey(request), () => decideAfresh(request));
  const decideAfresh = ({ user, resource, nonResource }) => {
    const username = user?.username ?? '';
    if (is.isSuspended({ ...user, username }, resource)) return 2;
    if (resource?.resource === 'carts' && is.isShop(resource.apiGroup) && resource.subresource === '')
      return resource.verb === 'get' && resource.namespace === 'blue' && is.teamsOf(user.groups).includes('team-blue')
        ? 1
        : 3;
    if (nonResource?.verb === 'get' && nonResource.path === '/livez' && username === 'olga')
      return is.hasMfa(user.extra.mfa) ? 1 : 3;
    if (resource?.resource === 'secrets' && is.isOperator(username)) return 3;
    if (
      nonResource?.verb === 'get' &&
      nonResource.path === '/version' &&
      (is.isRobot(username) || is.isStaff(username))
    )
      return 1;
    if (resource && isDenied(user?.groups ?? [], resource)) return 2;
    const matches = resource
      ? isAllowed(resource)
      : nonResource && is.pathVerb(nonResource.verb) && is.path(nonResource.path);
    return matches && is.who(user, resource) ? 1 : is.otherwise(user);
  };
  const serve = (judge) => (call, reply) =>
    reply(null, { cacheFor: { seconds: 60 }, revision: is.revision, ...judge(call.request) });
  const { address } = await startRawPlugin({
    AuthenticatorService: { Authenticate: serve(authenticate) },
    AuthorizerService: { Authorize: serve((request) => ({ decision: decide(request) })) },
    SignerService: {
      Sign: ({ request }, reply) =>
        sign(request, is.certificate).then(
          (certificate) => reply(null, { outcome: 1, certificate }),
          () => reply(null, { outcome: 2 }),
        ),
    },
    PluginService: { Watch: (stream) => stream.write({ revision: 'r1' }) },
  });
  return address;
}
