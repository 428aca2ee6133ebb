import { SetRevision } from '../../files/revision.js';
import { type AccessRequest, type Approval, isOpen } from '../../kubernetes/model/access-objects.js';
import { remember } from '../../support/remember.js';
import type { GrantRole } from '../builtin.js';
import { type Judged, judgeRequest } from './judge-request.js';

export interface Entry {
  request: AccessRequest;
  judged: Judged;
}

function removeFrom<Item>(sets: Map<string, Set<Item>>, key: string, item: Item): void {
  const set = sets.get(key);
  set?.delete(item);
  if (set?.size === 0) sets.delete(key);
}

/** Every request with what it comes to, and the grants of each user. */
export class Ledger {
  readonly entries = new Map<string, Entry>();
  readonly approvals = new Map<string, Approval>();
  /** Those that are pending or active. */
  readonly open = new Set<Entry>();
  /** Of the active grants alone. */
  readonly revision = new SetRevision();
  private readonly approvalsByRequest = new Map<string, Set<Approval>>();
  private readonly activeByUser = new Map<string, Set<Entry>>();
  /** No open request ends before this. */
  private nextEndAt = Infinity;
  private trustedFrom = Infinity;

  constructor(
    private readonly roles: ReadonlyMap<string, GrantRole>,
    private readonly clock: () => number,
    /** Gets the name of each request that is judged anew, or removed. */
    private readonly onJudged: (name: string) => void = () => undefined,
  ) {}

  /** With no request, it removes the one of that name. */
  setRequest(name: string, request: AccessRequest | undefined): void {
    const earlier = this.entries.get(name);
    if (earlier) this.remove(earlier);
    this.onJudged(name);
    if (!request) return;
    const terms = { roles: this.roles, trustedFrom: this.trustedFrom, now: this.clock() };
    const before = earlier?.request.metadata.uid === request.metadata.uid ? earlier.judged : undefined;
    this.add({ request, judged: judgeRequest(request, this.approvalsOf(name), terms, before) });
  }

  /** All that give this name for their request, whether or not they count. */
  approvalsOf(name: string): Approval[] {
    return [...(this.approvalsByRequest.get(name) ?? [])];
  }

  setApproval(name: string, approval: Approval | undefined): void {
    for (const request of this.storeApprovals(new Map([[name, approval]]))) this.rejudge(request);
  }

  /**
   * It takes them in one step, so that no approval counts without a deny or an earlier approval that came with it. It
   * returns the requests that its caller has to judge again.
   */
  storeApprovals(byName: ReadonlyMap<string, Approval | undefined>): string[] {
    const requests = new Set<string>();
    for (const [name, approval] of byName) {
      const earlier = this.approvals.get(name);
      this.approvals.delete(name);
      if (earlier) {
        removeFrom(this.approvalsByRequest, earlier.spec.request, earlier);
        requests.add(earlier.spec.request);
      }
      if (!approval) continue;
      this.approvals.set(name, approval);
      remember(this.approvalsByRequest, approval.spec.request, () => new Set<Approval>()).add(approval);
      requests.add(approval.spec.request);
    }
    return [...requests];
  }

  /** Infinity trusts nothing. It returns the requests that its caller has to judge again. */
  trustFrom(time: number): string[] {
    if (time === this.trustedFrom) return [];
    this.trustedFrom = time;
    return [...this.entries.keys()];
  }

  rejudge(name: string): void {
    this.setRequest(name, this.entries.get(name)?.request);
  }

  /** Ends the requests whose time is up. */
  advance(): void {
    const now = this.clock();
    if (now < this.nextEndAt) return;
    this.nextEndAt = Infinity;
    for (const { request, judged } of [...this.open]) {
      if (now < judged.endsAt) this.nextEndAt = Math.min(this.nextEndAt, judged.endsAt);
      else this.rejudge(request.metadata.name);
    }
  }

  /** It goes by the clock, and so does not depend on `advance`. */
  grantsOf(username: string): Entry[] {
    const active = this.activeByUser.get(username);
    if (!active) return [];
    const now = this.clock();
    return [...active].filter(({ judged }) => now < judged.endsAt);
  }

  private add(entry: Entry): void {
    const { request, judged } = entry;
    this.entries.set(request.metadata.name, entry);
    if (!isOpen(judged.state)) return;
    this.open.add(entry);
    this.nextEndAt = Math.min(this.nextEndAt, judged.endsAt);
    if (judged.state !== 'Active') return;
    remember(this.activeByUser, request.spec.user, () => new Set<Entry>()).add(entry);
    this.toggle(entry);
  }

  private remove(entry: Entry): void {
    const { request, judged } = entry;
    this.entries.delete(request.metadata.name);
    this.open.delete(entry);
    if (judged.state !== 'Active') return;
    removeFrom(this.activeByUser, request.spec.user, entry);
    this.toggle(entry);
  }

  private toggle({ request: { metadata, spec }, judged: { group, endsAt } }: Entry): void {
    this.revision.toggle(JSON.stringify([metadata.name, spec.user, group, endsAt]));
  }
}
