/** Which rules could apply to a request that is only partly chosen, and which values they tell apart. */
import { AUTHENTICATION } from '../../../kubernetes/model/impersonation.js';
import { partsOf, type RequestSet } from '../../../kubernetes/model/request-set.js';
import { admits, hasResources, hasUrls, type TargetSet } from '../../../kubernetes/model/target-set.js';
import { addTo } from '../../../support/groups.js';
import { remember } from '../../../support/remember.js';
import { joinNamed, type Named, namedByPrefixes } from './values.js';
import type { Work } from './work.js';

export const VARIABLES = [
  'verb',
  'apiGroup',
  'resource',
  'subresource',
  'namespace',
  'name',
  'path',
  'username',
  'principal.name',
  'principal.namespace',
] as const;
export type Variable = (typeof VARIABLES)[number];

export interface Concern {
  /** Holds every request that its rule could apply to. */
  set: TargetSet;
  named: Partial<Record<Variable, Named | undefined>>;
  /** The groups that it tells apart. */
  groups?: readonly string[];
  /** The namespaces of the service accounts that `principal.name` is about. Absent means any. */
  accountNamespaces?: readonly string[] | undefined;
  /** Set if its rule compares two variables, so that what is named for one matters to the other. */
  isLinking?: boolean;
  /** Its rule's number in the chain. */
  rule?: number;
}

/** A request so far. */
export type Choice = Partial<Record<'apiGroup' | 'resource' | 'subresource' | 'verb' | 'namespace' | 'path', string>>;

export const exactly = (values: readonly string[] = []): Named => ({
  values: values.filter((value) => value !== '*'),
  patterns: [],
});

export function concernOfTargets(set: TargetSet): Concern {
  const split = [...(set.resources ?? []), ...(set.subresourcesOf ?? [])].map((text) => /^([^/]*)\/?(.*)$/s.exec(text));
  return {
    set,
    named: {
      verb: exactly(set.verbs),
      apiGroup: exactly(set.apiGroups),
      resource: exactly(split.map((parts) => parts?.[1] ?? '')),
      subresource: exactly(split.map((parts) => parts?.[2] ?? '')),
      namespace: exactly(set.namespaces),
      name: { values: set.resourceNames ?? [], patterns: [] },
      path: namedByPrefixes(set.nonResourceURLs ?? []),
    },
  };
}

export function concernsOfSet(set: RequestSet): Concern[] {
  const groups = [...(set.groups ?? []), ...(set.except?.groups ?? [])];
  const people = {
    username: exactly([...(set.users ?? []), ...(set.except?.users ?? [])]),
    'principal.namespace': exactly(accountNamespacesOf(groups)),
  };
  return partsOf(set)
    .map(concernOfTargets)
    .map((concern) => ({ ...concern, groups, named: { ...concern.named, ...people } }));
}

export function accountNamespacesOf(groups: readonly string[]): string[] {
  return groups.flatMap((group) => /^system:serviceaccounts:(.+)$/.exec(group)?.[1] ?? []);
}

function mayNameResource({ resources }: TargetSet, { resource = '', subresource }: Choice): boolean {
  return (
    resources?.some((listed) => {
      const [parent, part] = listed.split('/');
      return (parent === '*' || parent === resource) && (part === undefined || subresource !== '');
    }) ?? true
  );
}

/** A front also asks about a request by these verbs, and a deny of `impersonate` stops the constrained verbs. */
function mayNameVerb({ verbs }: TargetSet, { verb = '', subresource }: Choice): boolean {
  if (!verbs || admits(verbs, verb) || verbs.some((listed) => listed.startsWith('impersonate-on:'))) return true;
  if (verb.startsWith('impersonate')) return verbs.includes('impersonate');
  if (subresource && verbs.includes('get')) return true;
  return (verb === 'update' || Boolean(subresource)) && verbs.includes('create');
}

/** It errs towards yes. Constrained impersonation asks in its own API group about what rules name in the core group. */
export function mayConcern(set: TargetSet, choice: Choice): boolean {
  const { apiGroup, resource, verb, namespace, path } = choice;
  if (verb !== undefined && !mayNameVerb(set, choice)) return false;
  if (path !== undefined) return hasUrls(set);
  if (!hasResources(set)) return false;
  const mayBeRenamed = apiGroup === AUTHENTICATION && (verb?.startsWith('impersonate:') ?? true);
  if (namespace && set.namespaces && !set.namespaces.includes(namespace)) return false;
  if (mayBeRenamed) return admits(set.apiGroups, '') || admits(set.apiGroups, AUTHENTICATION);
  if (apiGroup !== undefined && !admits(set.apiGroups, apiGroup)) return false;
  return resource === undefined || mayNameResource(set, choice);
}

/** The slices that were cut from one list of concerns. */
interface Family {
  numbers: ReadonlyMap<Concern, number>;
  byContent: Map<string, Slice>;
}

/** The chain's concerns that are left after some choices. Choices that leave the same ones share a slice, and its caches. */
export class Slice {
  readonly hasLinks: boolean;
  private readonly narrower = new Map<string, Slice>();
  private readonly namedBy = new Map<Variable, Named>();
  private readonly valuesBy = new Map<Variable, Set<string>>();
  private groups: Set<string> | undefined;
  private byNamespace: Map<string | undefined, Concern[]> | undefined;

  constructor(
    readonly concerns: readonly Concern[],
    private readonly work: Work,
    private readonly family: Family = {
      numbers: new Map(concerns.map((concern, number) => [concern, number])),
      byContent: new Map(),
    },
  ) {
    this.hasLinks = concerns.some(({ isLinking }) => isLinking);
  }

  /** `choice` has all the choices so far. */
  narrow(choice: Choice): Slice {
    return remember(this.narrower, JSON.stringify(choice), () => {
      this.work.spend(this.concerns.length);
      return this.sliceWith(this.concerns.filter(({ set }) => mayConcern(set, choice)));
    });
  }

  /** By an index, since a cluster can have thousands of namespaces and a rule for each. */
  inNamespace(namespace: string): Slice {
    if (namespace === '') return this;
    if (!this.byNamespace) {
      this.byNamespace = new Map();
      for (const concern of this.concerns) {
        for (const listed of concern.set.namespaces ?? [undefined]) addTo(this.byNamespace, listed, concern);
      }
    }
    const own = this.byNamespace.get(namespace) ?? [];
    const everywhere = this.byNamespace.get(undefined) ?? [];
    return remember(this.narrower, own.length > 0 ? `in ${namespace}` : 'elsewhere', () => {
      this.work.spend(everywhere.length + own.length);
      return this.sliceWith([...everywhere, ...own]);
    });
  }

  named(variable: Variable): Named {
    return remember(this.namedBy, variable, () => joinNamed(this.concerns.map(({ named }) => named[variable])));
  }

  namesValue(variable: Variable, value: string): boolean {
    return remember(this.valuesBy, variable, () => new Set(this.named(variable).values)).has(value);
  }

  namesGroup(group: string): boolean {
    this.groups ??= new Set(this.concerns.flatMap(({ groups = [] }) => groups));
    return this.groups.has(group);
  }

  private sliceWith(concerns: readonly Concern[]): Slice {
    const { family, work } = this;
    const content = concerns.map((concern) => family.numbers.get(concern)).join();
    return remember(family.byContent, content, () => new Slice(concerns, work, family));
  }
}
