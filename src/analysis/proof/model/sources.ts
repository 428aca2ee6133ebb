/** Everything that could allow a request: RBAC's bindings, and the chain's allows. */
import { MASTERS } from '../../../kubernetes/model/cluster-request.js';
import type { PolicyRule, RbacRole } from '../../../kubernetes/model/rbac-objects.js';
import { type Grant, keyOf, type Subject, subjectOfUsername } from '../../../kubernetes/model/rbac.js';
import { partsOf } from '../../../kubernetes/model/request-set.js';
import type { TargetSet } from '../../../kubernetes/model/target-set.js';
import { addTo, groupBy } from '../../../support/groups.js';
import { remember } from '../../../support/remember.js';
import type { ClusterModel } from '../../cluster/cluster-model.js';
import { subjectsOf } from '../../lint/rule-lint.js';
import type { ChainModel } from './chain-model.js';
import type { Doubt } from './formula.js';
import { findGaps, type Gap, HOW_TO_ADD, listSureRules } from './role-gaps.js';

/** Equal rights are one object, however many roles spell them out. */
export interface Rights {
  id: number;
  sets: readonly TargetSet[];
  /** Set for RBAC's, which allow all of `sets`. For the chain's, the chain decides. */
  rules?: readonly PolicyRule[] | undefined;
  names: ReadonlySet<string>;
}

export interface Source {
  /** Absent if it may be for anyone. */
  holder: Subject | undefined;
  /** Empty for the whole cluster. */
  namespace: string;
  rights: Rights;
  /** The role or the rule, as reports name it. */
  from: string;
  grant?: Grant | undefined;
  doubt?: Doubt | undefined;
  /** Set if a route has made it, so that the files lack it. */
  isNew?: boolean;
}

const NOTHING = { verbs: ['*'], apiGroups: [], resources: [], resourceNames: [], nonResourceURLs: [] };
export const EVERYTHING: readonly PolicyRule[] = [
  { ...NOTHING, apiGroups: ['*'], resources: ['*'] },
  { ...NOTHING, nonResourceURLs: ['*'] },
];

function toSet({ verbs, apiGroups, resources, resourceNames, nonResourceURLs }: PolicyRule): TargetSet {
  if (nonResourceURLs.length > 0)
    return { verbs, nonResourceURLs: nonResourceURLs.map((url) => url.replace(/\*+$/, '*')) };
  return { verbs, apiGroups, resources, resourceNames: resourceNames.length > 0 ? resourceNames : undefined };
}

export class RightsTable {
  private readonly sets = new Map<string, TargetSet>();
  private readonly byText = new Map<string, Rights>();
  private readonly byRules = new WeakMap<readonly PolicyRule[], Rights>();

  ofRules(rules: readonly PolicyRule[]): Rights {
    return remember(this.byRules, rules, () => this.ofSets(rules.map(toSet), rules));
  }

  ofSets(given: readonly TargetSet[], rules?: readonly PolicyRule[]): Rights {
    const texts = new Map(given.map((set) => [JSON.stringify(set), set]));
    return remember(this.byText, `${!rules} ${[...texts.keys()].join()}`, () => ({
      id: this.byText.size,
      sets: [...texts].map(([text, set]) => remember(this.sets, text, () => set)),
      rules,
      names: new Set(given.flatMap(({ resourceNames = [] }) => resourceNames)),
    }));
  }
}

/** A binding can also name a service account as a user. */
export function listBoundAccounts({ rbac }: ClusterModel): Subject[] {
  return rbac.subjects
    .map((subject) => (subject.kind === 'User' ? subjectOfUsername(subject.name) : subject))
    .filter(({ kind }) => kind === 'ServiceAccount');
}

/** Says whether a role that the files lack is taken to give this subject nothing. */
export type IsMissingRoleAccepted = (subject: Subject | undefined) => boolean;

export class Sources {
  readonly all: Source[] = [];
  /** Those with no holder are under the empty key. */
  readonly byHolder = new Map<string, Source[]>();
  readonly ofGroupsByNamespace = new Map<string, Source[]>();
  private readonly byHolderAndNamespace = new Map<string, Map<string, Source[]>>();
  private readonly gaps: Map<RbacRole, Gap[]>;
  private readonly sureRules: Map<RbacRole, PolicyRule[]>;

  constructor(
    { rbac, objects }: ClusterModel,
    chain: ChainModel,
    readonly table: RightsTable,
    readonly isMissingRoleAccepted: IsMissingRoleAccepted,
  ) {
    this.gaps = findGaps(rbac);
    this.sureRules = new Map([...this.gaps.keys()].map((role) => [role, listSureRules(rbac, role)]));
    const masters: Subject = { kind: 'Group', name: MASTERS, namespace: '' };
    this.add({ holder: masters, namespace: '', rights: table.ofRules(EVERYTHING), from: MASTERS });
    for (const holder of rbac.subjects)
      for (const grant of rbac.grantsOf(holder)) this.addGrant(holder, grant, objects);
    if (chain.front.canGrant) this.addChain(chain);
  }

  of(holder: Subject | undefined): readonly Source[] {
    return this.byHolder.get(holder ? keyOf(holder) : '') ?? [];
  }

  ofUser(username: string): readonly Source[] {
    return this.of({ kind: 'User', name: username, namespace: '' });
  }

  inNamespace(holder: Subject | undefined, namespace: string): readonly Source[] {
    const make = (): Map<string, Source[]> => groupBy(this.of(holder), (source) => source.namespace);
    return remember(this.byHolderAndNamespace, holder ? keyOf(holder) : '', make).get(namespace) ?? [];
  }

  get rolesWithGaps(): Iterable<RbacRole> {
    return this.gaps.keys();
  }

  /** What the role may also give to this subject, though the files do not show it. */
  listDoubtful(role: RbacRole, subject: Subject | undefined): { rights: Rights; doubt: Doubt }[] {
    return (this.gaps.get(role) ?? [])
      .filter(({ isMissing }) => !isMissing || !this.isMissingRoleAccepted(subject))
      .map(({ rules = EVERYTHING, cause }) => ({ rights: this.table.ofRules(rules), doubt: { cause } }));
  }

  private add(source: Source): void {
    this.all.push(source);
    addTo(this.byHolder, source.holder ? keyOf(source.holder) : '', source);
    if (source.holder?.kind === 'Group' && source.rights.rules)
      addTo(this.ofGroupsByNamespace, source.namespace, source);
  }

  private addGrant(holder: Subject, grant: Grant, { roles }: ClusterModel['objects']): void {
    const { namespace, missingRole, binding, source, rules } = grant;
    const { kind, name } = source.roleRef;
    const from = `${kind} ${name}`;
    if (missingRole && !this.isMissingRoleAccepted(holder)) {
      const cause = `the files lack ${missingRole}, which ${binding} binds; ${HOW_TO_ADD}`;
      return this.add({ holder, namespace, rights: this.table.ofRules(EVERYTHING), from, grant, doubt: { cause } });
    }
    const role = kind === 'ClusterRole' ? roles.get(`${kind} /${name}`) : undefined;
    const sure = (role && this.sureRules.get(role)) ?? rules;
    this.add({ holder, namespace, rights: this.table.ofRules(sure), from, grant });
    for (const doubtful of role ? this.listDoubtful(role, holder) : [])
      this.add({ holder, namespace, from, grant, ...doubtful });
  }

  private addChain({ entries, rules }: ChainModel): void {
    const forAnyone = new Map<string, TargetSet[]>();
    for (const { entry, isComplete } of entries) {
      if (isComplete || !entry.may.includes('allow')) continue;
      for (const set of (entry.match ?? [{}]).flatMap(partsOf)) addTo(forAnyone, '', withoutPlaces(set));
    }
    for (const { rule, entry, concerns } of rules) {
      if (rule.effect !== 'allow' || !entry.entry.may.includes('allow')) continue;
      for (const { set } of concerns) {
        const rights = this.table.ofSets([withoutPlaces(set)]);
        for (const namespace of set.namespaces ?? ['']) {
          for (const holder of subjectsOf(rule)) this.add({ holder, namespace, rights, from: rule.place });
          // A policy's summary names whom it is mainly for, and its conditions may let in others.
          if (rule.cedar) addTo(forAnyone, namespace, withoutPlaces(set));
        }
      }
    }
    for (const [namespace, sets] of forAnyone) {
      this.add({ holder: undefined, namespace, rights: this.table.ofSets(sets), from: 'the chain' });
    }
  }
}

function withoutPlaces({
  verbs,
  apiGroups,
  resources,
  resourceNames,
  nonResourceURLs,
  subresourcesOf,
}: TargetSet): TargetSet {
  return { verbs, apiGroups, resources, resourceNames, nonResourceURLs, subresourcesOf };
}
