import * as z from 'zod';
import { revisionOf } from '../../files/revision.js';
import { KubeClient } from '../../kubernetes/client/client.js';
import { EventRecorder } from '../../kubernetes/client/events.js';
import { type Change, Informer } from '../../kubernetes/client/informer.js';
import type { KubeObject, Resource } from '../../kubernetes/client/objects.js';
import { WorkQueue } from '../../kubernetes/client/work-queue.js';
import { messageOf } from '../../support/errors.js';
import { createThrottledWarning } from '../../support/log.js';
import { createPacer } from '../../support/pacer.js';
import { Advice } from './advice.js';
import { parsePrincipal } from './arn.js';
import type { Backend, BackendHost } from './backend.js';
import type { Mapping } from './mapping.js';
import { MappingTable } from './table.js';

const RESOURCE: Resource = {
  apiVersion: 'iamauthenticator.k8s.aws/v1alpha1',
  kind: 'IAMIdentityMapping',
  plural: 'iamidentitymappings',
};
const STATUS_WRITERS = 2;

const specSchema = z
  .object({ arn: z.string(), username: z.string(), groups: z.array(z.string()).default([]) })
  .catch({ arn: '', username: '', groups: [] });
const statusSchema = z.object({ canonicalARN: z.string().optional() }).catch({});

interface Entry {
  mapping: Mapping;
  digest: bigint;
  /** Why it logs nobody in. */
  fault: string | undefined;
  faultReported?: boolean;
}

function toMapping({ metadata, spec }: KubeObject): Mapping {
  const { arn, username, groups } = specSchema.parse(spec);
  const rank = `${metadata.creationTimestamp} ${metadata.name}`;
  return { list: 'role', arn: arn.toLowerCase(), username, groups, rank };
}

/** The CRD back end and its controller. Logins follow the spec alone; the status is only for people to read. */
export class CustomResources implements Backend {
  table: MappingTable | undefined;
  private readonly entries = new Map<string, Entry>();
  private readonly adviceByName = new Map<string, Advice>();
  /** The exclusive or of all entries' digests, which takes one step to update and does not depend on their order. */
  private digest = 0n;
  private readonly client: KubeClient;
  private readonly informer: Informer;
  private readonly events: EventRecorder;
  private readonly queue: WorkQueue;

  constructor(private readonly host: BackendHost) {
    const client = (this.client = new KubeClient('iam-identity-mapping', host));
    const warn = createThrottledWarning(client.log);
    const watchNotice = host.board.createNotice(RESOURCE.plural);
    this.events = new EventRecorder(client, RESOURCE);
    this.queue = new WorkQueue({
      signal: host.signal,
      concurrency: STATUS_WRITERS,
      work: (name) => this.report(name),
      onError: (name, error) => warn({ name, problem: messageOf(error) }, "cannot write a mapping's status"),
    });
    this.informer = new Informer({
      client,
      resource: RESOURCE,
      emptyWhenRemoved: true,
      onChange: (changes) => this.apply(changes),
      onProblem: (problem) => watchNotice.setProblem(problem),
    });
    if (!host.offline) this.informer.start();
  }

  get revision(): string {
    return this.digest.toString(16);
  }

  private async apply(changes: readonly Change[]): Promise<void> {
    const table = this.table ?? new MappingTable({ ...this.host.matching, canonicalize: true });
    const pace = createPacer();
    for (const { name, object } of changes) {
      await pace();
      // A finalizer must not keep a deleted mapping alive.
      this.update(table, name, object && !object.metadata.deletionTimestamp ? toMapping(object) : undefined);
      if (this.findUnreported(name)) this.queue.add(name);
    }
    // Logins see the first list only once it is whole.
    this.table = table;
    const advice = new Advice(this.host, RESOURCE.plural);
    for (const own of this.adviceByName.values()) advice.add(own);
    this.host.onChange(advice);
  }

  private update(table: MappingTable, name: string, mapping: Mapping | undefined): void {
    const old = this.entries.get(name);
    const digest = mapping ? BigInt(`0x${revisionOf(JSON.stringify(mapping))}`) : 0n;
    if (old?.digest === digest) return;
    this.digest ^= (old?.digest ?? 0n) ^ digest;
    if (old) table.remove(old.mapping);
    this.adviceByName.delete(name);
    if (!mapping) {
      this.entries.delete(name);
      return;
    }
    const place = `${RESOURCE.kind} ${name}: `;
    const advice = new Advice(this.host, name);
    this.entries.set(name, { mapping, digest, fault: advice.place(table, { mapping, place }) });
    if (!advice.isEmpty) this.adviceByName.set(name, advice);
  }

  private findUnreported(name: string): { object: KubeObject; entry: Entry; status?: object } | undefined {
    const object = this.informer.objects.get(name);
    const entry = this.entries.get(name);
    if (!object || !entry) return undefined;
    const canonicalARN = parsePrincipal(entry.mapping.arn)?.arn;
    if (statusSchema.parse(object.status).canonicalARN !== canonicalARN) {
      return { object, entry, status: { canonicalARN: canonicalARN ?? null } };
    }
    return entry.fault && !entry.faultReported ? { object, entry } : undefined;
  }

  private async report(name: string): Promise<void> {
    const unreported = this.findUnreported(name);
    if (!unreported) return;
    const { object, entry, status } = unreported;
    if (status && !(await this.client.patchStatus(RESOURCE, object, status))) return;
    entry.faultReported = true;
    await this.events.record(
      object,
      entry.fault
        ? { type: 'Warning', reason: 'Unusable', message: entry.fault }
        : { type: 'Normal', reason: 'Synced', message: 'The mapping is in force' },
    );
  }
}
