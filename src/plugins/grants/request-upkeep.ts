/** Shows people what became of each request, by its status, an event and a metric, and removes old ones. */
import { isDeepStrictEqual } from 'node:util';
import { tolerate } from '../../kubernetes/client/api-error.js';
import type { KubeClient } from '../../kubernetes/client/client.js';
import { EventRecorder } from '../../kubernetes/client/events.js';
import type { Informer } from '../../kubernetes/client/informer.js';
import { type KubeObject, pathOf, timestamp } from '../../kubernetes/client/objects.js';
import {
  APPROVALS,
  ENDED_LABEL,
  isOpen,
  readRequestStatus,
  REQUESTS,
  type RequestStatus,
  type State,
} from '../../kubernetes/model/access-objects.js';
import { defineGauge, holdLabel } from '../../support/metrics.js';
import { repeat } from '../../support/retry.js';
import { KEPT_MS, Upkeep } from '../access-support/upkeep.js';
import type { GrantRole } from '../builtin.js';
import { DECISION_GONE, type Judged } from './judge-request.js';
import type { Entry, Ledger } from './ledger.js';

/** Bridges whose roles or clocks differ would otherwise overwrite each other's status without pause. */
const REWRITE_AFTER_MS = 30_000;
const COUNT_EVERY_MS = 500;

const requestsOpen = defineGauge<'access_role' | 'state'>(
  'access_requests',
  'Access requests that wait for approval (pending), and grants in force (active).',
);

export interface RequestUpkeepOptions {
  client: KubeClient;
  clock: () => number;
  roles: ReadonlyMap<string, GrantRole>;
  ledger: Ledger;
  requests: Informer;
  approvals: Informer;
  /** Whether the ledger has all that the cluster does. */
  isCurrent: () => boolean;
}

function toStatus({ state, message, group, approvers, endsAt }: Judged): RequestStatus {
  return { state, message, group: group ?? '', approvers, ends: timestamp(endsAt) };
}

const isDecided = (state: State): boolean => state === 'Denied' || state === 'Withdrawn';
/** Where bridges disagree, people must see the most access that any of them gives. */
const accessIn = ({ state }: RequestStatus): number => ['Pending', 'Active'].indexOf(state);

/** A change of the roles or the policy must not rewrite what became of old requests. Only a new decision does. */
function isHistory(before: RequestStatus, { state }: RequestStatus): boolean {
  if (isOpen(before.state) || isOpen(state)) return false;
  return !isDecided(state) || (isDecided(before.state) && before.message !== DECISION_GONE);
}

function describe({ request: { metadata, spec }, judged }: Entry): string {
  const asked = `${spec.user} asked for the role ${spec.role} for ${spec.duration}`;
  const next = judged.state === 'Pending' ? `; run "kubectl access approve ${metadata.name}"` : '';
  return `${asked}: ${judged.message}${next}. The reason given: ${spec.reason}`;
}

export class RequestUpkeep {
  private readonly upkeep: Upkeep;
  private readonly approvalUpkeep: Upkeep;
  private readonly events: EventRecorder;
  private readonly written = new Map<string, { name: string; status: RequestStatus; at: number }>();

  constructor(private readonly options: RequestUpkeepOptions) {
    const { client, ledger, roles } = options;
    this.events = new EventRecorder(client, REQUESTS);
    this.upkeep = new Upkeep({
      client,
      kind: REQUESTS.kind,
      listNames: () => ledger.entries.keys(),
      tend: (name) => this.tend(name),
    });
    this.approvalUpkeep = new Upkeep({
      client,
      kind: APPROVALS.kind,
      listNames: () => ledger.approvals.keys(),
      tend: (name) => this.removeIfOrphaned(name),
    });
    for (const role of roles.keys()) client.signal.addEventListener('abort', holdLabel('access_role', role));
    repeat(COUNT_EVERY_MS, client.signal, () => this.count());
  }

  /** `names` are those of requests, which may be gone. */
  noteChanged(names: readonly string[]): void {
    const { ledger } = this.options;
    const gone = names.filter((name) => !ledger.entries.has(name));
    this.upkeep.noteChanged(names);
    this.approvalUpkeep.noteChanged(
      gone.flatMap((name) => ledger.approvalsOf(name).map(({ metadata }) => metadata.name)),
    );
  }

  private count(): void {
    const { roles, ledger } = this.options;
    const counts = new Map([...roles.keys()].map((role) => [role, { pending: 0, active: 0 }]));
    for (const { request, judged } of ledger.open) {
      const own = counts.get(request.spec.role);
      if (own) own[judged.state === 'Pending' ? 'pending' : 'active']++;
    }
    for (const [role, own] of counts) {
      for (const [state, count] of Object.entries(own)) requestsOpen.with({ access_role: role, state }).value = count;
    }
    for (const [uid, { name, status, at }] of this.written) {
      if (performance.now() - at <= REWRITE_AFTER_MS) continue;
      // A bridge that lacks the role says so once, or each repeat could end someone's wait for another bridge's grant.
      if (status.state !== 'Refused' || !this.isShownAsOpen(name)) this.written.delete(uid);
    }
  }

  private isShownAsOpen(name: string): boolean {
    const shown = readRequestStatus(this.options.requests.objects.get(name));
    return shown !== undefined && isOpen(shown.state) && this.options.clock() < Date.parse(shown.ends ?? '');
  }

  private async tend(name: string): Promise<void> {
    const { client, clock, ledger, requests, isCurrent } = this.options;
    const entry = ledger.entries.get(name);
    const object = requests.objects.get(name);
    if (!isCurrent() || !object || entry?.request.metadata.uid !== object.metadata.uid) return;
    const { state, endsAt } = entry.judged;
    if (!isOpen(state) && clock() >= endsAt + KEPT_MS) return client.remove(REQUESTS, object);
    if (isDecided(state) && object.metadata.labels?.[ENDED_LABEL] === undefined) {
      const body = { metadata: { uid: object.metadata.uid, labels: { [ENDED_LABEL]: state } } };
      // The change comes back by the watch, and the status is written then.
      await client.send({ method: 'PATCH', path: pathOf(REQUESTS, name), body }).catch(tolerate(404, 409));
    } else {
      await this.writeStatus(entry, object);
    }
  }

  private async writeStatus(entry: Entry, object: KubeObject): Promise<void> {
    const { name, uid } = object.metadata;
    const status = toStatus(entry.judged);
    const before = readRequestStatus(object);
    if (before && (isHistory(before, status) || isDeepStrictEqual(before, status))) return;
    const showsMore = before !== undefined && accessIn(status) > accessIn(before);
    if (!showsMore && isDeepStrictEqual(this.written.get(uid)?.status, status)) return;
    if (!(await this.options.client.patchStatus(REQUESTS, object, status))) return;
    this.written.set(uid, { name, status, at: performance.now() });
    if (before?.state === status.state) return;
    const type = status.state === 'Refused' ? 'Warning' : 'Normal';
    await this.events.record(object, { type, reason: status.state, message: describe(entry) });
  }

  /** A decision goes only after its request, which a missing deny could otherwise revive. */
  private async removeIfOrphaned(name: string): Promise<void> {
    const { client, clock, ledger, requests, approvals, isCurrent } = this.options;
    const approval = ledger.approvals.get(name);
    const object = approvals.objects.get(name);
    if (!isCurrent() || !object || approval?.metadata.uid !== object.metadata.uid) return;
    const hasRequest = requests.objects.get(approval.spec.request)?.metadata.uid === approval.spec.requestUID;
    const madeAt = approval.metadata.creationTimestamp ?? Infinity;
    if (!hasRequest && clock() >= madeAt + KEPT_MS) await client.remove(APPROVALS, object);
  }
}
