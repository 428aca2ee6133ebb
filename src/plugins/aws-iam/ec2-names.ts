import { setTimeout } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import { PluginError } from '../../wire/status.js';
import { defineCounter } from '../../support/metrics.js';
import type { Ec2Access, InstanceDirectory } from './ec2-client.js';

const BATCH_SIZE = 100;
const MAX_WAITING_BATCHES = 20;
const MAX_CACHED_NAMES = 50_000;
const NAME_TTL_MS = 24 * 3_600_000;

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
  private readonly names = new LRUCache<string, Promise<string>>({ max: MAX_CACHED_NAMES, ttl: NAME_TTL_MS });
  private readonly waiting: Batch[] = [];
  private turn: Promise<unknown> = Promise.resolve();
  private directory: InstanceDirectory | undefined;

  constructor(
    private readonly settings: Ec2Settings,
    private readonly signal: AbortSignal,
  ) {
    signal.addEventListener('abort', () => this.directory?.close());
  }

  find(id: string): Promise<string> {
    let name = this.names.get(id);
    if (!name) {
      this.names.set(id, (name = this.ask(id)));
      name.catch(() => this.names.delete(id));
    }
    return name;
  }

  private async ask(id: string): Promise<string> {
    const last = this.waiting.at(-1);
    const batch = last && last.ids.length < BATCH_SIZE ? last : this.addBatch();
    batch.ids.push(id);
    const name = (await batch.names).get(id);
    // A failure and no rejection, because EC2 lists a new instance only after a while.
    if (name === undefined) throw new PluginError('UNAVAILABLE', `EC2 knows no private DNS name for ${id}`);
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
      this.directory ??= (await import('./ec2-client.js')).openDirectory(this.settings);
      const names = await this.directory.describe(ids);
      calls.with({ result: 'success' }).value++;
      return names;
    } catch (error) {
      calls.with({ result: 'error' }).value++;
      throw new PluginError('UNAVAILABLE', `EC2 DescribeInstances failed: ${String(error)}`);
    }
  }
}
