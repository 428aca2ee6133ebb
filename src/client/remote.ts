import { type Address, formatAddress } from '../net/address.js';
import { type TlsMaterial, type TlsPaths, watchTls } from '../net/tls-files.js';
import type { Log } from '../support/log.js';
import { StatusBoard } from '../support/status-board.js';
import { cleanText } from '../support/text.js';
import { createCalls } from '../wire/calls.js';
import { PluginError } from '../wire/status.js';
import { CacheNotice } from './cache-notice.js';
import type { PluginClient, PluginStatus } from './plugin-client.js';
import { ReplicaSet } from './replica-set.js';
import type { Replica } from './replica.js';

export interface RemoteOptions {
  endpoints: readonly Address[];
  tls?: (TlsPaths & { serverName?: string | undefined }) | undefined;
  streams: boolean;
  log: Log;
}

function rank(replica: Replica): number {
  if (!replica.up) return 0;
  if (!replica.connected) return 1;
  return replica.state === 'serving' ? 3 : 2;
}

function distinct(texts: readonly string[], separator: string): string {
  return [...new Set(texts.filter(Boolean))].join(separator);
}

/** A plugin in other processes, called round robin. */
export class RemotePlugin implements PluginClient {
  epoch = 0;
  private readonly lifetime = new AbortController();
  private readonly board: StatusBoard;
  private readonly set: ReplicaSet;
  private readonly cacheNotice: CacheNotice;
  private started: Promise<void> | undefined;
  private expiry: TlsMaterial['expiry'] | undefined;
  private turn = 0;

  private constructor({ endpoints, tls, streams, log }: RemoteOptions) {
    const { signal } = this.lifetime;
    this.board = new StatusBoard(log);
    this.cacheNotice = new CacheNotice(log, () => ({ replicas: this.set.replicas, epoch: this.epoch }));
    this.set = new ReplicaSet({
      endpoints,
      serverName: tls?.serverName,
      streams,
      log,
      signal,
      onInvalidate: () => this.epoch++,
    });
  }

  /** Throws only for bad TLS files; the plugin itself need not be there yet. Offline, it only reads those files. */
  static async connect(options: RemoteOptions, offline: boolean = false): Promise<RemotePlugin> {
    const plugin = new RemotePlugin(options);
    if (options.tls) {
      await watchTls({ board: plugin.board, signal: plugin.lifetime.signal }, options.tls, ({ pem, expiry }) => {
        plugin.expiry = expiry;
        plugin.set.setTls(pem);
      });
    }
    if (!offline) plugin.started = plugin.set.start();
    return plugin;
  }

  readonly calls = createCalls(
    (role) => (request, options) => this.ask((replica) => replica.calls[role](request, options)),
  );

  get cacheable(): boolean {
    return this.onEveryLiveAddress((replica) => replica.description?.capabilities?.cacheable === true);
  }

  isCurrent(revision: string): boolean {
    const isCurrent =
      this.set.replicas.some(({ state }) => state === 'serving') &&
      this.onEveryLiveAddress((replica) => replica.watch.allows(revision));
    this.cacheNotice.record(revision, isCurrent);
    return isCurrent;
  }

  status(): PluginStatus {
    const { replicas } = this.set;
    const addresses = replicas.map(({ target, state, problem, watch }) => ({
      address: formatAddress(target.address),
      ready: state === 'serving',
      reason: watch.message || problem,
    }));
    const ready = addresses.some((address) => address.ready);
    const live = replicas.filter((replica) => replica.up);
    const reasons = addresses.filter((address) => address.ready === ready).map(({ reason }) => reason);
    const reported = replicas.flatMap(({ target, watch }) =>
      watch.problems.map((problem) => `the plugin at ${formatAddress(target.address)}: ${problem}`),
    );
    return {
      ready,
      partlyReady: live.some(({ watch }) => watch.partlyReady),
      reason: replicas.length > 0 ? distinct(reasons, '; ') : this.set.resolveProblem,
      revision: cleanText(
        distinct(
          live.map(({ watch }) => watch.revision),
          ',',
        ),
      ),
      transport: distinct(
        live.map((replica) => (replica.streams ? 'stream' : 'unary')),
        ',',
      ),
      description: cleanText(
        distinct(
          live.map(({ description: said }) => `${said?.name ?? ''} ${said?.version ?? ''}`.trim()),
          ', ',
        ),
      ),
      addresses,
      problems: [...this.board.problems, ...reported],
      warnings: [...this.board.warnings, ...this.cacheNotice.warnings],
      certificateExpiry: this.expiry,
    };
  }

  close(): void {
    this.lifetime.abort();
  }

  /** An address that is down gives no verdicts, and its return starts a new epoch. */
  private onEveryLiveAddress(holds: (replica: Replica) => boolean): boolean {
    let any = false;
    for (const replica of this.set.replicas) {
      if (!replica.up) continue;
      if (!holds(replica)) return false;
      any = true;
    }
    return any;
  }

  private async ask<Response>(call: (replica: Replica) => Promise<Response>): Promise<Response> {
    if (this.set.replicas.length === 0) await this.started;
    const replica = this.pick();
    if (!replica) throw new PluginError('UNAVAILABLE', this.status().reason);
    const response = await call(replica);
    replica.answeredSinceProbe = true;
    return response;
  }

  /** The next in turn among the healthiest. */
  private pick(): Replica | undefined {
    const { replicas } = this.set;
    const first = this.turn + 1;
    let best: Replica | undefined;
    let bestRank = 0;
    for (let step = 0; step < replicas.length && bestRank < 3; step++) {
      const index = (first + step) % replicas.length;
      const replica = replicas[index];
      const replicaRank = replica ? rank(replica) : 0;
      if (replicaRank > bestRank) {
        best = replica;
        bestRank = replicaRank;
        this.turn = index;
      }
    }
    return best;
  }
}
