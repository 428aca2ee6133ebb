/** Seeded small clusters whose roles are drawn from the rights that open routes. */
export const RBAC = 'rbac.authorization.k8s.io';
export const CERTIFICATES = 'certificates.k8s.io';
const IDENTITIES = 'authentication.k8s.io';

export const NAMESPACES = ['dev', 'prod', 'kube-system'];
export const ACCOUNTS = { dev: ['default', 'one', 'two'], prod: ['default', 'app'], 'kube-system': ['default'] };
/** Nothing names the last one. */
export const USERS = ['ann', 'bob', 'zed'];
/** A role that no cluster has, though a right to bind may name it. */
export const NEW_ROLE = 'fresh';

export const accountName = (namespace, name) => `system:serviceaccount:${namespace}:${name}`;

const OF_DEV = ACCOUNTS.dev.map((name) => accountName('dev', name));
const GROUPS = ['a', 'b', 'system:authenticated', 'system:serviceaccounts:dev'];

function diceOf(seed) {
  let state = Math.imul(seed, 0x9e3779b1);
  const next = () => {
    state = (state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(state ^ (state >>> 15), state | 1);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61);
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
  };
  const pick = (values) => values[Math.floor(next() * values.length)];
  return {
    pick,
    chance: (share) => next() < share,
    several: (counts, make) => Array.from({ length: pick(counts) }, make),
  };
}

const right = (verbs, resources, apiGroup = '') => ({
  verbs: verbs.split(' '),
  apiGroups: [apiGroup],
  resources: resources.split(' '),
});
const bindingsIn = (place) => right('create', place ? 'rolebindings' : 'clusterrolebindings', RBAC);

const STARTS = [
  [{ who: { groups: ['a'] }, alsoIn: [] }, 'zed'],
  [{ who: { groups: ['a'] }, alsoIn: [] }, 'zed'],
  [{ who: { users: ['ann'] }, alsoIn: ['a'] }, 'ann'],
  [{ who: { groups: ['a'] }, except: { groups: ['b'], users: ['bob'] } }, 'ann'],
];
const ACCEPTABLE = 'anonymous impersonate token workload binding binding escalate escalate node certificate'.split(' ');
const ANYONE = [...OF_DEV, ...OF_DEV, 'a', 'bob', 'system:anonymous', 'system:authenticated'];

/**
 * Works back from the goal, and spreads the rights that it takes over several identities. Rights drawn with no plan
 * hardly ever make a long way. Whether the way is really open is for the reference to say.
 */
class Plot {
  grants = [];
  rules = [];
  privileged = [];
  held = ['a'];

  constructor(dice) {
    Object.assign(this, dice);
    this.turnsLeft = dice.pick([1, 1, 2, 2, 2, 3]);
  }

  addRole(rule, namespace, subjects, isLocal = namespace !== '' && this.chance(0.5)) {
    const role = `r${this.grants.length}`;
    this.grants.push({ role, rules: [rule], namespace, isLocal, subjects });
    return role;
  }

  deny(who, rule) {
    this.rules.push({ effect: 'deny', [GROUPS.includes(who) ? 'groups' : 'users']: [who], ...rule });
  }

  maybeOnly(name, rule) {
    return this.chance(0.7) ? { ...rule, resourceNames: [name] } : rule;
  }

  /** Someone whom the person can act as. */
  someone() {
    if (this.chance(this.held.length > 3 ? 0.85 : 0.25)) return this.pick(this.held);
    const by = this.pick(this.held);
    const place = this.held.includes(OF_DEV[0]) ? 'prod' : 'dev';
    const accounts = ACCOUNTS[place].map((name) => accountName(place, name));
    const needs = (gained, ...rights) => {
      for (const [rule, where] of rights) this.give(by, rule, where);
      this.held.push(...gained);
      return this.pick(gained);
    };
    const as = (mode) => [
      [right(`impersonate-on:${mode}:get impersonate-on:${mode}:delete`, 'secrets services'), 'prod'],
      [right(`impersonate-on:${mode}:create impersonate-on:${mode}:patch`, 'rolebindings roles', RBAC), 'prod'],
    ];
    const bob = (verb, apiGroup) => [{ ...right(verb, 'users', apiGroup), resourceNames: ['bob'] }, ''];
    const inB = (verb, apiGroup) => [{ ...right(verb, 'groups', apiGroup), resourceNames: ['b'] }, ''];
    const minting = () => needs(accounts, [right('create', 'serviceaccounts/token'), place]);
    return this.pick([
      minting,
      minting,
      () => needs(accounts, [right('create', this.pick(['pods', 'pods/exec'])), 'dev']),
      () => needs(accounts, [right('impersonate', 'serviceaccounts'), place]),
      () =>
        needs(
          [accounts[1]],
          [{ ...right('create', 'serviceaccounts/token'), resourceNames: [ACCOUNTS[place][1]] }, place],
        ),
      () =>
        needs(
          OF_DEV,
          [{ ...right('get', 'secrets'), resourceNames: ['db'] }, 'dev'],
          [right('create', 'secrets'), 'dev'],
        ),
      () => needs(['bob'], bob('impersonate')),
      () =>
        needs(
          ['b', 'bob'],
          this.pick([bob('impersonate'), [right('impersonate', 'serviceaccounts'), 'dev']]),
          inB('impersonate'),
        ),
      () =>
        needs(
          accounts,
          [right('impersonate:serviceaccount', 'serviceaccounts', IDENTITIES), place],
          ...as('serviceaccount'),
        ),
      () =>
        needs(
          ['b'],
          bob('impersonate:user-info', IDENTITIES),
          inB('impersonate:user-info', IDENTITIES),
          ...as('user-info'),
        ),
      () => needs(['system:anonymous']),
      () => {
        if (this.chance(0.3)) this.privileged = ['dev'];
        else this.give(this.pick(this.held), this.maybeOnly('dev', right('patch', 'namespaces')), 'dev');
        return needs([accountName('prod', 'app')], [right('create', 'pods'), 'dev']);
      },
      () => {
        this.give(this.pick(this.held), right('create', 'certificatesigningrequests', CERTIFICATES), '');
        const approval = right('update', 'certificatesigningrequests/approval', CERTIFICATES);
        return needs(['b'], [approval, ''], [right('approve', 'signers', CERTIFICATES), '']);
      },
    ])();
  }

  someoneElse(than) {
    const first = this.someone();
    return first === than ? this.someone() : first;
  }

  /** Lets `who` come by the right in that place. */
  give(who, rule, wanted, isGoal = false) {
    const place = this.chance(0.1) ? '' : wanted;
    if (this.turnsLeft <= 0 || (!isGoal && this.chance(0.5))) return this.giveAtOnce(who, rule, place);
    this.turnsLeft--;
    const other = this.someoneElse(who);
    const isLocal = place !== '' && this.chance(0.6);
    const [kind, home] = isLocal ? ['roles', place] : ['clusterroles', ''];
    const plain = (subjects) => this.addRole(right('get', 'endpoints'), place, subjects, isLocal);
    const hold = (where) => {
      if (other !== who && this.chance(0.8)) this.deny(other, rule);
      this.give(other, rule, where);
    };
    const write = (verb, name) => {
      const writing = right(verb, kind, RBAC);
      this.give(other, verb === 'create' ? writing : this.maybeOnly(name, writing), home);
      if (this.chance(0.6)) hold(home);
      else this.give(other, right('escalate', kind, RBAC), home);
      return name;
    };
    const bind = (binder, name) => {
      this.give(binder, bindingsIn(place), place);
      if (name) this.give(binder, this.maybeOnly(name, right('bind', kind, RBAC)), place);
    };
    const passOn = () => {
      hold(place);
      bind(other);
    };
    const bindUnheld = () => bind(other, this.addRole(rule, place, [], isLocal));
    return this.pick([
      passOn,
      passOn,
      bindUnheld,
      bindUnheld,
      () => write('patch', plain([this.chance(0.8) ? who : 'system:authenticated'])),
      () => bind(this.someoneElse(other), write('create', NEW_ROLE)),
      () => {
        const name = write('patch', plain([]));
        bind(this.someoneElse(other), this.chance(0.5) && name);
      },
    ])();
  }

  giveAtOnce(who, rule, place) {
    if (!GROUPS.includes(who) && !rule.resourceNames && this.chance(0.1)) {
      this.rules.push({ effect: 'allow', users: [who], ...rule, ...(place && { namespaces: [place] }) });
      return;
    }
    // Someone who has the same right, and may be no use, shows up a search that takes the two to be alike.
    const double = this.chance(0.3) ? [this.pick(OF_DEV)] : [];
    this.addRole(rule, place, [...double, who]);
  }
}

/** A policy, a guarantee with one of its people, and a cluster. */
export function drawWorld(seed) {
  const dice = diceOf(seed);
  const { pick, chance, several } = dice;
  const goal = pick([right('get', 'secrets'), right('delete', 'services'), right('delete', 'services')]);
  const [guarantee, name] = pick(STARTS);
  const plot = new Plot(dice);
  const last = plot.someone();
  plot.give(last, goal, 'prod', last === 'a' || chance(0.7));
  const { grants, rules, privileged } = plot;
  const anyRule = () => (chance(0.4) ? goal : pick(grants.flatMap((grant) => grant.rules).concat(goal)));
  several([0, 0, 1, 2], () => plot.deny(pick(ANYONE), anyRule()));
  // Then neither anonymous callers nor an accomplice can stand in for the one who was meant.
  if (chance(0.4)) {
    const except = { [GROUPS.includes(last) ? 'groups' : 'users']: [last] };
    rules.push({ effect: 'deny', groups: ['system:authenticated', 'system:unauthenticated'], except, ...goal });
  }
  several([0, 1, 2], () => plot.addRole(anyRule(), pick(['dev', 'dev', 'prod']), chance(0.5) ? [pick(ANYONE)] : []));
  const accept = several([0, 0, 1, 2], () => ({
    route: pick(ACCEPTABLE),
    subject: chance(0.8) ? pick(['a', 'bob', 'system:anonymous', 'system:anonymous', ...OF_DEV]) : undefined,
  }));
  return {
    front: pick(['webhook', 'webhook', 'proxy']),
    rules,
    goal,
    guarantee: { ...guarantee, never: { ...goal, namespaces: ['prod'] } },
    person: { name, groups: ['a'] },
    // A right to write in every namespace opens these two routes, which would hide a fault in any other.
    accept: [...accept, { route: 'bridge' }, ...(chance(0.5) ? [{ route: 'node' }] : [])],
    privileged,
    grants: chance(0.5) ? grants : grants.toReversed(),
  };
}

function subjectOf(name) {
  const [, namespace, account] = /^system:serviceaccount:(.*):(.*)$/.exec(name) ?? [];
  if (account) return { kind: 'ServiceAccount', name: account, namespace };
  return { kind: GROUPS.includes(name) ? 'Group' : 'User', name };
}

export function manifestsOf({ grants, privileged }) {
  const apiVersion = `${RBAC}/v1`;
  const namespaces = NAMESPACES.map((name) => {
    const labels = { 'pod-security.kubernetes.io/enforce': privileged.includes(name) ? 'privileged' : 'restricted' };
    return { apiVersion: 'v1', kind: 'Namespace', metadata: { name, labels } };
  });
  const ofRbac = grants.flatMap(({ role: name, rules, namespace, isLocal, subjects }) => {
    const kind = isLocal ? 'Role' : 'ClusterRole';
    const whole = rules.map((rule) => ({ resourceNames: [], nonResourceURLs: [], ...rule }));
    return [
      { apiVersion, kind, metadata: { name, namespace: isLocal ? namespace : '' }, rules: whole },
      {
        apiVersion,
        kind: namespace ? 'RoleBinding' : 'ClusterRoleBinding',
        metadata: { name, namespace },
        roleRef: { kind, name },
        subjects: subjects.map(subjectOf),
      },
    ];
  });
  return [...namespaces, ...ofRbac];
}
