/** Turns a path into one person and their requests, and has the real engine confirm each. */
import type { UserInfo } from '../../../gen/kubeauth/plugin/v1/user.js';
import { NO_FRONT } from '../../fronts/catalog.js';
import type { ClusterRequest } from '../../kubernetes/model/cluster-request.js';
import { AUTHENTICATED, constrainedChecks, parseServiceAccount } from '../../kubernetes/model/impersonation.js';
import type { Binding, RbacRole } from '../../kubernetes/model/rbac-objects.js';
import { Rbac, usernameOf } from '../../kubernetes/model/rbac.js';
import { isInnerCheck } from '../../kubernetes/model/sent-requests.js';
import type { Attributes } from '../../kubernetes/model/target.js';
import { addTo, groupBy } from '../../support/groups.js';
import { Simulation } from '../simulation.js';
import { all, type Formula, inGroup, or, TIME, TIME_OF_DAY, UID } from './model/formula.js';
import { allowsRequest, type Example, type Model } from './model/model.js';
import { evidentGroupsOf, NODES, type People } from './model/people.js';
import { sliceOf } from './model/request-classes.js';
import type { Source } from './model/sources.js';
import { withMembership } from './routes/grant-routes.js';
import { identityChecks, userNamed } from './routes/identities.js';
import type { Path, Step } from './routes/steps.js';
import { DAY_MS } from '../../support/duration.js';

export interface ConfirmedStep extends Step {
  request: Attributes;
  /** What allowed it, or for `always` what refused it. */
  by: string;
}

export interface Confirmed {
  start: UserInfo;
  /** As `Date.now()` counts. */
  at: number;
  steps: ConfirmedStep[];
  /** With those that take no request. */
  routes: string[];
  /** Who each set of people turned out to be. */
  cast: ReadonlyMap<People, UserInfo>;
}

/** RBAC as it is once a route has bound one more role. */
class WithBinding extends Rbac {
  constructor(
    private readonly before: Rbac | undefined,
    { namespace, rights }: Source,
    { username }: UserInfo,
  ) {
    const metadata = { name: 'witness', namespace: '' };
    const role: RbacRole = { kind: 'ClusterRole', metadata, rules: [...(rights.rules ?? [])] };
    const binding: Binding = {
      kind: namespace ? 'RoleBinding' : 'ClusterRoleBinding',
      metadata: { ...metadata, namespace },
      roleRef: { apiGroup: '', kind: role.kind, name: metadata.name },
      subjects: [{ kind: 'User', apiGroup: '', name: username, namespace: '' }],
    };
    super([role], [binding]);
  }

  override findBinding(request: Parameters<Rbac['findBinding']>[0]): string | undefined {
    return this.before?.findBinding(request) ?? super.findBinding(request);
  }
}

/** The groups that `--as` has to name, since the apiserver adds the others. */
export function namedGroupsOf({ username, groups }: UserInfo, constraint?: string): string[] {
  const evident = [...evidentGroupsOf(username), ...(constraint?.endsWith('-node') ? [NODES] : [])];
  if (parseServiceAccount(username) && !groups.every((group) => evident.includes(group)))
    return groups.filter((group) => group !== AUTHENTICATED);
  return groups.filter((group) => !evident.includes(group));
}

export function userOfExample(model: Model, people: People, example: Example): UserInfo {
  return { ...userNamed(example.name, model.groupsIn(people, example)), uid: String(example.solution.get(UID) ?? '') };
}

/** The moments at which the examples could hold: the earliest, and the next with the time of day that they need. */
export function momentsOf(examples: readonly Example[], earliest: number): number[] {
  const latest = (variable: string): number =>
    Math.max(0, ...examples.map(({ solution }) => Number(solution.get(variable) ?? 0)));
  const at = Math.max(earliest, latest(TIME));
  return [at, at + ((latest(TIME_OF_DAY) - (at % DAY_MS) + DAY_MS) % DAY_MS)];
}

/** What the path's own steps give these people. */
function gainedBy(path: Path, people: People): Source[] {
  return path.flatMap(({ gives, puts }) => (puts && gives === people ? puts : []));
}

function isWithin({ namespace, rights }: Source, request: Attributes): boolean {
  return (namespace === '' || namespace === request.resource?.namespace) && allowsRequest(rights, request);
}

/** What must hold of one of the people for them to take their steps, and to make the `further` requests. */
function demandsOn(model: Model, people: People, path: Path, further: readonly Attributes[], name: string): Formula {
  const ofSteps = path
    .filter((step) => step.people === people)
    .map(({ source, request, route, opening, gives }): Formula => {
      if (!source) return route !== 'node' || inGroup(NODES);
      const isHeld = source.holder?.kind !== 'Group' || inGroup(source.holder.name);
      // The questions about the identity that is really impersonated are among `further`.
      if (!request || (opening === 'impersonate' && gives?.name === undefined)) return isHeld;
      return model.succeedsBy(people, name, source, request, sliceOf(model.space, request));
    });
  const ofFurther = further.map((request) => {
    const isGained = gainedBy(path, people).some((source) => isWithin(source, request));
    const byRbac = or(isGained, model.byRbac(people, name, request));
    return model.succeeds(people, name, request, sliceOf(model.space, request), byRbac);
  });
  return withMembership(all([...ofSteps, ...ofFurther]), people.granted?.groups ?? [], true, model.work);
}

/** One person for each set of people, who can take all of that set's steps. Callers come after those whom they impersonate. */
function castPeople(model: Model, start: People, path: Path): Map<People, Example> | undefined {
  const cast = new Map<People, Example>();
  const asked = new Map<People, Attributes[]>();
  const everyone = new Set([start, ...path.flatMap(({ people, gives }) => (gives ? [people, gives] : people))]);
  // Someone is the same person before a grant and after it.
  const byPerson = groupBy(everyone, (people) => people.granted?.before ?? people);
  for (const [people, guises] of [...byPerson].sort(([one], [other]) => Number(!one.acting) - Number(!other.acting))) {
    const steps = path.filter((step) => guises.includes(step.people));
    const formulaFor = (name: string): Formula =>
      all(guises.map((guise) => demandsOn(model, guise, path, asked.get(guise) ?? [], name)));
    const forced = steps.flatMap(({ name, source }) => name ?? usernameOf(source?.holder) ?? []);
    const requests = [
      ...steps.flatMap(({ request }) => request ?? []),
      ...guises.flatMap((guise) => asked.get(guise) ?? []),
      { nonResource: { verb: 'get', path: '/' } },
    ];
    const holder = steps.findLast(({ source }) => source?.holder)?.source?.holder;
    const tried =
      forced.length > 0
        ? forced
        : requests.flatMap((request) => model.listNames(people, holder, request, sliceOf(model.space, request)));
    const names = [...new Set(tried)].filter((name) => guises.every((guise) => guise.groupsOf(name)));
    const example = new Set(forced).size > 1 ? undefined : model.findExample(people, names, formulaFor);
    if (!example) return undefined;
    for (const guise of [people, ...guises]) cast.set(guise, example);
    if (!people.acting) continue;
    const { caller, constraint } = people.acting;
    const user = userOfExample(model, people, example);
    const target = { ...user, groups: namedGroupsOf(user, constraint) };
    const actions = constraint
      ? steps.flatMap(({ request }) =>
          request && !isInnerCheck(request.resource) ? constrainedChecks(constraint, target, request).slice(0, 1) : [],
        )
      : [];
    for (const request of [...(identityChecks(target, constraint) ?? []), ...actions]) addTo(asked, caller, request);
  }
  return cast;
}

export class Confirmer {
  constructor(
    private readonly model: Model,
    private readonly simulation: Simulation,
    private readonly earliest: number,
  ) {}

  /** Undefined unless one person can take all the steps, and the real engine allows each. */
  async confirmPath(start: People, path: Path): Promise<Confirmed | undefined> {
    const examples = castPeople(this.model, start, path);
    if (!examples) return undefined;
    const cast = new Map(
      [...examples].map(([people, example]) => [people, userOfExample(this.model, people, example)]),
    );
    for (const at of momentsOf([...examples.values()], this.earliest)) {
      const steps = await this.confirmSteps(path, cast, at);
      const user = cast.get(start);
      if (steps && user) return { start: user, at, steps, routes: routesOf(path), cast };
    }
    return undefined;
  }

  /** Undefined unless the real engine refuses the request. */
  async confirmRefusal(people: People, example: Example, request: Attributes): Promise<Confirmed | undefined> {
    const user = userOfExample(this.model, people, example);
    const step = { route: 'direct', people, request, doubts: [] } as const;
    const cast = new Map([[people, user]]);
    for (const at of momentsOf([example], this.earliest)) {
      const { result, reason } = await this.ask(step, cast, at);
      if (result !== 'allow') return { start: user, at, steps: [{ ...step, by: reason }], routes: [], cast };
    }
    return undefined;
  }

  private async confirmSteps(path: Path, cast: Confirmed['cast'], at: number): Promise<ConfirmedStep[] | undefined> {
    const steps: ConfirmedStep[] = [];
    for (const step of path) {
      const request = requestOf(step, cast);
      if (!request) continue;
      const { result, reason, by } = await this.ask({ ...step, request }, cast, at, path);
      if (result !== 'allow') return undefined;
      // Being anonymous takes no request of its own, so the first that is made that way shows the route.
      const route =
        steps.length === 0 && path[0]?.route === 'anonymous' && step.route === 'direct' ? 'anonymous' : step.route;
      steps.push({ ...step, route, request, by: by === 'RBAC' || reason === '' ? reason || by : `${by}: ${reason}` });
    }
    return steps;
  }

  private ask(
    { people, source, request, opening }: Step & { request: Attributes },
    cast: Confirmed['cast'],
    at: number,
    path: Path = [],
  ): ReturnType<Simulation['decide']> {
    const { engine, front, rbac, clock } = this.simulation;
    const user = cast.get(people) ?? userNamed('');
    const { caller = people, constraint } = people.acting ?? {};
    const callingUser = cast.get(caller) ?? user;
    const asked: ClusterRequest = { requestId: 'witness', user: callingUser, ...withNameSelector(request) };
    // An inner check is asked about the one who is impersonated, and about nobody else.
    if (isInnerCheck(request.resource)) asked.user = user;
    else if (people.acting)
      Object.assign(asked, { actAs: { ...user, groups: namedGroupsOf(user, constraint) }, constraint });
    const goesRound = this.model.goesRound(caller, callingUser.username, request);
    const ofCaller = people.acting || opening === 'impersonate' ? gainedBy(path, caller) : [];
    const before = ofCaller.reduce(
      (sofar: Rbac | undefined, gained) => new WithBinding(sofar, gained, callingUser),
      rbac,
    );
    const rbacThen = source?.isNew ? new WithBinding(before, source, user) : before;
    clock.at = at;
    return new Simulation(goesRound ? undefined : engine, [goesRound ? NO_FRONT : front], rbacThen, clock).decide(
      asked,
    );
  }
}

function routesOf(path: Path): string[] {
  const routes = path.map(({ route }) => route).filter((route) => route !== 'direct');
  return routes.filter((route, index) => route !== routes[index - 1]);
}

/** A step that impersonates is shown by its question about the identity that the path really uses. */
function requestOf({ request, opening, gives }: Step, cast: Confirmed['cast']): Attributes | undefined {
  const target = opening === 'impersonate' && gives ? cast.get(gives) : undefined;
  return target ? identityChecks(userNamed(target.username), gives?.acting?.constraint)?.[0] : request;
}

/** A list has a name only by a field selector, which a policy can see. */
function withNameSelector(request: Attributes): Attributes {
  const { resource } = request;
  if (!resource?.name || (resource.verb !== 'list' && resource.verb !== 'watch')) return request;
  return {
    resource: { ...resource, fieldSelector: [{ key: 'metadata.name', operator: 'In', values: [resource.name] }] },
  };
}
