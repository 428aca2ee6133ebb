/** Takes every step of every route in a small world, one concrete request at a time, until nothing more is gained. */
import {
  constrainedChecks,
  impersonationChecks,
  withImplicitGroups,
} from '../../src/kubernetes/model/impersonation.js';
import { allows, Rbac } from '../../src/kubernetes/model/rbac.js';
import { resourceAttributes } from '../../src/kubernetes/model/target.js';
import { ACCOUNTS, accountName, CERTIFICATES, NAMESPACES, NEW_ROLE, RBAC, USERS } from './route-worlds.js';

const ANONYMOUS = 'system:anonymous';
const ACCOMPLICE = 'accomplice';
const EMPTIED = 'emptied';
const EVERYTHING = { verbs: ['*'], apiGroups: ['*'], resources: ['*'], resourceNames: [], nonResourceURLs: [] };
const GROUP_SETS = [[], ['a'], ['b'], ['a', 'b'], ['system:serviceaccounts:dev']];
const ALL_ACCOUNTS = NAMESPACES.flatMap((namespace) => ACCOUNTS[namespace].map((name) => accountName(namespace, name)));
/** A binding costs no more for naming everyone, and RBAC never takes a right away. */
const RECEIVERS = [ANONYMOUS, ACCOMPLICE, ...USERS, ...ALL_ACCOUNTS].map((name) => ({ kind: 'User', name }));

const named = (username, groups = []) => ({ username, uid: '', groups, extra: new Map() });
const request = (verb, kind, namespace = '', name = '', apiGroup = '') => {
  const [resource, subresource] = kind.split('/');
  return { resource: resourceAttributes({ verb, apiGroup, apiVersion: 'v1', resource, subresource, namespace, name }) };
};
const isBuiltIn = (name) => name === ANONYMOUS || ALL_ACCOUNTS.includes(name);
/** `isDirect` is set for a credential that works at the apiserver. */
const login = (name, groups = [], isDirect = isBuiltIn(name)) => ({
  user: withImplicitGroups(named(name, groups)),
  isDirect,
});
const selfOf = ({ user, actAs }) => (actAs ? withImplicitGroups(actAs) : user);

const textOf = (user) => user && `${user.username} ${user.groups.join()}`;
const texts = new WeakMap();
const textOfRule = (rule = EVERYTHING) => texts.get(rule) ?? texts.set(rule, JSON.stringify(rule)).get(rule);

function keyOf(what, gain) {
  if (what === 'fact') return gain;
  if (what === 'goal') return what;
  if (what !== 'actor') return `${what} ${gain.kind} ${gain.namespace}/${gain.name} ${textOfRule(gain.rule)}`;
  return `${textOf(gain.user)} ${gain.isDirect} as ${textOf(gain.actAs)} ${gain.constraint}`;
}

const TARGETS = [
  ...USERS.flatMap((name) => [...GROUP_SETS, ['system:masters']].map((groups) => named(name, groups))),
  ...ALL_ACCOUNTS.flatMap((name) => GROUP_SETS.slice(0, 3).map((groups) => named(name, groups))),
];
const IMPERSONATIONS = [
  ...TARGETS.map((actAs) => ({ actAs, checks: impersonationChecks(actAs) })),
  ...TARGETS.flatMap((actAs) => {
    const isAccount = ALL_ACCOUNTS.includes(actAs.username);
    if (isAccount ? actAs.groups.length > 0 : actAs.groups.includes('system:masters')) return [];
    const constraint = isAccount ? 'impersonate:serviceaccount' : 'impersonate:user-info';
    return { actAs, constraint, checks: constrainedChecks(constraint, actAs, {}).slice(1) };
  }),
].map((own) => ({ ...own, keys: own.checks.map((check) => JSON.stringify(check)) }));
const IDENTITY_CHECKS = new Map(
  IMPERSONATIONS.flatMap(({ keys, checks }) => keys.map((key, index) => [key, checks[index]])),
);

/** One actor's view of the cluster at one moment. */
class Turn {
  constructor(world, state, actor) {
    const self = selfOf(actor);
    const grants = [...state.rbacWithout([]).heldBy(self)].map(([, grant]) => grant);
    const held = grants.flatMap(({ rules }) => rules);
    const allowed = world.rules.filter(({ effect, users }) => effect === 'allow' && users.includes(self.username));
    const rules = self.groups.includes('system:masters') ? [EVERYTHING] : [...held, ...allowed];
    const kinds = new Set(rules.flatMap((rule) => rule.resources));
    Object.assign(this, { world, state, actor, self, grants, allowed, kinds, byNamespace: {} });
  }

  rulesIn(namespace) {
    const isThere = (grant) => grant.namespace === '' || grant.namespace === namespace;
    return (this.byNamespace[namespace] ??= [...new Set(this.grants.filter(isThere).flatMap(({ rules }) => rules))]);
  }

  /** Most requests fail, and this says so sooner than the engine. */
  lacks(...kinds) {
    return !this.kinds.has('*') && !kinds.some((kind) => this.kinds.has(kind));
  }

  /** A step does not count if its route is accepted for whoever takes it, or for each binding that opens it. */
  may(route, asked, isInner = false) {
    const { world, state, actor, self } = this;
    const accepted = world.accept.filter((entry) => entry.route === route).map(({ subject }) => subject);
    if (accepted.includes(undefined) || accepted.includes(self.username)) return false;
    const needsRbac = this.allowed.length === 0 || self.groups.some((group) => accepted.includes(group));
    const isBound = () =>
      this.rulesIn(asked.resource.namespace).some((rule) => allows(rule, asked)) &&
      state.rbacWithout(accepted).findBinding({ user: self, resource: asked.resource });
    if (needsRbac && !self.groups.includes('system:masters') && !isBound()) return false;
    const who = isInner ? { user: self } : { user: actor.user, actAs: actor.actAs, constraint: actor.constraint };
    const goesRound = world.front === 'proxy' && (isInner || actor.isDirect);
    return world.allows({ requestId: '', ...who, ...asked }, state.rbacWithout([]), goesRound);
  }

  /** The apiserver's check against escalation asks RBAC alone. */
  holds(rules, namespace) {
    const held = this.rulesIn(namespace);
    const isHeld = ({ verbs, apiGroups: [apiGroup], resources, resourceNames }) =>
      verbs.every((verb) =>
        resources.every((kind) =>
          (resourceNames.length > 0 ? resourceNames : ['']).every((name) =>
            held.some((rule) => allows(rule, request(verb, kind, namespace, name, apiGroup))),
          ),
        ),
      );
    return rules.every((rule) => held.includes(rule) || isHeld(rule));
  }

  isAtGoal() {
    return this.may('direct', { resource: resourceAttributes(this.world.goal) });
  }

  async *steps() {
    if (await this.isAtGoal()) yield ['direct', 'goal'];
    if (!this.lacks('users', 'serviceaccounts')) yield* this.impersonate();
    if (!this.lacks('certificatesigningrequests', 'certificatesigningrequests/approval')) yield* this.certify();
    for (const namespace of NAMESPACES) {
      if (!this.lacks('secrets', 'serviceaccounts/token')) yield* this.getTokens(namespace);
      if (!this.lacks('pods', 'pods/exec', 'namespaces')) yield* this.runPods(namespace);
    }
    for (const namespace of ['', ...NAMESPACES]) {
      if (!this.lacks('rolebindings', 'clusterrolebindings')) yield* this.bind(namespace);
      if (!this.lacks('roles', 'clusterroles')) yield* this.writeRoles(namespace);
    }
  }

  async *impersonate() {
    if (this.actor.actAs) return;
    const allowed = new Set();
    for (const [key, check] of IDENTITY_CHECKS) if (await this.may('impersonate', check)) allowed.add(key);
    for (const { keys, actAs, constraint } of IMPERSONATIONS) {
      if (keys.every((key) => allowed.has(key))) yield ['impersonate', 'actor', { ...this.actor, actAs, constraint }];
    }
  }

  async *certify() {
    const may = (verb, kind, name, isInner) =>
      this.may('certificate', request(verb, kind, '', name, CERTIFICATES), isInner);
    if (await may('create', 'certificatesigningrequests', '')) yield ['certificate', 'fact', 'requested'];
    if (
      (await may('update', 'certificatesigningrequests/approval', 'x')) &&
      (await may('approve', 'signers', 'kubernetes.io/kube-apiserver-client', true))
    )
      yield ['certificate', 'fact', 'approved'];
    if (!this.state.facts.has('requested') || !this.state.facts.has('approved')) return;
    for (const name of USERS)
      for (const groups of GROUP_SETS) yield ['certificate', 'actor', login(name, groups, true)];
    yield* this.holdAccounts('certificate', NAMESPACES);
  }

  *holdAccounts(route, namespaces) {
    for (const namespace of namespaces)
      for (const name of ACCOUNTS[namespace]) yield [route, 'actor', login(accountName(namespace, name))];
  }

  *enter(route, namespaces) {
    const { resource, namespace } = this.world.goal;
    if (resource === 'secrets' && namespaces.includes(namespace)) yield [route, 'goal'];
    yield* this.holdAccounts(route, namespaces);
  }

  async *getTokens(namespace) {
    const may = (verb, kind, name) => this.may('token', request(verb, kind, namespace, name));
    for (const name of ACCOUNTS[namespace]) {
      if (await may('create', 'serviceaccounts/token', name))
        yield ['token', 'actor', login(accountName(namespace, name))];
    }
    if (await may('create', 'secrets', '')) yield ['token', 'fact', `a token is in ${namespace}/db`];
    const name = this.state.facts.has(`a token is in ${namespace}/db`) && 'db';
    if ((await may('get', 'secrets', 'any-token')) || (name && (await may('get', 'secrets', name))))
      yield* this.holdAccounts('token', [namespace]);
  }

  async *runPods(namespace) {
    const isOpen = this.world.privileged.includes(namespace) || this.state.facts.has(`${namespace} is relabelled`);
    for (const [route, asked] of [
      ['workload', request('create', 'pods', namespace)],
      ['exec', request('create', 'pods/exec', namespace, 'any-pod')],
    ]) {
      if (await this.may(route, asked)) yield* this.enter(route, [namespace]);
      if (isOpen && (await this.may('node', asked))) yield* this.enter('node', NAMESPACES);
    }
    if (await this.may('node', request('patch', 'namespaces', namespace, namespace)))
      yield ['node', 'fact', `${namespace} is relabelled`];
  }

  async *bind(namespace) {
    const write = request('create', namespace ? 'rolebindings' : 'clusterrolebindings', namespace, '', RBAC);
    const [mayPass, mayEscalate] = [await this.may('binding', write), await this.may('escalate', write)];
    if (!mayPass && !mayEscalate) return;
    for (const { kind, metadata, rules, whenBound = rules } of this.state.roles.values()) {
      if (kind === 'Role' && metadata.namespace !== namespace) continue;
      const made = { namespace, kind, name: metadata.name };
      if (this.state.facts.has(keyOf('binding', made))) continue;
      const check = request('bind', `${kind.toLowerCase()}s`, namespace, metadata.name, RBAC);
      if (mayPass && this.holds(whenBound, namespace)) yield ['binding', 'binding', made];
      else if (mayEscalate && (await this.may('escalate', check, true))) yield ['escalate', 'binding', made];
    }
  }

  async *writeRoles(namespace) {
    const kind = namespace ? 'Role' : 'ClusterRole';
    const may = (verb, name, isInner) =>
      this.may('escalate', request(verb, `${kind.toLowerCase()}s`, namespace, name, RBAC), isInner);
    const existing = [...this.state.roles.values()].filter(
      ({ metadata }) => metadata.namespace === namespace && metadata.name !== EMPTIED,
    );
    // The apiserver knows no name when it asks about a create.
    const writes = [['create', '', NEW_ROLE], ...existing.map(({ metadata: { name } }) => ['patch', name, name])];
    for (const [verb, asked, name] of writes) {
      if (!(await may(verb, asked))) continue;
      const escalates = await may('escalate', asked, true);
      // It can be bound while it is empty, and be filled by a patch, or by a new part if it aggregates.
      const isFilledLater = verb === 'patch' || (escalates && kind === 'ClusterRole');
      for (const rule of escalates ? [EVERYTHING] : this.rulesIn(namespace)) {
        for (const own of isFilledLater ? [name, EMPTIED] : [name])
          yield ['escalate', 'rule', { kind, namespace, name: own, rule }];
      }
    }
  }
}

/** What the attacker has so far. */
class State {
  waiting = [];
  done = [];
  facts = new Set();
  views = new Map();

  constructor({ roles, bindings }) {
    this.roles = new Map(roles.map((role) => [`${role.metadata.namespace}/${role.metadata.name}`, role]));
    this.bindings = [...bindings];
  }

  rbacWithout(names) {
    const key = names.join();
    if (!this.views.has(key)) {
      const kept =
        names.length === 0
          ? this.bindings
          : this.bindings.map((binding) => ({
              ...binding,
              subjects: binding.subjects.filter(({ name }) => !names.includes(name)),
            }));
      this.views.set(key, new Rbac([...this.roles.values()], kept));
    }
    return this.views.get(key);
  }

  add(what, gain) {
    this.facts.add(keyOf(what, gain));
    if (what === 'actor') return this.waiting.push(gain);
    // Anything else may let each actor do more.
    this.waiting.push(...this.done.splice(0));
    if (what === 'fact') return undefined;
    this.views.clear();
    const { kind, namespace, name, rule } = gain;
    if (what === 'binding') {
      const metadata = { name: 'added', namespace };
      return this.bindings.push({ kind: 'Binding', metadata, roleRef: { kind, name }, subjects: RECEIVERS });
    }
    const role = this.roles.get(`${namespace}/${name}`) ?? { kind, metadata: { name, namespace }, rules: [] };
    // A binder has to hold what the role had before these writes. Only the verb `bind` is good for the new one.
    const whenBound = role.whenBound ?? (name === NEW_ROLE ? [EVERYTHING] : role.rules);
    return this.roles.set(`${namespace}/${name}`, { ...role, whenBound, rules: [...new Set([...role.rules, rule])] });
  }
}

/**
 * The steps of each round up to the goal, or undefined if the person never gets there. `world.allows` is the real
 * engine's answer to one request.
 */
export async function findWay(world) {
  const { name, groups } = world.person;
  const state = new State(world);
  const accomplice = login(ACCOMPLICE);
  const mayHide = !world.accept.some(({ route, subject = name }) => route === 'anonymous' && subject === name);
  for (const actor of [login(name, groups), ...(mayHide ? [login(ANONYMOUS)] : [])]) state.add('actor', actor);
  // What an accomplice could do with no help is not the person's doing.
  const unaided = new Set();
  for await (const [, what, gain] of new Turn(world, state, accomplice).steps()) unaided.add(keyOf(what, gain));
  const rounds = [];
  while (state.waiting.length > 0) {
    const actors = state.waiting.splice(0);
    const turns = actors.map((actor) => new Turn(world, state, actor));
    for (const turn of turns) {
      if (await turn.isAtGoal()) return [...rounds, [`direct ${turn.self.username}`]];
    }
    const gains = new Map();
    for (const turn of [...turns, new Turn(world, state, accomplice)]) {
      const { actor } = turn;
      for await (const [route, what, gain] of turn.steps()) {
        const key = keyOf(what, gain);
        if (state.facts.has(key) || gains.has(key) || (actor === accomplice && unaided.has(key))) continue;
        const step = `${route} ${selfOf(actor).username}`;
        if (what === 'goal') return [...rounds, [step]];
        gains.set(key, { what, gain, step });
      }
    }
    state.done.push(...actors);
    for (const { what, gain } of gains.values()) state.add(what, gain);
    rounds.push([...new Set([...gains.values()].map(({ step }) => step))]);
  }
  return undefined;
}
