/** Keeps a ledger in step with the cluster, and says whether it may be relied on. */
import { KubeClient } from '../../kubernetes/client/client.js';
import { type Change, Informer, type InformerOptions } from '../../kubernetes/client/informer.js';
import {
  type Approval,
  APPROVALS,
  approvalSchema,
  HOW_TO_INSTALL,
  REQUESTS,
  requestSchema,
} from '../../kubernetes/model/access-objects.js';
import { createPacer } from '../../support/pacer.js';
import { repeat, waitUntil } from '../../support/retry.js';
import type { Notice } from '../../support/status-board.js';
import type { BuiltinHost, GrantRole } from '../builtin.js';
import { GUARDS, judgeGuard, POLICY_NAME } from './admission-policy.js';
import { type Entry, Ledger } from './ledger.js';
import { RequestUpkeep } from './request-upkeep.js';

/** A bridge that is cut off cannot see a deny. */
const MAX_CUT_OFF_MS = 5 * 60_000;
const TICK_MS = 100;
const FIRST_LOAD_WAIT_MS = 10_000;

export class GrantStore {
  private readonly clock: () => number;
  private readonly client: KubeClient;
  private readonly ledger: Ledger;
  private readonly upkeep: RequestUpkeep;
  private readonly informers: Informer[] = [];
  private readonly guards: Informer[];
  private readonly guardNotice: Notice;
  /** The informers whose first list is not in the ledger yet. */
  private readonly unloaded = new Set<Informer>();
  private readonly cutOffSince = new Map<Informer, number>();
  /** The requests whose status may be out of date. */
  private readonly judgedNames = new Set<string>();

  constructor(
    roles: ReadonlyMap<string, GrantRole>,
    private readonly host: BuiltinHost,
  ) {
    this.clock = host.clock ?? Date.now;
    this.client = new KubeClient('grants', host);
    this.guardNotice = host.board.createNotice(POLICY_NAME);
    const ledger = (this.ledger = new Ledger(roles, this.clock, (name) => this.judgedNames.add(name)));
    const requests = this.watch({ resource: REQUESTS, emptyWhenRemoved: true }, (changes) =>
      this.applyEach(changes, ({ name, object }) => ledger.setRequest(name, requestSchema.safeParse(object).data)),
    );
    const approvals = this.watch({ resource: APPROVALS }, (changes) => this.applyApprovals(changes));
    this.guards = GUARDS.map(({ resource }) =>
      this.watch({ resource, fieldSelector: `metadata.name=${POLICY_NAME}` }, () => this.judgeGuards()),
    );
    const { clock, client } = this;
    const isCurrent = (): boolean => this.isCurrent();
    this.upkeep = new RequestUpkeep({ clock, client, roles, ledger, requests, approvals, isCurrent });
  }

  /** It waits for the first lists, since after a reload an empty ledger would end the streams of every live grant. */
  async start(): Promise<void> {
    for (const informer of this.informers) informer.start();
    repeat(TICK_MS, this.host.signal, () => {
      this.ledger.advance();
      this.publish();
    });
    this.publish();
    const isSettled = (): boolean => this.unloaded.size === 0 || this.cutOffSince.size > 0 || this.host.signal.aborted;
    await waitUntil(isSettled, FIRST_LOAD_WAIT_MS);
  }

  grantsOf(username: string): Entry[] {
    return this.findObstacle() === undefined ? this.ledger.grantsOf(username) : [];
  }

  private isCurrent(): boolean {
    return this.unloaded.size + this.cutOffSince.size === 0;
  }

  private findObstacle(): string | undefined {
    if (this.unloaded.size > 0) return 'it grants nothing until the requests have loaded';
    for (const since of this.cutOffSince.values()) {
      if (this.clock() - since >= MAX_CUT_OFF_MS) return 'it grants nothing while it is cut off from the apiserver';
    }
    return undefined;
  }

  private watch(
    options: Pick<InformerOptions, 'resource' | 'fieldSelector' | 'emptyWhenRemoved'>,
    apply: (changes: readonly Change[]) => Promise<void>,
  ): Informer {
    const notice = this.host.board.createNotice(options.resource.plural);
    const informer: Informer = new Informer({
      ...options,
      client: this.client,
      onChange: async (changes) => {
        await apply(changes);
        this.unloaded.delete(informer);
        this.publish();
      },
      onProblem: (problem) => {
        notice.setProblem(problem && `${problem}; ${HOW_TO_INSTALL}`);
        if (problem === undefined) this.cutOffSince.delete(informer);
        else if (!this.cutOffSince.has(informer)) this.cutOffSince.set(informer, this.clock());
      },
    });
    this.informers.push(informer);
    this.unloaded.add(informer);
    return informer;
  }

  private async applyEach<Item>(items: readonly Item[], apply: (item: Item) => void): Promise<void> {
    const pace = createPacer();
    for (const item of items) {
      await pace();
      apply(item);
    }
  }

  private async applyApprovals(changes: readonly Change[]): Promise<void> {
    const parsed = new Map<string, Approval | undefined>();
    await this.applyEach(changes, ({ name, object }) => parsed.set(name, approvalSchema.safeParse(object).data));
    await this.applyEach(this.ledger.storeApprovals(parsed), (name) => this.ledger.rejudge(name));
  }

  private async judgeGuards(): Promise<void> {
    if (!this.guards.every(({ synced }) => synced)) return;
    const found = GUARDS.map((guard, index) => judgeGuard(guard, this.guards[index]?.objects.get(POLICY_NAME)));
    const problem = found.find((each) => typeof each !== 'number')?.problem;
    if (problem && problem !== this.guardNotice.problem) this.host.log.error(problem);
    this.guardNotice.setProblem(problem);
    const names = this.ledger.trustFrom(Math.max(...found.map((each) => (typeof each === 'number' ? each : Infinity))));
    await this.applyEach(names, (name) => this.ledger.rejudge(name));
  }

  private publish(): void {
    const obstacle = this.findObstacle();
    this.host.state.update({ message: obstacle ?? '', revision: obstacle ? 'none' : this.ledger.revision.toString() });
    if (!this.isCurrent() || this.judgedNames.size === 0) return;
    this.upkeep.noteChanged([...this.judgedNames]);
    this.judgedNames.clear();
  }
}
