import { KubeClient } from '../../kubernetes/client/client.js';
import { Informer } from '../../kubernetes/client/informer.js';
import { WorkQueue } from '../../kubernetes/client/work-queue.js';
import { messageOf } from '../../support/errors.js';
import { createThrottledWarning } from '../../support/log.js';
import { createPacer } from '../../support/pacer.js';
import type { Notice } from '../../support/status-board.js';
import type { BuiltinHost } from '../builtin.js';
import { judge, type Judged, POLICIES, statusPatch } from './policy-resource.js';
import type { Tier } from './tier.js';

const CONTROLLER = 'cedar';
const STATUS_WRITERS = 4;

function problemOf({ good, error }: Judged): string | undefined {
  return error && `${error} (${good ? 'its last good policies stay in force' : 'it is not enforced'})`;
}

/** Keeps `tier` in step with the cluster's Policy objects, and their status in step with `tier`. */
export class ResourceStore {
  private readonly client: KubeClient;
  private readonly informer: Informer;
  private readonly rebuilds: WorkQueue;
  private readonly statusWrites: WorkQueue;
  private readonly judged = new Map<string, Judged>();
  private readonly notices = new Map<string, Notice>();
  private readonly rebuildNotice: Notice;
  private readonly changed = new Set<string>();
  /** Their status is written once `tier` has them. */
  private readonly unreported = new Set<string>();
  /** Whether `judged` holds policies that `tier` has yet to get. */
  private isTierStale = true;

  constructor(
    private readonly tier: Tier,
    private readonly host: BuiltinHost,
  ) {
    const { signal } = host;
    const warn = createThrottledWarning(host.log);
    const watchNotice = host.board.createNotice(POLICIES.plural);
    this.rebuildNotice = host.board.createNotice(POLICIES.plural);
    this.client = new KubeClient(CONTROLLER, host);
    this.informer = new Informer({
      client: this.client,
      resource: POLICIES,
      onChange: (changes) => {
        for (const { name } of changes) this.changed.add(name);
        this.rebuilds.add(POLICIES.plural);
      },
      onProblem: (problem) => watchNotice.setProblem(problem),
    });
    this.rebuilds = new WorkQueue({
      signal,
      concurrency: 1,
      work: () => this.rebuild(),
      onError: (_, error) => {
        warn({ problem: messageOf(error) }, 'cannot put the Policy objects in force');
        this.rebuildNotice.setProblem(`the Policy objects are not in force: ${messageOf(error)}`);
      },
    });
    this.statusWrites = new WorkQueue({
      signal,
      concurrency: STATUS_WRITERS,
      work: (name) => this.writeStatus(name),
      onError: (policy, error) => warn({ policy, problem: messageOf(error) }, "cannot write a Policy's status"),
    });
  }

  start(): void {
    this.informer.start();
  }

  private async rebuild(): Promise<void> {
    const pace = createPacer();
    const names = [...this.changed];
    for (const name of names) {
      await pace();
      this.changed.delete(name);
      this.unreported.add(name);
      await this.update(name).catch((error: unknown) => {
        this.changed.add(name);
        throw error;
      });
    }
    if (this.isTierStale) {
      await this.tier.replace(
        [...this.judged.keys()].sort().flatMap((name) => this.judged.get(name)?.good?.source ?? []),
      );
      this.isTierStale = false;
    }
    this.rebuildNotice.setProblem(undefined);
    for (const name of this.unreported) this.statusWrites.add(name);
    this.unreported.clear();
  }

  private async update(name: string): Promise<void> {
    const { board, signal } = this.host;
    const object = this.informer.objects.get(name);
    const before = this.judged.get(name);
    const after = object && (await judge(object, before, signal));
    signal.throwIfAborted();
    const notice = this.notices.get(name) ?? board.createNotice(`Policy/${name}`);
    if (after) {
      this.judged.set(name, after);
      this.notices.set(name, notice);
    } else {
      this.judged.delete(name);
      this.notices.delete(name);
    }

    const source = after?.good?.source;
    if (source !== before?.good?.source) {
      this.isTierStale = true;
      notice.setWarnings(source?.warnings ?? []);
    }
    const problem = after && problemOf(after);
    if (source !== before?.good?.source || problem !== notice.problem) {
      notice.reportReload(CONTROLLER, problem);
    }
  }

  private async writeStatus(name: string): Promise<void> {
    const judged = this.judged.get(name);
    const patch = judged && statusPatch(judged);
    if (patch) await this.client.patchStatus(POLICIES, judged.object, patch);
  }
}
