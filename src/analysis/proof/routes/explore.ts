/** Follows routes from some people, shortest first, until they get to a set of requests. */
import type { RequestSet } from '../../../kubernetes/model/request-set.js';
import { remember } from '../../../support/remember.js';
import { ANONYMOUS, type People } from '../model/people.js';
import type { Source } from '../model/sources.js';
import type { Abilities } from './abilities.js';
import { CertificateRoutes } from './certificate-routes.js';
import { type Cause, listCauses } from './controller-routes.js';
import { GrantRoutes } from './grant-routes.js';
import { Identities } from './identities.js';
import { ImpersonationRoutes } from './impersonation-routes.js';
import { PodRoutes } from './pod-routes.js';
import { RbacRoutes } from './rbac-routes.js';
import { RoleIndex } from './role-index.js';
import { type Able, type Actor, lengthOf, type Path, type Step, stepOf, type Trail } from './steps.js';
import type { OpeningName, Route } from './table.js';
import { TokenRoutes } from './token-routes.js';

/** What all searches of one cluster share. */
export class Terrain {
  readonly identities: Identities;
  readonly roles: RoleIndex;
  private readonly causes = new WeakMap<RequestSet, Cause[]>();

  constructor(
    readonly abilities: Abilities,
    readonly isAccepted: (route: Route, actor: Pick<Actor, 'people'> & Partial<Actor>) => boolean,
    readonly isSingledOut: Trail['isSingledOut'],
  ) {
    const { model } = abilities;
    this.identities = new Identities(model, [
      ...(model.space.linked.has('namespace') ? abilities.namespaces : []),
      ...abilities.listComparedWith('principal.name'),
    ]);
    this.roles = new RoleIndex(model);
  }

  causesOf(goal: RequestSet): Cause[] {
    return remember(this.causes, goal, () => listCauses(goal, this.abilities.setup.workloads));
  }
}

export interface Aim {
  goal: RequestSet;
  isDirect: boolean;
  needsRoute: boolean;
  isSure: boolean;
}

export class Exploration implements Trail {
  readonly abilities: Abilities;
  readonly isSure: boolean;
  readonly goal: RequestSet;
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
  private readonly tokens: TokenRoutes;
  private readonly pods: PodRoutes;
  private readonly grants: GrantRoutes;

  constructor(
    private readonly terrain: Terrain,
    private readonly aim: Aim,
  ) {
    this.abilities = terrain.abilities;
    this.isSure = aim.isSure;
    this.goal = aim.goal;
    this.rbac = new RbacRoutes(this, terrain.identities, terrain.roles);
    this.tokens = new TokenRoutes(this, terrain.identities);
    this.grants = new GrantRoutes(this);
    this.pods = new PodRoutes(this, this.tokens, this.certificates);
    this.impersonations = new ImpersonationRoutes(this, terrain.identities, this.tokens);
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
    if (!this.counts(actor, step.route, step.doubts)) return undefined;
    const doubts = source?.doubt ? [source.doubt, ...step.doubts] : step.doubts;
    return path.concat(Object.assign({ people, source }, step, { doubts }));
  }

  private counts(actor: Pick<Actor, 'people'> & Partial<Actor>, route: Step['route'], doubts: Step['doubts']): boolean {
    if (this.isSure && (actor.source?.doubt || doubts.length > 0)) return false;
    return route === 'direct' || !this.terrain.isAccepted(route, actor);
  }

  isSingledOut(actor: Pick<Actor, 'people'> & Partial<Actor>): boolean {
    return this.terrain.isSingledOut(actor);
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

  isHeldBy(people: People, length: number): boolean {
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

  later(length: number, task: () => Path | void): void {
    this.abilities.model.work.spend();
    (this.tasks[Math.max(length, this.shortest)] ??= []).push(task);
  }

  arrive(path: Path | undefined): void {
    if (path) this.later(lengthOf(path), () => path);
  }

  private begin(people: People, sources: readonly Source[], path: Path): void {
    for (const source of sources) this.act({ people, source, path });
    if (this.aim.isDirect) return;
    this.later(lengthOf(path) + 1, () => {
      this.rbac.addReceiver({ people, path });
      this.pods.beNode(people, path);
      this.grants.addLogin(people, path);
    });
  }

  private expand(actor: Actor): void {
    this.rbac.addHolder(actor);
    const { people, source } = actor;
    if (source.isNew) this.impersonations.addGained(actor);
    const isSpent = (namespace: string, opening: OpeningName): boolean =>
      this.spent.get(namespace)?.has(opening) ?? false;
    for (const ability of this.abilities.of(people, source, isSpent))
      this.use({ people, source, path: actor.path, ability });
    if (!this.isSure) this.useControllers(actor);
  }

  private useControllers(actor: Actor): void {
    for (const { set, doubt } of this.terrain.causesOf(this.goal)) {
      if (!this.abilities.mayReach(set, actor.source.rights)) continue;
      const found = this.abilities.findIn(set, actor.people, actor.source);
      const step = found && { request: found.request, doubts: [...found.doubts, doubt] };
      this.arrive(step && this.extend(actor, { route: 'workload', ...step }));
    }
  }

  spend(namespace: string, ...openings: OpeningName[]): void {
    for (const opening of openings) remember(this.spent, namespace, () => new Set<OpeningName>()).add(opening);
  }

  take(able: Able, route: Route, more?: Partial<Step>): Path | undefined {
    return this.extend(able, Object.assign(stepOf(able.ability, route), more));
  }

  mayTake(able: Able, route: Route): boolean {
    return this.counts(able, route, able.ability.doubts);
  }

  takeOnce(able: Able, route: Route): Path | undefined {
    const { opening, request } = able.ability;
    const { namespace, verb } = request.resource ?? {};
    const key = `${opening} ${namespace} ${verb === 'create'} ${this.idOf(able.people)}`;
    return this.mayTake(able, route) && this.isNew(key) ? this.take(able, route) : undefined;
  }

  holdBy(able: Able, route: Route, people: People): void {
    const path = this.isHeldBy(people, lengthOf(able.path) + 1) ? undefined : this.take(able, route, { gives: people });
    if (path) this.hold(people, path);
  }

  private use(able: Able): void {
    switch (able.ability.opening) {
      case 'mintToken':
      case 'readSecret':
      case 'writeSecret':
      case 'writeBootstrapToken':
        return this.tokens.use(able);
      case 'impersonate':
        return this.impersonations.use(able);
      case 'writePod':
      case 'writeRevision':
      case 'enterPod':
        return this.pods.runPod(able);
      case 'relabel':
      case 'deleteNamespace':
        return this.pods.changeNamespace(able);
      case 'writeVolume':
      case 'useKubelet':
        return this.pods.holdNode(this.take(able, 'node'));
      case 'requestCertificate':
      case 'writeApproval':
      case 'approve':
      case 'haveKubeletApproved':
        return this.certificates.use(able);
      case 'watchWrites':
      case 'quoteWrites':
      case 'changeWrites':
      case 'convert':
        return this.pods.interceptWrites(able);
      case 'requestRole':
      case 'writeRequest':
        return this.grants.use(able);
      case 'changeBridge':
        return this.arrive(this.take(able, 'bridge'));
      default:
        return this.rbac.use(able);
    }
  }
}
