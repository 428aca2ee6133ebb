/** The rights in RBAC that no request in some audit logs needed. */
import { actorOf, toQuestion } from '../../kubernetes/model/cluster-request.js';
import type { PolicyRule } from '../../kubernetes/model/rbac-objects.js';
import {
  describeSubject,
  keyOf,
  type Rbac,
  type Subject,
  subjectsOfBinding,
  userOf,
} from '../../kubernetes/model/rbac.js';
import { UserError } from '../../support/errors.js';
import { addTo, listSome } from '../../support/groups.js';
import { counted } from '../../support/text.js';
import { type ClusterOptions, loadCluster } from '../cluster/cluster-model.js';
import { bindingOfReason, readCallers, readReviewed, type Recorded, subjectOfReason } from '../replay/recorded.js';
import { describePeriod, type Finding, skipped, Traffic } from '../replay/traffic.js';
import { findReasonToLeave, type LogFacts, type Reason, REASONS } from './left-alone.js';
import { Needs } from './needs.js';
import { splitRules, type SplitRules } from './split-rules.js';
import { type Excess, replayAgainst, withoutEmptyLists, writeSuggestion } from './suggest.js';
import type { Blindness } from './unseen.js';
import { Usage } from './usage.js';

export interface UnusedOptions extends ClusterOptions {
  rbac: readonly string[];
  log: readonly string[];
  suggest?: boolean;
}

export interface UnusedRights {
  subject: Subject;
  binding: { kind: string; name: string; namespace: string };
  role: { kind: string; name: string };
  /** Whether the subject could be taken out of the binding. */
  whole: boolean;
  rules: Partial<PolicyRule>[];
  /** The binding's rights whose use no log shows. They are not unused, even where a wildcard of `rules` holds them. */
  unseen: Partial<PolicyRule>[];
}

export interface UnusedReport {
  from: string | null;
  to: string | null;
  requests: number;
  unused: UnusedRights[];
  notes: string[];
  /** With `suggest`: YAML for kubectl, which is empty if nothing can be made smaller. */
  suggestion?: string;
}

interface Evidence {
  traffic: Traffic;
  needs: Needs;
  usage: Usage;
  blindness: Blindness;
  hasWrites: boolean;
  /** The bindings that allowed a request which nothing in the files allows. */
  outdated: ReadonlySet<string>;
  seenAtProxy: LogFacts['seenAtProxy'];
}

/** These show that a log is a cloud's, when its events come with no envelope. */
const CLOUD_USER = /^(eks:|aksService$)/;

const BLIND_SPOTS: Record<keyof Blindness, string> = {
  reads:
    'the logs have no get or list, as with GKE without Data Access logs or with kube-audit-admin, so no read is called unused',
  events: "the logs leave out requests for events, as a cloud's do, so no right on them is called unused",
  leases: 'the logs have no request for leases, which every cluster renews, so no right on them is called unused',
  impersonation: 'these logs do not record all of --as, so no right to impersonate is called unused',
};
const ONLY_DECISIONS =
  "a decision log lacks every request that goes round the bridge, so it cannot show that a right is unused; give the cluster's audit log, or the proxy's";
const ONLY_PROXY =
  "the proxy's log lacks every request that went round the proxy; if any of these users or groups can also log in at the apiserver, add the cluster's audit log";
const NO_WRITES =
  "the logs have no write, though every cluster renews leases; if they are only a part, such as GKE's Data Access log, add the rest";
const LIMITS = [
  'a right that is needed rarely, as in an emergency, may be listed, and so may one whose use the audit policy leaves out, or that another program checks by a SubjectAccessReview whose body is not logged',
  'rights whose use no log shows, such as bind, escalate, approve, URLs and the kubelet API, are never called unused',
];

async function readEvidence(rbac: Rbac, { log, onProgress }: UnusedOptions): Promise<Evidence> {
  const needs = new Needs(rbac);
  const usage = new Usage(rbac);
  const outdated = new Set<string>();
  const seenAtProxy = new Set<string>();
  const resourcesSeen = new Set<string>();
  let hasReads = false;
  let hasWrites = false;
  let hasCloudUser = false;
  const judge = ({ request, baseline, gaps }: Recorded): Finding => {
    if (baseline.log === 'decision') return skipped('decision');
    if (baseline.log === 'proxy') {
      for (const [subject] of rbac.heldBy(request.user)) seenAtProxy.add(keyOf(subject));
      if (baseline.isDenied) return skipped('deniedByProxy');
    }
    const { origin, reason } = baseline.log === 'audit' ? baseline : { origin: 'proxy', reason: '' };
    needs.add(request, origin !== 'gke');
    const question = toQuestion(request, actorOf(request), request);
    if (baseline.isAllowed !== false) usage.addServed(question);
    const binding = bindingOfReason(reason);
    if (binding && !rbac.findBinding(question)) outdated.add(binding);
    // Whatever GKE calls the caller, the subject that RBAC's reason names did need the right.
    const allowed = origin === 'gke' ? subjectOfReason(reason) : undefined;
    if (allowed) {
      const asAllowed = toQuestion(request, userOf(allowed), request);
      needs.add(asAllowed, false);
      usage.addServed(asAllowed);
    }
    // What the proxy saw says nothing of what the apiserver's log leaves out.
    if (origin === 'proxy') return { isReplayed: true, unjudged: [] };
    const { verb, resource, subresource } = request.resource ?? {};
    if (resource === 'events' || resource === 'leases') resourcesSeen.add(resource);
    // A log of writes alone can still have an exec, which is a get.
    hasReads ||= (verb === 'get' || verb === 'list') && !subresource;
    hasWrites ||= verb === 'create' || verb === 'update' || verb === 'patch';
    hasCloudUser ||= CLOUD_USER.test(request.user.username);
    return { isReplayed: true, unjudged: gaps.filter((gap) => gap !== 'unknownVersion') };
  };
  const traffic = new Traffic({
    reading: { kubernetesMinor: undefined, hearsInnerChecks: false, isOwnAccount: () => false },
    judge,
    skipsDecisions: true,
    onOddUrl: (event) => readCallers(event).forEach((user) => usage.keepAll(user, undefined, 'oddUrl')),
    onReview: (event) => {
      const reviewed = readReviewed(event);
      if (reviewed) needs.add(reviewed, true);
    },
  });
  await traffic.read(log, onProgress).catch((error: unknown) => {
    throw traffic.origins.size === 0 && traffic.unjudged.has('decision') ? new UserError(ONLY_DECISIONS) : error;
  });
  for (const question of needs.questions) usage.add(question);
  const { origins } = traffic;
  const impersonation = origins.has('gke') || origins.has('aks table');
  const isCloud = impersonation || origins.has('enveloped') || hasCloudUser;
  const evidence = { traffic, needs, usage, hasWrites, outdated };
  // The proxy has no audit policy that could leave a kind of request out.
  if (origins.size === 1 && origins.has('proxy'))
    return {
      ...evidence,
      seenAtProxy,
      blindness: { reads: false, events: false, leases: false, impersonation: false },
    };
  return {
    ...evidence,
    seenAtProxy: undefined,
    blindness: {
      reads: !hasReads,
      events: isCloud || !resourcesSeen.has('events'),
      leases: !resourcesSeen.has('leases'),
      impersonation,
    },
  };
}

function findExcesses(
  rbac: Rbac,
  { traffic, usage, blindness, outdated, seenAtProxy }: Evidence,
  notes: string[],
): Excess[] {
  const facts = { end: traffic.period?.to, lacksGroups: traffic.origins.has('gke'), seenAtProxy };
  const leftAlone = new Map<Reason, string[]>();
  // Thousands of namespaces bind the same role, and use it in the same few ways.
  const splits = new Map<readonly PolicyRule[], Map<string, SplitRules>>();
  const excesses: Excess[] = [];
  for (const grant of rbac.grants) {
    const known = splits.get(grant.rules) ?? new Map<string, SplitRules>();
    splits.set(grant.rules, known);
    for (const subject of new Map(subjectsOfBinding(grant.source).map((each) => [keyOf(each), each])).values()) {
      const { requests = new Map<string, never>(), needsAll } = usage.of(grant, subject) ?? {};
      const reason =
        findReasonToLeave(grant.source, subject, facts) ?? (outdated.has(grant.binding) ? 'outdated' : needsAll);
      if (reason) {
        addTo(leftAlone, reason, describeSubject(subject));
        continue;
      }
      const isClusterWide = grant.namespace === '';
      const key = `${isClusterWide}${[...requests.keys()].sort().join()}`;
      const split = known.get(key) ?? splitRules(grant.rules, [...requests.values()], blindness, isClusterWide);
      known.set(key, split);
      if (split.unused.length > 0 || split.hasUsedWildcard) excesses.push({ grant, subject, split });
    }
  }
  for (const [reason, subjects] of leftAlone)
    notes.push(`rights of ${listSome([...new Set(subjects)])} were left alone, since ${REASONS[reason]}`);
  return excesses;
}

function toUnusedRights({ grant: { source }, subject, split }: Excess): UnusedRights {
  const { kind, metadata, roleRef } = source;
  return {
    subject,
    binding: { kind, name: metadata.name, namespace: metadata.namespace },
    role: { kind: roleRef.kind, name: roleRef.name },
    whole: split.kept.length === 0,
    rules: split.unused.map(withoutEmptyLists),
    unseen: split.unseen.map(withoutEmptyLists),
  };
}

export async function findUnused(options: UnusedOptions): Promise<UnusedReport> {
  const cluster = await loadCluster(options.rbac, options);
  const evidence = await readEvidence(cluster.rbac, options);
  const { traffic, needs, blindness } = evidence;
  const notes = [...traffic.notes, ...cluster.notes];
  const excesses = findExcesses(cluster.rbac, evidence, notes);
  const partlyUsed = new Set(excesses.filter(({ split }) => split.hasUsedWildcard).map(({ grant }) => grant.binding));
  if (partlyUsed.size > 0)
    notes.push(
      `a wildcard of ${listSome([...partlyUsed])} was needed in part; the rest of it cannot be listed, but --suggest leaves it out`,
    );
  for (const spot of ['reads', 'events', 'leases', 'impersonation'] as const)
    if (blindness[spot]) notes.push(BLIND_SPOTS[spot]);
  if (evidence.seenAtProxy) notes.push(ONLY_PROXY);
  else if (!evidence.hasWrites) notes.push(NO_WRITES);
  const report = {
    ...describePeriod(traffic),
    requests: traffic.requests,
    unused: excesses.filter(({ split }) => split.unused.length > 0).map(toUnusedRights),
    notes: [...notes, ...LIMITS],
  };
  if (!options.suggest) return report;

  const unreadable = traffic.unjudged.get('unreadable');
  if (unreadable)
    throw new UserError(
      `nothing is suggested, since ${counted(unreadable, 'line')} could not be replayed, first at ${traffic.unreadableAt.join(', ')}; mend or remove each`,
    );
  const nameless = traffic.unjudged.get('noUser');
  if (nameless)
    throw new UserError(
      `nothing is suggested, since ${counted(nameless, 'line')} named no user, and may have needed any right; fetch the log with its users, or remove each`,
    );
  options.onProgress?.(() => 'replaying the logs against the smaller roles');
  const suggestion = writeSuggestion(excesses);
  replayAgainst(suggestion, cluster, needs.questions);
  return { ...report, suggestion };
}
