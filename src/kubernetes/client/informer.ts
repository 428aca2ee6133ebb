import { createInterface } from 'node:readline';
import * as z from 'zod';
import { ReplyTooLarge } from '../../net/read-body.js';
import { messageOf } from '../../support/errors.js';
import { defineCounter } from '../../support/metrics.js';
import { createPacer } from '../../support/pacer.js';
import { retry } from '../../support/retry.js';
import { ApiError, hasStatus } from './api-error.js';
import type { KubeClient } from './client.js';
import { readJson } from './connection.js';
import { kubeObject, pathOf, type KubeObject, type Resource } from './objects.js';

const PAGE_SIZE = 500;
/** A page is parsed in one go, while reviews wait. */
const MAX_PAGE_BYTES = 4 * 2 ** 20;
const LIST_TIMEOUT_MS = 65_000;
const WATCH_SECONDS = 30;
/** A watch that lasted this long was healthy, so the back-off starts afresh. */
const STABLE_MS = 10_000;
const SHORTEST_WATCH_MS = 500;

const failures = defineCounter<'controller'>('kube_watch_failures_total', 'Lists and watches that failed or broke.');

const versioned = z.object({ resourceVersion: z.string(), continue: z.string().optional() });
const page = z.object({ metadata: versioned, items: z.array(kubeObject) });
const watchEvent = z.discriminatedUnion('type', [
  z.object({ type: z.literal(['ADDED', 'MODIFIED', 'DELETED']), object: kubeObject }),
  z.object({ type: z.literal('BOOKMARK'), object: z.object({ metadata: versioned }) }),
  z.object({ type: z.literal('ERROR'), object: z.object({ code: z.number(), message: z.string().default('') }) }),
]);

export interface Change {
  name: string;
  /** Undefined once it is deleted. */
  object: KubeObject | undefined;
}

export interface InformerOptions {
  client: KubeClient;
  resource: Resource;
  fieldSelector?: string;
  /**
   * Gets one watch event, or all that a list changed. The first call, maybe with no changes, comes with `synced`. Calls
   * do not overlap. After one that throws, there is a call for the next list even if that changed nothing.
   */
  onChange(changes: readonly Change[]): void | Promise<void>;
  /** Why `objects` may be out of date, or undefined once it is current again. */
  onProblem?(problem: string | undefined): void;
  /** For objects that only grant: once synced, take the removal of their CRD as the deletion of them all. */
  emptyWhenRemoved?: boolean;
  /** How long the apiserver is asked to keep each watch. One that outlasts this by a third is taken as dead. */
  watchSeconds?: number;
}

/**
 * A copy of one collection, kept current until the client's signal aborts. It needs `list` and `watch`.
 *
 * @example
 * const informer = new Informer({ client, resource, onChange: () => rebuild(informer.objects.values()) });
 * if (!host.offline) informer.start();
 */
export class Informer {
  /** By name. It keeps its content while the apiserver is away. */
  readonly objects = new Map<string, KubeObject>();
  /** Whether a whole list has ever arrived. */
  synced = false;
  private isCallOwed = true;
  private pageSize = PAGE_SIZE;
  private problem: string | undefined;

  constructor(private readonly options: InformerOptions) {}

  start(): void {
    failures.with({ controller: this.options.client.controller });
    void this.run();
  }

  private async run(): Promise<void> {
    const { signal } = this.options.client;
    const onError = (error: unknown): void => this.fail(error);
    while (!signal.aborted) {
      await retry(() => this.listAndWatch(), { signal, initialDelayMs: 200, maxDelayMs: 5000, onError });
    }
  }

  /** Any break leads to a new list, since no event tells of what was deleted in a gap. */
  private async listAndWatch(): Promise<void> {
    let version = await this.list();
    const started = performance.now();
    try {
      for (;;) version = await this.watch(version);
    } catch (error) {
      if (performance.now() - started < STABLE_MS) throw error;
      if (!hasStatus(error, 410) && !this.options.client.signal.aborted) this.fail(error);
    }
  }

  private async list(): Promise<string> {
    const { emptyWhenRemoved } = this.options;
    const listed = new Map<string, KubeObject>();
    this.pageSize = PAGE_SIZE;
    let position: z.output<typeof versioned> | undefined;
    try {
      do {
        const reply = await this.readPage(position?.continue);
        for (const object of reply.items) listed.set(object.metadata.name, object);
        position = reply.metadata;
      } while (position.continue);
    } catch (error) {
      if (!hasStatus(error, 404)) throw error;
      if (emptyWhenRemoved && this.synced) await this.replace(new Map());
      throw new Error('the apiserver has no such resource; apply its CustomResourceDefinition', { cause: error });
    }
    await this.replace(listed);
    return position.resourceVersion;
  }

  /** Asks for fewer objects at a time until the page is small, or holds only one. */
  private async readPage(from: string | undefined): Promise<z.output<typeof page>> {
    const { client, resource, fieldSelector } = this.options;
    const limit = this.pageSize;
    const query = { fieldSelector, limit: String(limit), continue: from };
    const reply = await client.open({ path: pathOf(resource), query, timeoutMs: LIST_TIMEOUT_MS });
    try {
      return page.parse(await readJson(reply, limit > 1 ? MAX_PAGE_BYTES : undefined));
    } catch (error) {
      if (!(error instanceof ReplyTooLarge) || limit === 1) throw error;
      this.pageSize = Math.ceil(limit / 5);
      return this.readPage(from);
    }
  }

  private async replace(listed: ReadonlyMap<string, KubeObject>): Promise<void> {
    const changes: Change[] = [];
    for (const name of this.objects.keys()) if (!listed.has(name)) changes.push({ name, object: undefined });
    for (const [name, object] of listed) {
      const known = this.objects.get(name)?.metadata;
      const { uid, resourceVersion } = object.metadata;
      if (known?.uid !== uid || known.resourceVersion !== resourceVersion) changes.push({ name, object });
    }
    if (changes.length > 0 || this.isCallOwed) await this.apply(changes);
  }

  /** Follows one watch to its orderly end, and returns the version to go on from. */
  private async watch(from: string): Promise<string> {
    const { client, resource, fieldSelector, watchSeconds = WATCH_SECONDS } = this.options;
    const started = performance.now();
    const reply = await client.open({
      path: pathOf(resource),
      query: {
        watch: 'true',
        fieldSelector,
        resourceVersion: from,
        allowWatchBookmarks: 'true',
        timeoutSeconds: String(watchSeconds),
      },
      timeoutMs: Math.ceil((watchSeconds * 4000) / 3),
    });
    let version = from;
    const pace = createPacer();
    try {
      this.setProblem(undefined);
      for await (const line of createInterface({ input: reply })) {
        const { type, object } = watchEvent.parse(JSON.parse(line));
        if (type === 'ERROR') throw new ApiError(object.code, object.message);
        version = object.metadata.resourceVersion;
        if (type === 'BOOKMARK') continue;
        await this.apply([{ name: object.metadata.name, object: type === 'DELETED' ? undefined : object }]);
        await pace();
      }
    } finally {
      reply.on('error', () => undefined).destroy();
    }
    if (performance.now() - started < SHORTEST_WATCH_MS) throw new Error('the watch ended at once');
    return version;
  }

  private async apply(changes: readonly Change[]): Promise<void> {
    for (const { name, object } of changes) {
      if (object) this.objects.set(name, object);
      else this.objects.delete(name);
    }
    this.synced = true;
    this.isCallOwed = true;
    await this.options.onChange(changes);
    this.isCallOwed = false;
  }

  private fail(error: unknown): void {
    const { client, resource } = this.options;
    failures.with({ controller: client.controller }).value++;
    this.setProblem(`cannot watch ${resource.plural}: ${messageOf(error)}`);
  }

  private setProblem(problem: string | undefined): void {
    if (problem === this.problem) return;
    const { client, resource } = this.options;
    if (problem) client.log.warn(problem);
    else client.log.info(`watching ${resource.plural} again`);
    this.problem = problem;
    this.options.onProblem?.(problem);
  }
}
