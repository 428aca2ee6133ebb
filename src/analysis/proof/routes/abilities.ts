/** Which routes a source opens for some people. Namespaces and holders that no rule tells apart are worked out once. */
import { BRIDGE_NAMESPACE } from '../../../kubernetes/model/exemptions.js';
import { isReview } from '../../../kubernetes/model/actions.js';
import { partsOf, type People as Listed, type RequestSet } from '../../../kubernetes/model/request-set.js';
import { isServed } from '../../../kubernetes/model/sent-requests.js';
import type { Attributes } from '../../../kubernetes/model/target.js';
import { groupBy } from '../../../support/groups.js';
import { remember } from '../../../support/remember.js';
import { accountNamespacesOf, exactly, type Slice } from '../model/concerns.js';
import type { Model } from '../model/model.js';
import type { People } from '../model/people.js';
import { USUAL } from '../model/request-classes.js';
import { bestOf, type Finding, isElsewhere, SetSearch } from '../model/search.js';
import { listBoundAccounts, type Rights, type Source } from '../model/sources.js';
import { joinNamed } from '../model/values.js';
import { listComparedNames, nameComparedNamespaces } from './compared-names.js';
import { listTriggers } from './controller-routes.js';
import { listOpenings, type Opening, type OpeningName, type Setup } from './table.js';

export interface Ability extends Finding {
  opening: OpeningName;
}

type IsSpent = (namespace: string, opening: OpeningName) => boolean;

/** The namespaces that the table of routes itself names. */
const SPECIAL_NAMESPACES = ['kube-system', BRIDGE_NAMESPACE];

/** Only an update or a patch asks about a create with a name. */
function isInnerCreate({ request: { resource } }: Finding): boolean {
  return resource?.verb === 'create' && resource.subresource === '' && resource.name !== '';
}

/** Leaves out what the table's sets cover only because a set is a product of its lists. */
function doesSomething(opening: OpeningName, { request: { resource }, isWide }: Finding): boolean {
  if (!resource) return false;
  const { namespace, name } = resource;
  if (opening === 'writeBootstrapToken') return isWide || /^bootstrap-token-[a-z0-9]{6}$/.test(name);
  if (opening === 'impersonate') return isServed(resource);
  if (opening === 'changeBridge')
    return (
      resource.resource !== 'events' &&
      !isReview(resource) &&
      (namespace !== '' || !/^(nodes|namespaces)$/.test(resource.resource))
    );
  if (opening === 'approve') return name !== '';
  if (opening === 'escalate') return (resource.resource === 'clusterroles') === (namespace === '');
  return opening !== 'bind' || namespace !== '' || resource.resource === 'clusterroles';
}

function bestOfEachWidth(findings: readonly Finding[]): Finding[] {
  return [...groupBy(findings, ({ isWide }) => isWide).values()].flatMap((alike) => bestOf(alike) ?? []);
}

/** The same request in another namespace of its class. */
function moveTo(namespace: string, request: Attributes): Attributes {
  const { resource } = request;
  if (!resource || resource.namespace === namespace) return request;
  const name = resource.resource === 'namespaces' && resource.apiGroup === '' ? namespace : resource.name;
  return { resource: { ...resource, namespace, name } };
}

export class Abilities {
  readonly openings: Map<OpeningName, Opening>;
  /** Those in the files or the rules, and then one for each class of the others. */
  readonly namespaces: string[];
  readonly unnamedNamespaces: ReadonlySet<string>;
  private readonly searches = new Map<RequestSet, SetSearch>();
  private readonly possible = new Map<Rights, [OpeningName, Opening][]>();
  private readonly byClass = new Map<string, Map<OpeningName, Ability[]>>();
  private readonly byRules = new Map<string, Ability[]>();
  private readonly ofWholeCluster = new Map<string, Ability[]>();
  private readonly reaching = new WeakMap<RequestSet, Map<string, Finding[]>>();

  /** `goals`, `first` and `who` are the requests, the namespaces and the people that the questions are about. */
  constructor(
    readonly model: Model,
    readonly setup: Setup,
    private readonly goals: readonly RequestSet[],
    first: readonly string[],
    who: readonly Listed[],
  ) {
    this.openings = listOpenings(setup);
    const { cluster, space } = model;
    const inFiles = [
      ...cluster.objects.namespaces.keys(),
      ...accountNamespacesOf(cluster.rbac.subjects.map(({ name }) => name)),
      ...[...cluster.objects.serviceAccounts.values(), ...cluster.rbac.grants, ...listBoundAccounts(cluster)].map(
        ({ namespace }) => namespace,
      ),
    ];
    const inNames = space.chain
      .named('username')
      .values.flatMap((name) => /^system:serviceaccount:([^:]+):/.exec(name)?.[1] ?? []);
    const ofObjects = this.listComparedWith('principal.namespace');
    const named = joinNamed([
      exactly([...first, ...inFiles, ...inNames, ...ofObjects]),
      nameComparedNamespaces(model, who),
      space.chain.named('namespace'),
      space.chain.named('principal.namespace'),
    ]);
    const unnamed = space.standIns.find(named, USUAL.namespace);
    this.unnamedNamespaces = new Set(unnamed);
    this.namespaces = [...new Set([...named.values, ...SPECIAL_NAMESPACES, ...unnamed])].filter(Boolean);
  }

  listComparedWith(part: 'principal.name' | 'principal.namespace'): string[] {
    const { model, goals, setup } = this;
    const steps = [...this.openings.values()].flatMap(({ sets }) => sets);
    return listComparedNames(model, part, goals, [...steps, ...listTriggers(setup.workloads)]);
  }

  /** What the source lets the people do that opens a route. An opening that `isSpent` there is not worked out. */
  *of(people: People, source: Source, isSpent: IsSpent): Generator<Ability, void> {
    if (source.namespace !== '') return yield* this.listIn(source.namespace, people, source, isSpent);
    const everywhere = remember(this.ofWholeCluster, this.keyOf(people, source), () =>
      ['', ...this.namespaces].flatMap((namespace) => [...this.listIn(namespace, people, source, () => false)]),
    );
    this.model.work.spend(everywhere.length);
    for (const ability of everywhere)
      if (!isSpent(ability.request.resource?.namespace ?? '', ability.opening)) yield ability;
  }

  /** Those that the rights could have a request of. */
  openingsOf(rights: Rights): [OpeningName, Opening][] {
    return remember(this.possible, rights, () =>
      [...this.openings].filter(([, { sets }]) => sets.some((set) => this.search(set).mayFind(rights))),
    );
  }

  /** False if the rights have no request of the set, whoever holds them. */
  mayReach(set: RequestSet, rights: Rights): boolean {
    return this.search(set).mayFind(rights);
  }

  /** A request of the set that the source lets the people make. */
  findIn(set: RequestSet, people: People, source: Source): Finding | undefined {
    const { namespace } = source;
    if (isElsewhere(set, namespace)) return undefined;
    const isNamed = partsOf(set).some(
      (part) => part.namespaces?.includes(namespace) || part.resourceNames?.includes(namespace),
    );
    const key = `${this.keyAmong([set], people, source, namespace)} ${isNamed && namespace}`;
    const known = remember(this.reaching, set, () => new Map<string, Finding[]>());
    const [found] = remember(known, key, () =>
      [bestOf(this.search(set).find(people, source, namespace || undefined)) ?? []].flat(),
    );
    return found && namespace ? { ...found, request: moveTo(namespace, found.request) } : found;
  }

  /** The same ability for another name, if the source is good for that too. */
  forName(people: People, source: Source, ability: Ability, name: string): Ability | undefined {
    const { model } = this;
    const asked = ability.request.resource;
    if (!asked) return undefined;
    const request = { resource: { ...asked, name } };
    const isAlike =
      ability.isWide &&
      asked.name !== '' &&
      !people.acting?.admits &&
      model.names.classOf('name', name) === model.names.classOf('name', asked.name);
    const doubts = isAlike ? ability.doubts : model.tryBy(people, source, request)?.doubts;
    return doubts && { ...ability, request, doubts };
  }

  private *listIn(namespace: string, people: People, source: Source, isSpent: IsSpent): Generator<Ability, void> {
    const openings = this.openingsOf(source.rights);
    if (openings.length === 0) return;
    const key = `${this.keyOf(people, source)} ${this.classOf(namespace, people, source)}`;
    const known = remember(this.byClass, key, () => new Map<OpeningName, Ability[]>());
    for (const [opening, own] of openings) {
      if (isSpent(namespace, opening)) continue;
      this.model.work.spend();
      const abilities = remember(known, opening, () =>
        remember(this.byRules, `${opening} ${this.keyAmong(own.sets, people, source, namespace)}`, () =>
          this.workOut(people, source, namespace, opening, own),
        ),
      );
      for (const { request, isWide, doubts } of abilities)
        yield { request: moveTo(namespace, request), isWide, doubts, opening };
    }
  }

  private search(set: RequestSet): SetSearch {
    return remember(this.searches, set, () => new SetSearch(this.model, set));
  }

  private keyOf(people: People, { holder, rights }: Source): string {
    return `${this.model.keyOf(people, holder)} ${rights.id}`;
  }

  /** As `keyOf` with `classOf`, by only the rules that could apply to the sets there. Far more share it, but it is slower. */
  private keyAmong(sets: readonly RequestSet[], people: People, source: Source, namespace: string): string {
    const slices = sets.map((set) => this.search(set).sliceOf(source.rights).inNamespace(namespace));
    const keys = slices.map(
      (slice) => `${this.model.keyOf(people, source.holder, slice)} ${this.classOf(namespace, people, source, slice)}`,
    );
    return `${source.rights.id} ${keys.join('\0')}`;
  }

  private classOf(namespace: string, { acting }: People, { rights }: Source, slice?: Slice): string {
    // What a caller may do as someone else can differ from one namespace to the next.
    if (acting?.admits || namespace === '' || SPECIAL_NAMESPACES.includes(namespace) || rights.names.has(namespace))
      return `=${namespace}`;
    const { names } = this.model;
    return `${names.classOf('namespace', namespace, slice)} ${names.classOf('name', namespace, slice)}`;
  }

  private *find(
    people: People,
    source: Source,
    namespace: string,
    opening: OpeningName,
    { sets, doubtIfNamed }: Opening,
  ): Generator<Finding> {
    for (const set of sets) {
      if (namespace && set.namespaces?.includes(namespace) === false) continue;
      for (const finding of this.search(set).find(people, source, namespace)) {
        if (!doesSomething(opening, finding)) continue;
        if (!isInnerCreate(finding) && (finding.isWide || !doubtIfNamed)) yield finding;
        else if (doubtIfNamed) yield { ...finding, doubts: [...finding.doubts, doubtIfNamed] };
      }
    }
  }

  private workOut(people: People, source: Source, namespace: string, opening: OpeningName, own: Opening): Ability[] {
    const { scope, goesByName, doubt } = own;
    if (scope === (namespace ? 'cluster' : 'namespace')) return [];
    const findings = this.find(people, source, namespace, opening, own);
    const kept = goesByName ? [...findings] : [bestOf(findings) ?? []].flat();
    return (opening === 'readSecret' ? bestOfEachWidth(kept) : kept).map((finding) => ({
      ...finding,
      opening,
      doubts: doubt ? [...finding.doubts, doubt] : finding.doubts,
    }));
  }
}
