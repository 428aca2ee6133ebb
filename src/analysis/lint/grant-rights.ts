/** Finds the rights by which a grant could outlast itself, or someone could approve in another's name. */
import { listGrantUses } from '../../config/access-plugins.js';
import type { Config } from '../../config/load.js';
import type { FrontModel } from '../../fronts/front.js';
import { ACCESS_GROUP, ROLES } from '../../kubernetes/model/access-objects.js';
import { MASTERS } from '../../kubernetes/model/cluster-request.js';
import { BRIDGE_NAMESPACE, isControlPlane } from '../../kubernetes/model/exemptions.js';
import { describeSubject, keyOf, memberOf, type Subject, usernameOf, userOf } from '../../kubernetes/model/rbac.js';
import { type Attributes, resourceAttributes } from '../../kubernetes/model/target.js';
import { groupBy, listSome } from '../../support/groups.js';
import { remember } from '../../support/remember.js';
import type { ClusterModel } from '../cluster/cluster-model.js';
import { allowsRequest, type Model } from '../proof/model/model.js';
import type { Rights } from '../proof/model/sources.js';
import { OutOfWork } from '../proof/model/work.js';
import { readPolicy, startSimulation } from '../proof/policy.js';
import { Prover } from '../proof/prover.js';
import type { Ability } from '../proof/routes/abilities.js';
import { identityChecks, userNamed } from '../proof/routes/identities.js';
import type { OpeningName } from '../proof/routes/table.js';
import { personOf } from '../proof/who-can-by-routes.js';
import type { Warning } from './codes.js';
import type { Collector } from './collector.js';
import { describeRequest } from './rule-reach.js';

/** Each alone leaves a credential, a right or a running program behind. Exec is left out, as most roles exist to give it. */
const LASTING: readonly OpeningName[] = [
  'mintToken',
  'readSecret',
  'impersonate',
  'writePod',
  'writeBinding',
  'writeRole',
  'writeApproval',
  'haveKubeletApproved',
  'writeVolume',
  'useKubelet',
  'watchWrites',
  'changeWrites',
  'requestRole',
  'changeBridge',
];
const ADMIN_GROUPS = [MASTERS, 'kubeadm:cluster-admins'];

function describeAbility({ request: { resource } }: Ability): string {
  return resource ? `${describeRequest(resource)}${resource.namespace && ` in ${resource.namespace}`}` : '';
}

function findOutlasting(prover: Prover, role: string, name: string): Warning[] {
  const { model } = prover;
  const group: Subject = { kind: 'Group', name, namespace: '' };
  const abilities = model.sources
    .of(group)
    .flatMap((source) => prover.listAbilities(personOf(model, group), source))
    .filter(({ opening, isWide }) => LASTING.includes(opening) && (isWide || opening !== 'readSecret'));
  const ways = [...groupBy(abilities, ({ opening }) => opening).values()].flatMap((alike) =>
    alike.slice(0, 1).map(describeAbility),
  );
  if (ways.length === 0) return [];
  const message = `a grant of the role ${role} can outlast itself, since its group "${name}" may ${listSome(ways)}; take those rights from the group, or deny them`;
  return [{ code: 'grant-outlasts', message, place: `role ${role}`, subjects: [group] }];
}

/** Behind the proxy no deny counts, since these requests can be made at the apiserver itself. */
function listAble(model: Model, request: Attributes): Subject[] {
  const verdicts = new Map<Rights, boolean>();
  const able = model.sources.all.filter((source) => {
    const { holder, namespace, rights } = source;
    const isThere = namespace === '' || namespace === request.resource?.namespace;
    if (!holder || !isThere || !remember(verdicts, rights, () => allowsRequest(rights, request))) return false;
    return !model.front.hearsInnerChecks || model.tryBy(personOf(model, holder), source, request) !== undefined;
  });
  model.work.spend(model.sources.all.length);
  return [...new Map(able.flatMap(({ holder }) => (holder ? [[keyOf(holder), holder] as const] : []))).values()];
}

/** Any one of these requests gives the approver's name or group. */
function listWaysToBe(approver: Subject): Attributes[] {
  const { kind, name, namespace } = approver;
  const target = kind === 'Group' ? userNamed('someone', [name]) : userNamed(userOf(approver).username);
  const constraint = kind === 'ServiceAccount' ? 'impersonate:serviceaccount' : 'impersonate:user-info';
  const checks = [undefined, constraint].flatMap((verb) => identityChecks(target, verb)?.at(-1) ?? []);
  const minting = resourceAttributes({
    verb: 'create',
    resource: 'serviceaccounts',
    subresource: 'token',
    namespace,
    name,
  });
  return kind === 'ServiceAccount' ? [...checks, { resource: minting }] : checks;
}

/** The control plane's own identities and the proxy's account can be anyone, and nothing can be done about that. */
function isTrusted(subject: Subject, front: FrontModel): boolean {
  const name = usernameOf(subject);
  if (name === undefined) return ADMIN_GROUPS.includes(subject.name) || isControlPlane(memberOf(subject.name).username);
  return isControlPlane(name) || subject.namespace === BRIDGE_NAMESPACE || front.isOwnAccount(name);
}

function* findImpersonators(model: Model, roles: readonly string[]): Generator<Warning> {
  const approvers = roles.flatMap((role) => {
    const request = {
      resource: resourceAttributes({ verb: 'approve', apiGroup: ACCESS_GROUP, resource: ROLES, name: role }),
    };
    return listAble(model, request).map((subject) => ({ subject, role }));
  });
  const found = [...groupBy(approvers, ({ subject }) => keyOf(subject)).values()].flatMap((own) => {
    const ways = own.slice(0, 1).flatMap(({ subject }) => listWaysToBe(subject));
    const impersonators = ways.flatMap((request) => listAble(model, request));
    return impersonators.flatMap((impersonator) => own.map((approver) => ({ impersonator, ...approver })));
  });
  for (const own of groupBy(found, ({ impersonator }) => keyOf(impersonator)).values()) {
    const impersonator = own[0]?.impersonator;
    if (!impersonator || isTrusted(impersonator, model.front)) continue;
    const whom = listSome([...new Set(own.map(({ subject }) => describeSubject(subject)))], 2);
    const what = listSome([...new Set(own.map(({ role }) => role))], 2);
    const message = `${describeSubject(impersonator)} can act as ${whom} at the apiserver, and so approve any request for ${what}, their own too; take that right away, or accept it`;
    yield { code: 'approver-impersonation', message, place: describeSubject(impersonator), subjects: [impersonator] };
  }
}

export async function checkGrantRights(
  config: Config,
  front: FrontModel,
  cluster: ClusterModel,
  collector: Collector,
): Promise<void> {
  const roles = listGrantUses(config).flatMap((use) => [...use.roles]);
  if (roles.length === 0) return;
  const { at, accepted, file } = collector;
  const policy = await readPolicy(config, front, cluster);
  const simulation = await startSimulation(policy, cluster);
  try {
    const prover = new Prover({ cluster, policy, simulation, accepted, workloads: file.workloads, namespaces: [], at });
    collector.warnOfSome(
      roles.flatMap(([role, { group }]) => findOutlasting(prover, role, group)),
      'grants',
    );
    const approved = roles.flatMap(([role, { approvals }]) => (approvals > 0 ? role : []));
    collector.warnOfSome(findImpersonators(prover.model, approved), 'approvers');
    collector.covered.push('the direct rights of granted groups, and who can act as an approver');
  } catch (error) {
    if (!(error instanceof OutOfWork)) throw error;
    const message = `whether a grant can outlast itself could not be judged: ${error.message}`;
    collector.warn({ code: 'grant-outlasts', message, place: '', isUnjudged: true });
  } finally {
    simulation.close();
  }
}
