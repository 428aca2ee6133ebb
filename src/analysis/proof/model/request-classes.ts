/** Cuts all requests into classes that every rule treats alike, one attribute at a time. */
import { AUTHENTICATION, CONSTRAINED_VERBS, NODE_PREFIX } from '../../../kubernetes/model/impersonation.js';
import { REQUEST_VERBS } from '../../../kubernetes/model/known-resources.js';
import type { ResourceNames } from '../../../kubernetes/model/resource-names.js';
import { namespacesOfKind, namingOf } from '../../../kubernetes/model/sent-requests.js';
import type { TargetSet } from '../../../kubernetes/model/target-set.js';
import { type Attributes, parseProxyName, resourceAttributes } from '../../../kubernetes/model/target.js';
import { IDENTITIES, sampleApiGroups, sampleResources, sampleSubresources } from './built-in-samples.js';
import { type Choice, type Concern, exactly, mayConcern, type Slice, type Variable } from './concerns.js';
import { joinNamed, labelOf, type Named, type StandIns, within } from './values.js';
import type { Work } from './work.js';

const RESOURCE_ORDER = ['apiGroup', 'resource', 'subresource', 'verb', 'namespace', 'name'] as const;
const URL_ORDER = ['verb', 'path'] as const;
export type Attribute = (typeof RESOURCE_ORDER)[number] | 'path';

/** How a value that no rule names is shown. */
export const USUAL: Record<Attribute, string> = {
  apiGroup: 'example.com',
  resource: 'others',
  subresource: 'other',
  verb: 'other',
  namespace: 'other-namespace',
  name: 'any-name',
  path: '/other',
};
/** A witness takes the first that works, so those that surely return the object come first. */
const VERBS = ['list', 'get', 'watch', 'create', 'patch', 'deletecollection', 'delete', 'update'];
const URL_VERBS = ['get', 'post', 'put', 'patch', 'delete'];

export interface Space {
  /** All the chain's concerns. */
  chain: Slice;
  /** What is named for any variable that a Cedar policy compares with another. */
  linked: ReadonlyMap<Variable, Named>;
  standIns: StandIns;
  resources: ResourceNames;
  work: Work;
}

export interface Search {
  /** Requests outside any of these are passed over. The last has to cover a request, and not only reach it. */
  bounds: readonly TargetSet[];
  /** What tells requests apart besides the chain. It includes the bounds. */
  concerns: readonly Concern[];
  /** The person's own name and groups, which a linked variable may equal. */
  personal: readonly string[];
  /** Leaves only this namespace. */
  namespace?: string | undefined;
}

export interface Branch {
  value: string;
  cell: Cell;
}

/** A port, or a scheme, makes another name for the same back end. */
function withPorts({ values, patterns }: Named): Named {
  const backEnds = values.map(parseProxyName);
  const unnamedPort = backEnds.reduce((most, { port = 0 }) => Math.max(most, port), 0) + 1;
  const spellings = backEnds.flatMap(({ name, port }) => [
    `${name}:${unnamedPort}`,
    ...(port === undefined ? [] : ['', 'http:', 'https:'].map((scheme) => `${scheme}${name}:${port}`)),
  ]);
  return joinNamed([{ values, patterns }, exactly([...backEnds.map(({ name }) => name), ...spellings])]);
}

/** Rules name a node by its username or by the rest of it, and the apiserver asks in both ways. */
function withNodeNames(named: Named): Named {
  const strip = (text: string): string => text.replace(NODE_PREFIX, '');
  const short = {
    values: named.values.map(strip),
    patterns: named.patterns.map(([first = '', ...rest]) => [strip(first), ...rest]),
  };
  return joinNamed([named, short, within([NODE_PREFIX], short), { values: [], patterns: [[NODE_PREFIX, '']] }]);
}

/** The request's own values that a policy could compare with another variable. */
export function linkedValuesOf({ linked }: Space, request: Partial<Record<Variable, string>>): string[] {
  return [...linked.keys()].flatMap((variable) => request[variable] || []);
}

function narrow(slice: Slice, attribute: Attribute, choice: Choice): Slice {
  if (attribute === 'name' || attribute === 'path') return slice;
  return attribute === 'namespace' ? slice.inNamespace(choice.namespace ?? '') : slice.narrow(choice);
}

/** The chain's concerns that could apply to one request. */
export function sliceOf({ chain }: Space, { resource, nonResource }: Attributes): Slice {
  if (!resource) return chain.narrow({ path: '', verb: nonResource?.verb ?? '' });
  const { apiGroup, subresource, verb, namespace } = resource;
  const kind = { apiGroup, resource: resource.resource, subresource };
  return chain
    .narrow({ apiGroup })
    .narrow(kind)
    .narrow({ ...kind, verb })
    .inNamespace(namespace);
}

/** Some requests, which agree in the attributes that have been chosen. With all of them chosen, it is one class. */
export class Cell {
  private constructor(
    private readonly space: Space,
    private readonly search: Search,
    private readonly open: readonly Attribute[],
    private readonly choice: Choice & { name?: string },
    /** The chain's concerns that could apply. */
    readonly slice: Slice,
    /** Whether the newest choice stands for values that no rule names. */
    readonly isStandIn: boolean = false,
  ) {}

  /** The requests for resources, and those for other paths. */
  static roots(space: Space, search: Search): Cell[] {
    const roots = [new Cell(space, search, RESOURCE_ORDER, {}, space.chain.narrow({}))];
    if (!search.namespace)
      roots.push(new Cell(space, search, URL_ORDER, { path: '' }, space.chain.narrow({ path: '' })));
    return roots.filter(({ choice }) => search.bounds.every((bound) => mayConcern(bound, choice)));
  }

  /** Undefined for a whole class. */
  get next(): Attribute | undefined {
    return this.open[0];
  }

  /** One request of a whole class. */
  get request(): Attributes {
    const { verb = '', path } = this.choice;
    return path === undefined
      ? { resource: resourceAttributes({ ...this.choice, apiVersion: 'v1' }) }
      : { nonResource: { verb, path } };
  }

  /** The same requests, for another person or namespace. */
  with(changes: Partial<Search>): Cell {
    return new Cell(this.space, { ...this.search, ...changes }, this.open, this.choice, this.slice);
  }

  *branches(): Generator<Branch> {
    const [attribute, ...open] = this.open;
    if (!attribute) return;
    const { space, search } = this;
    const [named, standIns] = this.listValues(attribute);
    for (const value of [...named, ...standIns]) {
      space.work.spend();
      const choice = { ...this.choice, [attribute]: value };
      if (!search.bounds.every((bound) => mayConcern(bound, choice))) continue;
      const cell = new Cell(
        space,
        search,
        open,
        choice,
        narrow(this.slice, attribute, choice),
        standIns.includes(value),
      );
      yield { value, cell };
    }
  }

  /** A branch's value as a report shows it. A stand-in is shown as its pattern, or as a star. */
  labelOf({ value, cell }: Branch): string {
    if (this.next === 'name' && this.isNamespaceObject && this.choice.namespace) return '*';
    if (!cell.isStandIn || !this.next) return value;
    return labelOf(this.named(this.next).patterns, value).replace(/^\/\*$/, '*');
  }

  /** Cuts it into whole classes, or only until `attribute` is the next to choose. */
  *cut(attribute?: Attribute): Generator<Cell> {
    if (!this.next || this.next === attribute) yield this;
    else for (const { cell } of this.branches()) yield* cell.cut(attribute);
  }

  private named(variable: Variable): Named {
    const { space, search, choice } = this;
    const own = search.concerns.filter(({ set }) => mayConcern(set, choice)).map(({ named }) => named[variable]);
    const linked = this.slice.hasLinks && space.linked.get(variable);
    const shared = linked
      ? [linked, exactly([...linkedValuesOf(space, choice), ...search.personal]), ...this.namedForLinked()]
      : [];
    const named = joinNamed([...own, this.slice.named(variable), ...shared]);
    space.work.spend(search.concerns.length + named.values.length);
    return named;
  }

  private namedForLinked(): (Named | undefined)[] {
    return this.search.concerns.flatMap(({ named }) =>
      [...this.space.linked.keys()].map((variable) => named[variable]),
    );
  }

  /** Nothing else can fit a bound that lists its values in full, so no other rule needs to be read. */
  private listedByBound(key: 'apiGroups' | 'namespaces'): readonly string[] | undefined {
    return this.search.bounds.map((bound) => bound[key]).findLast((listed) => listed && !listed.includes('*'));
  }

  private withStandIns(
    attribute: Attribute,
    first: readonly string[],
    named: Named = this.named(attribute),
  ): [string[], string[]] {
    const values = [...new Set([...first, ...named.values])].filter(
      (value) => (value !== '' || first.includes('')) && (value !== '*' || attribute === 'name'),
    );
    return [values, this.space.standIns.find({ values, patterns: named.patterns }, USUAL[attribute])];
  }

  /** The values that something names, and the stand-ins for all others. */
  private listValues(attribute: Attribute): [string[], string[]] {
    const { apiGroup = '', resource = '', subresource = '', path } = this.choice;
    switch (attribute) {
      case 'apiGroup': {
        const listed = this.listedByBound('apiGroups');
        // A guarantee on the old verb of impersonation is about the constrained ones too.
        const isExact = listed === this.search.bounds.at(-1)?.apiGroups;
        if (listed) return [[...new Set(isExact ? listed : [...listed, AUTHENTICATION])], []];
        return this.withStandIns(attribute, sampleApiGroups(this.named(attribute), this.named('resource')));
      }
      case 'resource':
        return this.withStandIns(attribute, sampleResources(apiGroup, this.named(attribute)));
      case 'subresource':
        return this.withStandIns(attribute, [
          '',
          ...sampleSubresources(resource, this.named('resource'), this.named(attribute)),
        ]);
      case 'verb': {
        if (path !== undefined) return this.withStandIns(attribute, URL_VERBS);
        const ofIdentities = ['impersonate', ...(apiGroup === AUTHENTICATION ? CONSTRAINED_VERBS : [])];
        const [verbs, others] = this.withStandIns(attribute, [
          ...VERBS,
          ...(IDENTITIES.includes(resource) ? ofIdentities : []),
        ]);
        return [
          verbs.filter(
            (verb) =>
              subresource === '' || !REQUEST_VERBS.includes(verb) || namingOf({ verb, subresource }) === 'named',
          ),
          others,
        ];
      }
      case 'namespace':
        return this.listNamespaces();
      case 'name':
        return this.listNames();
      case 'path': {
        const named = joinNamed([this.named(attribute), { values: [], patterns: [['/', '']] }]);
        const isPath = (text: string): boolean => text.startsWith('/');
        const [values, standIns] = this.withStandIns(attribute, [], named);
        return [values.filter(isPath), standIns.filter(isPath)];
      }
    }
  }

  private get isNamespaceObject(): boolean {
    return this.choice.apiGroup === '' && this.choice.resource === 'namespaces';
  }

  private listNamespaces(): [string[], string[]] {
    const { canHaveNone, canHaveOne } = namespacesOfKind(resourceAttributes(this.choice), this.space.resources);
    const only = this.search.namespace;
    if (only !== undefined) return [(only === '' ? canHaveNone : canHaveOne) ? [only] : [], []];
    const none = canHaveNone ? [''] : [];
    if (!canHaveOne) return [none, []];
    const listed = this.listedByBound('namespaces');
    if (listed) return [[...listed, ...none], []];
    // A Namespace is asked about as if it were in itself.
    const named = joinNamed([this.named('namespace'), this.isNamespaceObject ? this.named('name') : undefined]);
    const [values, standIns] = this.withStandIns('namespace', [], named);
    // A policy may compare the namespace with a username or a group, but no namespace has a colon.
    return [[...values.filter((value) => !value.includes(':')), ...none], standIns];
  }

  private listNames(): [string[], string[]] {
    const { verb = '', resource, subresource = '', namespace = '' } = this.choice;
    if (this.isNamespaceObject && namespace) return [[namespace], []];
    const naming = namingOf({ verb, subresource });
    if (naming === 'nameless') return [[''], []];
    let named = this.named('name');
    if (subresource === 'proxy') named = withPorts(named);
    if (verb.startsWith('impersonate') && (resource === 'users' || resource === 'nodes')) named = withNodeNames(named);
    const [names, standIns] = this.withStandIns('name', naming === 'named' ? [] : [''], named);
    // Only constrained impersonation asks about a star, by which it means every name.
    return [names.filter((name) => name !== '*' || verb.startsWith('impersonate:')), standIns];
  }
}
