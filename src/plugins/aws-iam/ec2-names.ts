import { setTimeout } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import { defineCounter } from '../../support/metrics.js';
import { SharedCalls } from '../../support/shared-calls.js';
import { PluginError } from '../../wire/status.js';
import type { Ec2Access, InstanceDirectory } from './ec2-client.js';

const BATCH_SIZE = 100;
const MAX_WAITING_BATCHES = 20;
const MAX_CACHED_NAMES = 50_000;
const REFRESH_AFTER_MS = 24 * 3_600_000;
/** How long after EC2 last confirmed a name it is still used. */
const KEEP_MS = 7 * REFRESH_AFTER_MS;

const calls = defineCounter<'result'>('aws_ec2_calls_total', 'Calls to EC2 DescribeInstances, by result.');

export interface Ec2Settings extends Ec2Access {
  callsPerSecond: number;
}

interface Batch {
  ids: string[];
  names: Promise<Map<string, string>>;
}

/** Instances' private DNS names. One call runs at a time, and the ids that arrive meanwhile go together in the next. */
export class Ec2Names {
  private readonly known = new LRUCache<string, { name: string; confirmedAt: number }>({ max: MAX_CACHED_NAMES });
  private readonly asking = new SharedCalls<string>();
  private readonly waiting: Batch[] = [];
  private turn: Promise<unknown> = Promise.resolve();
  private directory: InstanceDirectory | undefined;

  constructor(
    private readonly settings: Ec2Settings,
    private readonly signal: AbortSignal,
  ) {
    signal.addEventListener('abort', () => this.directory?.close());
  }

  /** A known name is given at once, and refreshed in the background, so an EC2 outage logs no node out. */
  async find(id: string): Promise<string> {
    const known = this.known.get(id);
    const ageMs = Date.now() - (known?.confirmedAt ?? 0);
    if (!known || ageMs >= KEEP_MS) return this.refresh(id);
    if (ageMs >= REFRESH_AFTER_MS) this.refresh(id).catch(() => undefined);
    return known.name;
  }

  private refresh(id: string): Promise<string> {
    return this.asking.run(() => this.ask(id), id);
  }

  private async ask(id: string): Promise<string> {
    const last = this.waiting.at(-1);
    const batch = last && last.ids.length < BATCH_SIZE ? last : this.addBatch();
    batch.ids.push(id);
    const name = (await batch.names).get(id);
    if (name === undefined) {
      this.known.delete(id);
      // A failure and no rejection, because EC2 lists a new instance only after a while.
      throw new PluginError('UNAVAILABLE', `EC2 knows no private DNS name for ${id}`);
    }
    this.known.set(id, { name, confirmedAt: Date.now() });
    return name;
  }

  private addBatch(): Batch {
    if (this.waiting.length >= MAX_WAITING_BATCHES) {
      throw new PluginError('RESOURCE_EXHAUSTED', 'too many instances are waiting for their EC2 names');
    }
    const ids: string[] = [];
    const batch = { ids, names: this.turn.then(() => this.describe(ids)) };
    this.turn = batch.names.catch(() => undefined).then(() => setTimeout(1000 / this.settings.callsPerSecond));
    this.waiting.push(batch);
    return batch;
  }

  private async describe(ids: string[]): Promise<Map<string, string>> {
    this.waiting.shift();
    try {
      this.signal.throwIfAborted();
      this.directory ??= await (await import('./ec2-client.js')).openDirectory(this.settings);
      const names = await this.directory.describe(ids);
      calls.with({ result: 'success' }).value++;
      return names;
    } catch (error) {
      calls.with({ result: 'error' }).value++;
      throw new PluginError('UNAVAILABLE', `EC2 DescribeInstances failed: ${String(error)}`);
    }
  }
}
