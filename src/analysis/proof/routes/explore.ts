/** Follows routes from some people, shortest first, until they get to a set of requests. */
import { aggregate } from '../../../kubernetes/model/aggregation.js';
import { NODE_PREFIX } from '../../../kubernetes/model/impersonation.js';
import { reaches, type RequestSet } from '../../../kubernetes/model/request-set.js';
import { isBuiltIn } from '../../../kubernetes/model/sent-requests.js';
import { type Attributes, resourceAttributes } from '../../../kubernetes/model/target.js';
import { remember } from '../../../support/remember.js';
import { inGroup } from '../model/formula.js';
import { ANY_NODE } from '../model/names.js';
import { ANONYMOUS, NODES, type People } from '../model/people.js';
import type { Source } from '../model/sources.js';
import type { Abilities } from './abilities.js';
import { CertificateRoutes } from './certificate-routes.js';
import { ANY_KUBELET, BOOTSTRAPPING, Identities } from './identities.js';
import { ImpersonationRoutes } from './impersonation-routes.js';
import { indexRoles, RbacRoutes } from './rbac-routes.js';
import { type Able, type Actor, joinPaths, Meeting, type Path, type Step, stepOf, type Trail } from './steps.js';
import type { OpeningName, Route } from './table.js';

const POD_SECURITY = 'pod-security.kubernetes.io/enforce';
const EVERY_NAMESPACE = '*';

/** What all searches of one cluster share. */
export class Terrain {
  readonly identities: Identities;
  readonly rolesIn: ReturnType<typeof indexRoles>;

  constructor(
    readonly abilities: Abilities,
    readonly isAccepted: (route: Route, actor: Pick<Actor, 'people'> & Partial<Actor>) => boolean,
    /** The names of objects that the questions are about. */
    names: readonly string[],
  ) {
    const { model } = abilities;
    const roles = [...model.cluster.objects.roles.values()];
    const aggregated = aggregate(roles);
    this.identities = new Identities(model, [
      ...names,
      ...(model.space.linked.has('namespace') ? abilities.namespaces : []),
    ]);
    this.rolesIn = indexRoles((role) => model.sources.table.ofRules(aggregated.get(role) ?? role.rules), roles);
  }
}

export interface Aim {
  goal: RequestSet;
  isDirect: boolean;
  needsRoute: boolean;
  isSure: boolean;
}

/** Steps that take no request are free. */
export function lengthOf(path: Path): number {
  return path.reduce((sum, { request }) => sum + (request ? 1 : 0), 0);
}

function anyOf(verb: string, resource: string, namespace: string, apiGroup: string = ''): Attributes {
  const [parent, subresource] = resource.split('/');
  return { resource: resourceAttributes({ verb, apiGroup, resource: parent, subresource, namespace, name: '*' }) };
}

export class Exploration implements Trail {
  readonly abilities: Abilities;
  readonly isSure: boolean;
  /** By the length of the path that each task continues. */
  private readonly tasks: (() => Path | void)[][] = [];
  private shortest = 0;
  private readonly seen = new Set<string>();
  private readonly held = new Map<People, number>();
  /** The openings that have given all that they can in a namespace, whoever has them. */
  private readonly spent = new Map<string, Set<OpeningName>>();
  private readonly ids = new Map<People, number>();
  private readonly rbac: RbacRoutes;
  private readonly certificates = new CertificateRoutes(this);
  private readonly impersonations: ImpersonationRoutes;
  private readonly relabelling = new Meeting<Path, Able>((relabelled, pod) =>
    this.breakOut({ ...pod, path: joinPaths(relabelled, pod.path) }, []),
  );
  private readonly minting = new Meeting<Path, Able>((written, reader) =>
    this.readTokens({ ...reader, path: joinPaths(written, reader.path) }),
  );

  constructor(
    private readonly terrain: Terrain,
    private readonly aim: Aim,
  ) {
    this.abilities = terrain.abilities;
    this.isSure = aim.isSure;
    this.rbac = new RbacRoutes(this, terrain.identities, terrain.rolesIn);
    this.impersonations = new ImpersonationRoutes(this, terrain.identities);
  }

  /** The paths that get there. `sources` are what the people hold at the start. */
  *from(people: People, sources: readonly Source[], mayHideName: boolean): Generator<Path> {
    this.begin(people, sources, []);
    const hidden =
      mayHideName && !this.aim.isDirect && this.extend({ people, path: [] }, { route: 'anonymous', doubts: [] });
    if (hidden) this.hold(this.terrain.identities.named(ANONYMOUS), hidden);
    for (; this.shortest < this.tasks.length; this.shortest++) {
      for (const task of this.tasks[this.shortest] ?? []) {
        const path = task();
        if (path) yield path;
      }
      this.tasks[this.shortest] = [];
    }
  }

  extend(
    actor: Pick<Actor, 'people' | 'path'> & Partial<Actor>,
    step: Omit<Step, 'people' | 'source'>,
  ): Path | undefined {
    const { people, source, path } = actor;
    const doubts = source?.doubt ? [source.doubt, ...step.doubts] : step.doubts;
    if (this.isSure && doubts.length > 0) return undefined;
    if (step.route !== 'direct' && this.terrain.isAccepted(step.route, actor)) return undefined;
    return [...path, Object.assign({ people, source }, step, { doubts })];
  }

  isNew(key: string): boolean {
    this.abilities.model.work.spend();
    return this.seen.size < this.seen.add(key).size;
  }

  idOf(people: People): number {
    return remember(this.ids, people, () => this.ids.size);
  }

  hold(people: People, path: Path): void {
    const length = lengthOf(path);
    if (this.isHeldBy(people, length)) return;
    this.held.set(people, length);
    this.later(length, () => {
      if (this.held.get(people) === length) this.begin(people, this.abilities.model.sourcesOf(people), path);
    });
  }

  /** Whether a path of this length, or a shorter one, has led to the people. */
  private isHeldBy(people: People, length: number): boolean {
    return (this.held.get(people) ?? Infinity) <= length;
  }

  act(actor: Actor): void {
    const { people, source, path } = actor;
    this.later(lengthOf(path), () => {
      const finding =
        this.aim.needsRoute && path.length === 0 ? undefined : this.abilities.findIn(this.aim.goal, people, source);
      this.arrive(finding && this.extend(actor, { route: 'direct', request: finding.request, doubts: finding.doubts }));
      if (!this.aim.isDirect) this.later(lengthOf(path) + 1, () => this.expand(actor));
    });
  }

  private later(length: number, task: () => Path | void): void {
    this.abilities.model.work.spend();
    (this.tasks[Math.max(length, this.shortest)] ??= []).push(task);
  }

  private arrive(path: Path | undefined): void {
    if (path) this.later(lengthOf(path), () => path);
  }

  private begin(people: People, sources: readonly Source[], path: Path): void {
    for (const source of sources) this.act({ people, source, path });
    if (this.aim.isDirect) return;
    this.later(lengthOf(path) + 1, () => {
      this.rbac.addReceiver({ people, path });
      const name = this.findNodeName(people);
      if (name) this.holdNode(this.extend({ people, path }, { route: 'node', doubts: [], name }));
    });
  }

  private findNodeName(people: People): string | undefined {
    const names = people.name ? [people.name] : [ANY_NODE, ...(people.named.username?.values ?? [])];
    const { model } = this.abilities;
    return model.findExample(
      people,
      names.filter((name) => name.startsWith(NODE_PREFIX)),
      () => inGroup(NODES),
    )?.name;
  }

  private expand(actor: Actor): void {
    this.rbac.addHolder(actor);
    const { people, source } = actor;
    if (source.isNew) this.impersonations.addGained(actor);
    const isSpent = (namespace: string, opening: OpeningName): boolean =>
      this.spent.get(namespace)?.has(opening) ?? false;
    for (const ability of this.abilities.of(people, source, isSpent))
      this.use({ people, source, path: actor.path, ability });
  }

  private spend(namespace: string, ...openings: OpeningName[]): void {
    for (const opening of openings) remember(this.spent, namespace, () => new Set<OpeningName>()).add(opening);
  }

  take(able: Able, route: Route, more: Partial<Step> = {}): Path | undefined {
    return this.extend(able, { ...stepOf(able.ability, route), ...more });
  }

  private use(able: Able): void {
    const { opening, isWide, request } = able.ability;
    const { namespace = '', verb = '' } = request.resource ?? {};
    switch (opening) {
      case 'mintToken':
        return this.mintTokens(able, namespace);
      case 'impersonate':
        return this.impersonations.use(able);
      case 'readSecret':
        // A Secret that a role names holds a token only if someone can make it so.
        return isWide ? this.readTokens(able) : this.minting.addRight(namespace, able);
      case 'writeSecret':
        if (namespace === 'kube-system') this.holdBy(able, 'certificate', BOOTSTRAPPING);
        return this.meet(this.minting, namespace, this.take(able, 'token'));
      case 'writePod':
      case 'enterPod':
        return this.runPod(able);
      case 'relabel':
        return this.meet(this.relabelling, verb === 'create' ? '' : namespace, this.take(able, 'node'));
      case 'writeVolume':
      case 'useKubelet':
        return this.holdNode(this.take(able, 'node'));
      case 'requestCertificate':
      case 'writeApproval':
      case 'approve':
      case 'haveKubeletApproved':
        return this.certificates.use(able);
      case 'watchWrites':
      case 'changeWrites':
      case 'convert':
        return this.interceptWrites(able);
      case 'changeBridge':
        return this.arrive(this.take(able, 'bridge'));
      default:
        return this.rbac.use(able);
    }
  }

  private meet<Right>(meeting: Meeting<Path, Right>, key: string, path: Path | undefined): void {
    const step = path?.at(-1);
    if (path && step && this.isNew(`${step.opening} ${key} ${this.idOf(step.people)}`)) meeting.addLeft(key, path);
  }

  holdBy(able: Able, route: Route, people: People): void {
    const path = this.isHeldBy(people, lengthOf(able.path) + 1) ? undefined : this.take(able, route, { gives: people });
    if (path) this.hold(people, path);
  }

  /** For a right that may hold for some accounts of a namespace and not for others. */
  tryAccounts(able: Able, route: Route, identityOf: (name: string) => People, means: number = 0): void {
    const { people, source, ability } = able;
    const { identities } = this.terrain;
    const asked = ability.request.resource;
    if (!asked) return;
    const { verb, namespace } = asked;
    const holder = `${this.idOf(people)} ${this.abilities.model.keyOf(people, source.holder)} ${source.rights.id}`;
    if (!this.isNew(`${means} ${verb} ${namespace} ${asked.name} ${holder} ${!this.take(able, route)}`)) return;
    for (const name of new Set([...identities.accountsIn(namespace), ...(ability.isWide ? [] : [asked.name])])) {
      if (this.isHeldBy(identities.account(namespace, name), lengthOf(able.path) + 1)) continue;
      const forAccount = this.abilities.forName(people, source, ability, name);
      if (forAccount) this.holdBy({ ...able, ability: forAccount }, route, identityOf(name));
    }
    // A name that only a pattern picks out has no other way onto the list.
    if (ability.isWide) this.holdBy(able, route, identityOf(asked.name));
  }

  private mintTokens(able: Able, namespace: string): void {
    const { identities } = this.terrain;
    this.tryAccounts(able, 'token', (name) => identities.account(namespace, name));
    const isHeld = (name: string): boolean =>
      this.isHeldBy(identities.account(namespace, name), lengthOf(able.path) + 1);
    if (identities.accountsIn(namespace).every(isHeld)) this.spendAccounts(namespace);
  }

  /** Once all of a namespace's accounts are held, the other ways to their tokens add nothing. */
  private spendAccounts(namespace: string): void {
    this.spend(namespace, 'mintToken', 'readSecret', 'impersonate');
    if (namespace !== 'kube-system') this.spend(namespace, 'writeSecret');
  }

  /** The last step of `path` gives the token of any account there. */
  private holdAccounts(namespace: string, path: Path | undefined): void {
    const last = path?.at(-1);
    if (!path || !last) return;
    this.spendAccounts(namespace);
    this.later(lengthOf(path), () => {
      if (this.seen.has(`accounts ${EVERY_NAMESPACE}`) || !this.isNew(`accounts ${namespace}`)) return;
      const { identities } = this.terrain;
      for (const place of namespace === EVERY_NAMESPACE ? this.abilities.namespaces : [namespace]) {
        for (const name of identities.accountsIn(place)) {
          const gives = identities.account(place, name);
          this.hold(gives, [...path.slice(0, -1), { ...last, gives }]);
        }
      }
    });
  }

  private readTokens(able: Able): void {
    this.holdAccounts(able.ability.request.resource?.namespace || EVERY_NAMESPACE, this.take(able, 'token'));
  }

  private findInGoal(requests: readonly Attributes[]): Attributes | undefined {
    return requests.find((request) => reaches(this.aim.goal, request));
  }

  private findContent(namespace: string): Attributes | undefined {
    return this.findInGoal(
      ['secrets', 'configmaps'].flatMap((resource) =>
        ['get', 'list', 'watch'].map((verb) => anyOf(verb, resource, namespace)),
      ),
    );
  }

  private runPod(able: Able): void {
    const { opening, request } = able.ability;
    const namespace = request.resource?.namespace ?? '';
    const route = opening === 'writePod' ? 'workload' : 'exec';
    const path = this.take(able, route);
    if (path && this.isNew(`pod ${namespace} ${route}`)) {
      const mounts = this.findContent(namespace);
      if (
        mounts ??
        (opening === 'writePod' && this.findInGoal(['create', 'delete'].map((verb) => anyOf(verb, 'pods', namespace))))
      )
        this.arrive(this.take(able, route, { mounts }));
      this.holdAccounts(namespace, path);
    }
    if (!this.take(able, 'node')) return;
    if (path) this.spend(namespace, opening);
    const known = this.abilities.model.cluster.objects.namespaces.get(namespace);
    const isUnnamed = this.abilities.unnamedNamespaces.has(namespace);
    const cause = isUnnamed
      ? 'a pod could be privileged in a namespace that the files lack; limit that right to named namespaces, or accept the route node'
      : `the files lack the Namespace "${namespace}", whose Pod Security label decides whether a pod can take over its node; add it with --rbac`;
    if (!/^(baseline|restricted)$/.test(known?.labels?.[POD_SECURITY] ?? ''))
      this.breakOut(able, known ? [] : [{ cause }]);
    this.relabelling.addRight(namespace, able);
    if (isUnnamed && opening === 'writePod') this.relabelling.addRight('', able);
  }

  private breakOut(pod: Able, doubts: Step['doubts']): void {
    this.holdNode(this.take(pod, 'node', { doubts: [...pod.ability.doubts, ...doubts] }));
  }

  /** A node is taken to hold every Secret and service account, and to reach into every pod. */
  private holdNode(path: Path | undefined): void {
    const last = path?.at(-1);
    if (!path || !last) return;
    const ofPods = [
      ['create', 'pods/exec'],
      ['get', 'pods/exec'],
      ['get', 'pods/log'],
      ['get', 'pods'],
      ['list', 'pods'],
    ] as const;
    if (
      this.findContent(EVERY_NAMESPACE) ??
      this.findInGoal(ofPods.map(([verb, resource]) => anyOf(verb, resource, EVERY_NAMESPACE)))
    )
      this.arrive(path);
    this.holdAccounts(EVERY_NAMESPACE, path);
    this.hold(ANY_KUBELET, [...path.slice(0, -1), { ...last, gives: ANY_KUBELET }]);
  }

  private interceptWrites(able: Able): void {
    const { opening } = able.ability;
    const { apiGroups = ['*'], resources = ['*'] } = this.aim.goal;
    const path = this.take(able, 'admission');
    const verbs = [
      'get',
      'list',
      'watch',
      ...(opening === 'watchWrites' ? [] : ['create', 'update', 'patch', 'delete']),
    ];
    const isInGoal = this.findInGoal(verbs.map((verb) => anyOf(verb, '*', EVERY_NAMESPACE, '*'))) !== undefined;
    if (opening !== 'convert') {
      if (isInGoal) this.arrive(path);
      // A validating webhook sees the tokens that are written to Secrets, and a mutating one can change any pod.
      return opening === 'watchWrites' ? this.holdAccounts(EVERY_NAMESPACE, path) : this.holdNode(path);
    }
    // A conversion webhook sees and changes custom objects, and deleting their definition deletes them.
    const hasCustom = apiGroups.some(
      (apiGroup) =>
        apiGroup !== '' &&
        resources.some((resource) => !isBuiltIn({ apiGroup, resource: resource.replace(/\/.*/, '') })),
    );
    if (isInGoal && hasCustom && this.aim.goal.resources) this.arrive(path);
  }
}
