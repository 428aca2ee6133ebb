/** The routes that get an object's content with no request for it: by a pod, a node or an admission webhook. */
import { NODE_PREFIX } from '../../../kubernetes/model/impersonation.js';
import { reaches } from '../../../kubernetes/model/request-set.js';
import { isBuiltIn } from '../../../kubernetes/model/sent-requests.js';
import { admits } from '../../../kubernetes/model/target-set.js';
import type { Attributes } from '../../../kubernetes/model/target.js';
import { inGroup } from '../model/formula.js';
import { ANY_NODE } from '../model/names.js';
import { NODES, type People } from '../model/people.js';
import { isElsewhere, parentOf } from '../model/search.js';
import { joinNamed } from '../model/values.js';
import type { Ability } from './abilities.js';
import type { CertificateRoutes } from './certificate-routes.js';
import { ANY_KUBELET } from './identities.js';
import { type Able, joinPaths, Meeting, type Path, placeOf, type Step, type Trail } from './steps.js';
import { BY_NODE, listRequests, set } from './table.js';
import { EVERY_NAMESPACE, type TokenRoutes } from './token-routes.js';

const POD_SECURITY = 'pod-security.kubernetes.io/enforce';
const READS = 'get list watch';
const WRITES = 'create update patch delete deletecollection';

const CHANGES_BINDINGS = {
  cause:
    'whoever can change what others write may change a role or a binding; take that right away, or accept the route admission',
};

const REACHES_BRIDGE = {
  cause: "whoever has a node may get into the bridge's pods on it; close the way to a node, or accept the route node",
};

export class PodRoutes {
  /** A namespace that someone can create is under the empty key. */
  private readonly relabelling = new Meeting<Path, Able>((relabelled, pod) =>
    this.breakOut({ ...pod, path: joinPaths(relabelled, pod.path) }, []),
  );
  private readonly remaking = new Meeting<Path, Path>((created, deleted) =>
    this.remade.addLeft(deleted.at(-1)?.request?.resource?.namespace ?? '', joinPaths(deleted, created)),
  );
  private readonly remade = new Meeting<Path, Able>((remade, pod) => {
    const cause = `someone may delete the Namespace "${placeOf(pod)}", and create it again with no Pod Security label; take one of those rights away`;
    this.breakOut({ ...pod, path: joinPaths(remade, pod.path) }, [{ cause }]);
  });
  private isGoalOnNode: boolean | undefined;

  constructor(
    private readonly trail: Trail,
    private readonly tokens: TokenRoutes,
    private readonly certificates: CertificateRoutes,
  ) {}

  /** Whoever has a node's name and group is that node. */
  beNode(people: People, path: Path): void {
    const { model } = this.trail.abilities;
    const named = joinNamed([people.named.username]);
    const names = people.name
      ? [people.name]
      : [ANY_NODE, ...named.values, ...model.space.standIns.find(named, ANY_NODE)];
    const ofNodes = names.filter((name) => name.startsWith(NODE_PREFIX));
    const name = model.findExample(people, ofNodes, () => inGroup(NODES))?.name;
    if (name) this.holdNode(this.trail.extend({ people, path }, { route: 'node', doubts: [], name }));
  }

  runPod(able: Able): void {
    const { trail } = this;
    const { opening } = able.ability;
    const namespace = placeOf(able);
    const writes = opening !== 'enterPod';
    const route = writes ? 'workload' : 'exec';
    const path = trail.take(able, route);
    if (path && trail.isNew(`pod ${namespace} ${route}`)) {
      if (!isElsewhere(trail.goal, namespace)) this.arriveByPod(able, route);
      this.tokens.holdAccounts(namespace, path);
    }
    if (!trail.mayTake(able, 'node')) return;
    // A RoleBinding goes with its namespace, and any other source is still there when that is made again.
    const outlivesNamespace = able.source.namespace === '' || !able.source.rights.rules;
    if (writes && outlivesNamespace) this.remade.addRight(namespace, able);
    if (path && (!writes || outlivesNamespace)) trail.spend(namespace, opening);
    if (!path || trail.isNew(`may break out ${namespace} ${opening}`)) this.tryPrivileged(able);
  }

  changeNamespace(able: Able): void {
    const { opening, request } = able.ability;
    const path = this.trail.takeOnce(able, 'node');
    if (!path) return;
    if (opening === 'deleteNamespace') return this.remaking.addRight('', path);
    if (request.resource?.verb !== 'create') return this.relabelling.addLeft(placeOf(able), path);
    this.relabelling.addLeft('', path);
    // That route is always in doubt, so it needs no witness, and one creator is enough.
    if (this.trail.isNew('creates namespaces')) this.remaking.addLeft('', path);
  }

  /** A node is taken to hold every Secret and service account, and to reach into every pod. */
  holdNode(path: Path | undefined): void {
    const last = path?.at(-1);
    if (!path || !last) return;
    this.isGoalOnNode ??= (this.findContent(EVERY_NAMESPACE) ?? this.findInGoal(BY_NODE)) !== undefined;
    if (this.isGoalOnNode) this.trail.arrive(path);
    this.tokens.holdAccounts(EVERY_NAMESPACE, path);
    this.trail.hold(ANY_KUBELET, [...path.slice(0, -1), { ...last, gives: ANY_KUBELET }]);
    this.certificates.addNode(path);
    if (this.trail.abilities.setup.hasBridge)
      this.trail.arrive(
        this.trail.extend({ people: last.people, path }, { route: 'bridge', doubts: [REACHES_BRIDGE] }),
      );
  }

  interceptWrites(able: Able): void {
    const { trail } = this;
    const { opening } = able.ability;
    const path = trail.take(able, 'admission');
    const onlySees = opening === 'watchWrites' || opening === 'quoteWrites';
    const verbs = onlySees ? READS : `${READS} ${WRITES}`;
    const isInGoal = this.findInGoal(listRequests(set(verbs, '*', '*'))) !== undefined;
    // A conversion webhook sees and changes custom objects, and deleting their definition deletes them.
    if (isInGoal && (opening !== 'convert' || this.definesGoal(able.ability))) trail.arrive(path);
    // A validating webhook sees the tokens that are written to Secrets, and a mutating one can change any pod.
    if (onlySees) this.tokens.holdAccounts(EVERY_NAMESPACE, path);
    if (opening !== 'changeWrites') return;
    this.holdNode(path);
    if (!isInGoal) trail.arrive(trail.take(able, 'admission', { doubts: [...able.ability.doubts, CHANGES_BINDINGS] }));
  }

  private arriveByPod(able: Able, route: 'workload' | 'exec'): void {
    const namespace = placeOf(able);
    const mounts = this.findContent(namespace);
    const makes = route === 'workload' ? listRequests(set('create', '', 'pods', { namespaces: [namespace] })) : [];
    if (mounts ?? this.findInGoal(makes)) this.trail.arrive(this.trail.take(able, route, { mounts }));
  }

  /** Whether the definitions that the ability changes may be those of a resource in the goal. */
  private definesGoal({ isWide, request }: Ability): boolean {
    const { apiGroups = ['*'], resources = [] } = this.trail.goal;
    const parents = resources.map(parentOf);
    const [plural = '', ...group] = request.resource?.name.split('.') ?? [];
    if (!isWide) return admits(parents, plural) && admits(apiGroups, group.join('.'));
    return apiGroups.some(
      (apiGroup) => apiGroup !== '' && parents.some((resource) => !isBuiltIn({ apiGroup, resource })),
    );
  }

  private tryPrivileged(pod: Able): void {
    const { abilities } = this.trail;
    const namespace = placeOf(pod);
    const known = abilities.model.cluster.objects.namespaces.get(namespace);
    const isUnnamed = abilities.unnamedNamespaces.has(namespace);
    const cause = isUnnamed
      ? 'a pod could be privileged in a namespace that the files lack; limit that right to named namespaces, or accept the route node'
      : `the files lack the Namespace "${namespace}", whose Pod Security label decides whether a pod can take over its node; add it with --rbac`;
    if (!/^(baseline|restricted)$/.test(known?.labels?.[POD_SECURITY] ?? ''))
      this.breakOut(pod, known ? [] : [{ cause }]);
    this.relabelling.addRight(namespace, pod);
    if (isUnnamed && pod.ability.opening !== 'enterPod') this.relabelling.addRight('', pod);
  }

  private breakOut(pod: Able, doubts: Step['doubts']): void {
    this.holdNode(this.trail.take(pod, 'node', { doubts: [...pod.ability.doubts, ...doubts] }));
  }

  private findInGoal(requests: readonly Attributes[]): Attributes | undefined {
    return requests.find((request) => reaches(this.trail.goal, request));
  }

  private findContent(namespace: string): Attributes | undefined {
    return this.findInGoal(listRequests(set(READS, '', 'secrets configmaps', { namespaces: [namespace] })));
  }
}
