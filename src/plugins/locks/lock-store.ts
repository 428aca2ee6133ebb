/** Keeps a table in step with the cluster's locks, and says in each lock's status whether it binds here. */
import { KubeClient } from '../../kubernetes/client/client.js';
import { type Change, Informer } from '../../kubernetes/client/informer.js';
import { type KubeObject, timestamp } from '../../kubernetes/client/objects.js';
import {
  type BridgeItem,
  HOW_TO_INSTALL,
  type Lock,
  LOCKS,
  lockSchema,
  readBridgeItems,
} from '../../kubernetes/model/access-objects.js';
import { memberOf, subjectOfUsername, userOf } from '../../kubernetes/model/rbac.js';
import { OTHER } from '../../kubernetes/model/set-samples.js';
import { createPacer } from '../../support/pacer.js';
import { KEPT_MS, Upkeep } from '../access-support/upkeep.js';
import type { BuiltinHost } from '../builtin.js';
import { type LockTable, subjectsOf } from './lock-table.js';

/** The pods of each rollout have new names, so the oldest items make room. */
const MAX_BRIDGE_ITEMS = 64;

export class LockStore {
  private readonly client: KubeClient;
  private readonly informer: Informer;
  private readonly upkeep: Upkeep;
  /** What this bridge has written to each lock. It writes that once, so that bridges never push each other out in turn. */
  private readonly written = new Map<string, string>();
  private readonly unreadable = new Set<string>();

  constructor(
    private readonly table: LockTable,
    private readonly host: BuiltinHost,
  ) {
    const { board, state } = host;
    const watchNotice = board.createNotice(LOCKS.plural);
    const formNotice = board.createNotice(LOCKS.plural);
    this.client = new KubeClient('locks', host);
    this.informer = new Informer({
      client: this.client,
      resource: LOCKS,
      onChange: async (changes) => {
        await this.apply(changes);
        const [name] = this.unreadable;
        formNotice.setProblem(name && `the AccessLock "${name}" binds nobody; give it a user, group or credentialId`);
        state.update({ ready: true, message: '', revision: table.revision.toString() });
        this.upkeep.noteChanged(changes.map((change) => change.name));
      },
      onProblem: (problem) => watchNotice.setProblem(problem && `${problem}; ${HOW_TO_INSTALL}`),
    });
    this.upkeep = new Upkeep({
      client: this.client,
      kind: LOCKS.kind,
      listNames: () => table.byName.keys(),
      tend: (name) => this.tend(name),
    });
  }

  start(): void {
    this.host.state.update({ ready: false, message: 'waiting for the locks to load' });
    this.informer.start();
  }

  private async apply(changes: readonly Change[]): Promise<void> {
    const pace = createPacer();
    // Deletions come last, so that someone whose lock was replaced is never without one.
    for (const { name, object } of changes.toSorted((one, other) => Number(!one.object) - Number(!other.object))) {
      await pace();
      const lock = lockSchema.safeParse(object).data;
      this.table.set(name, lock);
      if (object && !(lock && subjectsOf(lock).length > 0)) this.unreadable.add(name);
      else this.unreadable.delete(name);
      if (!object) this.written.delete(name);
    }
  }

  private async tend(name: string): Promise<void> {
    const object = this.informer.objects.get(name);
    const lock = this.table.byName.get(name);
    if (!object || lock?.metadata.uid !== object.metadata.uid || this.unreadable.has(name)) return;
    // The table has yet to get this version, and tends it again once it has.
    if (lock.metadata.generation !== object.metadata.generation) return;
    const now = (this.host.clock ?? Date.now)();
    if (now >= lock.spec.expires + KEPT_MS) await this.client.remove(LOCKS, object);
    else if (now < lock.spec.expires) await this.report(lock, object);
  }

  private async report(lock: Lock, object: KubeObject): Promise<void> {
    const { name, uid, generation: observedGeneration } = lock.metadata;
    const { user, group, holder = OTHER } = lock.spec;
    const locked = group === undefined ? userOf(subjectOfUsername(user ?? holder)) : memberOf(group);
    const own = (await this.host.describeFronts?.(locked))?.map((front) => ({ ...front, observedGeneration })) ?? [];
    const text = JSON.stringify([uid, own]);
    if (own.length === 0 || this.written.get(name) === text) return;
    const items = readBridgeItems(object);
    const isOwn = (item: BridgeItem): boolean => own.some((each) => each.name === item.name);
    const isListed = own.every((each) => items.some((item) => saysTheSame(item, each)));
    const bridges = [...items.filter((item) => !isOwn(item)), ...own.map((each) => ({ ...each, since: timestamp() }))];
    if (isListed || (await this.client.patchStatus(LOCKS, object, { bridges: bridges.slice(-MAX_BRIDGE_ITEMS) })))
      this.written.set(name, text);
  }
}

function saysTheSame(item: BridgeItem, own: Omit<BridgeItem, 'since'>): boolean {
  return (['name', 'front', 'binds', 'reason', 'observedGeneration'] as const).every((key) => item[key] === own[key]);
}
