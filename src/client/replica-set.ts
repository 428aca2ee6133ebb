import { lookup } from 'node:dns/promises';
import { formatAddress, type Address } from '../net/address.js';
import type { TlsPem } from '../net/tls-files.js';
import { messageOf } from '../support/errors.js';
import type { Log } from '../support/log.js';
import { pause } from '../support/retry.js';
import { cleanText } from '../support/text.js';
import type { Target } from './channel.js';
import { Replica } from './replica.js';

const RESOLVE_INTERVAL_MS = 5000;
const RESOLVE_RETRY_MS = 500;
const MAX_ADDRESSES_PER_NAME = 256;

type Destination = Omit<Target, 'tls'>;

export interface ReplicaSetOptions {
  endpoints: readonly Address[];
  serverName: string | undefined;
  streams: boolean;
  log: Log;
  signal: AbortSignal;
  /** Called when cached verdicts may have become wrong. */
  onInvalidate(): void;
}

/** Keeps one replica for each address of a plugin, as names resolve anew, certificates change and connections die. */
export class ReplicaSet {
  replicas: readonly Replica[] = [];
  resolveProblem = 'resolving its address';
  private readonly resolved = new Map<Address, Destination[]>();
  /** A new connection takes over from the old one only once it works, or the old one does not. */
  private readonly slots = new Map<string, { current: Replica; next?: Replica | undefined }>();
  /** Includes replicas that were replaced and still have open calls. */
  private readonly unfinished = new Set<Replica>();
  private tls: TlsPem | undefined;

  constructor(private readonly options: ReplicaSetOptions) {
    options.signal.addEventListener('abort', () => {
      this.resolved.clear();
      this.reconcile();
    });
  }

  setTls(pem: TlsPem): void {
    if (JSON.stringify(pem) === JSON.stringify(this.tls)) return;
    this.tls = pem;
    for (const replica of this.unfinished) replica.trustOnly(pem.ca);
    this.reconcile();
  }

  /** Resolves after each name's first look-up, whatever came of it. */
  async start(): Promise<void> {
    await Promise.all(this.options.endpoints.map((endpoint) => this.resolve(endpoint)));
    for (const endpoint of this.options.endpoints) if ('host' in endpoint) void this.follow(endpoint);
  }

  private async follow(endpoint: Address): Promise<void> {
    const { signal } = this.options;
    while (!signal.aborted) {
      const allUp = this.resolved.has(endpoint) && this.replicas.every((replica) => replica.up);
      await pause(allUp ? RESOLVE_INTERVAL_MS : RESOLVE_RETRY_MS, signal);
      await this.resolve(endpoint);
    }
  }

  private async resolve(endpoint: Address): Promise<void> {
    const hostname = this.options.serverName ?? ('host' in endpoint ? endpoint.host : 'localhost');
    try {
      const addresses =
        'host' in endpoint
          ? (await lookup(endpoint.host, { all: true })).map(({ address }) => ({ host: address, port: endpoint.port }))
          : [endpoint];
      if (this.options.signal.aborted) return;
      this.resolved.set(
        endpoint,
        addresses.slice(0, MAX_ADDRESSES_PER_NAME).map((address) => ({ address, hostname })),
      );
      this.reconcile();
    } catch (error) {
      // The last known addresses stay in use: DNS itself may depend on this bridge.
      this.resolveProblem = `cannot resolve ${formatAddress(endpoint)}: ${messageOf(error)}`;
    }
  }

  private reconcile(): void {
    const wanted = new Map([...this.resolved.values()].flat().map((to) => [formatAddress(to.address), to]));
    for (const [key, slot] of this.slots) {
      if (wanted.has(key)) continue;
      this.slots.delete(key);
      slot.current.close();
      slot.next?.close();
    }
    for (const [key, destination] of wanted) {
      const slot = this.slots.get(key) ?? { current: this.connect(destination) };
      this.slots.set(key, slot);
      // A frozen connection may lead to a machine that is gone, so one fresh one is tried beside it.
      const newest = slot.next ?? slot.current;
      if (newest.target.tls !== this.tls || newest.closed || (slot.current.state === 'frozen' && !slot.next)) {
        slot.next?.close();
        slot.next = this.connect(destination);
      }
      const { current, next } = slot;
      const isKnown = next?.state !== 'connecting' && next?.state !== 'frozen';
      if (next && (current.closed || (isKnown && (next.up || !current.up)))) {
        this.slots.set(key, { current: next });
        current.close();
      }
    }
    for (const replica of this.unfinished) if (replica.finished) this.unfinished.delete(replica);
    this.replicas = [...this.slots.values()].map(({ current }) => current);
  }

  private connect(destination: Destination): Replica {
    const { streams, log } = this.options;
    let oldRevision = '';
    const replica = new Replica(
      { ...destination, tls: this.tls },
      {
        streams,
        onRevisionChange: ({ watch: { state, revision: newRevision } }) => {
          this.options.onInvalidate();
          if (state !== 'live' || newRevision === oldRevision) return;
          const fields = { oldRevision: cleanText(oldRevision), newRevision: cleanText(newRevision) };
          log.info({ address: formatAddress(destination.address), ...fields }, 'the plugin has a new revision');
          oldRevision = newRevision;
        },
        onStateChange: ({ state, problem }) => {
          const fields = { address: formatAddress(destination.address), problem: problem || undefined };
          log[state === 'serving' ? 'info' : 'warn'](fields, `plugin is ${state}`);
          // A plugin that is not ready no longer vouches for what it said.
          if (state === 'not serving') this.options.onInvalidate();
          this.reconcile();
        },
      },
    );
    this.unfinished.add(replica);
    return replica;
  }
}
