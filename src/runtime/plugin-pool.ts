import { setTimeout } from 'node:timers/promises';
import type { UserInfo } from '../../gen/kubeauth/plugin/v1/user.js';
import { listGrantUses } from '../config/access-plugins.js';
import { findRefusedNames } from '../engine/authentication.js';
import { listPluginUses } from '../engine/plugin-set.js';
import { connectInProcess } from '../client/in-process.js';
import type { FrontReach, GrantRole } from '../plugins/builtin.js';
import { startBuiltin } from '../plugins/host.js';
import type { PluginClient } from '../client/plugin-client.js';
import type { Config, PluginConfig } from '../config/load.js';
import { messageOf } from '../support/errors.js';
import type { Log } from '../support/log.js';
import { remember } from '../support/remember.js';
import { DeferredPlugin } from '../client/deferred.js';

/** Small files load well within this, so such a shadow sees every review from the first. */
const SHADOW_WAIT_MS = 2000;

export interface Lease {
  client: PluginClient;
  release: () => void;
}

export interface PoolOptions {
  /** Loads and judges files, and reaches no network. */
  offline?: boolean;
  /** Does not wait for a shadow that is slow to load. */
  letsShadowsJoinLater?: boolean;
  clock?: () => number;
  describeFronts?: ((plugin: string, user: UserInfo) => Promise<FrontReach[]>) | undefined;
}

/** Running plugins. One whose settings a reload leaves alone keeps its connections and its data. */
export class PluginPool {
  private readonly running = new Map<string, { client: PluginClient; leases: number }>();
  private readonly leasedFor = new Map<Lease, Config>();
  private readonly grantRoles = new WeakMap<Config, [string, GrantRole][]>();
  private latest: Config | undefined;

  constructor(
    private readonly log: Log,
    private readonly options: PoolOptions = {},
  ) {}

  async lease(name: string, plugin: PluginConfig, config: Config): Promise<Lease> {
    this.latest = config;
    const { builtin, endpoint, tls, transport } = plugin;
    const key = JSON.stringify(
      builtin
        ? [name, builtin, plugin.config, config.kubernetes, config.limits.file]
        : [name, endpoint, tls, transport],
    );
    const entry = this.running.get(key) ?? { client: await this.startOrDefer(name, plugin, config), leases: 0 };
    this.running.set(key, entry);
    entry.leases++;
    const release = (): void => {
      this.leasedFor.delete(lease);
      if (--entry.leases > 0) return;
      this.running.delete(key);
      entry.client.close();
    };
    const lease = { client: entry.client, release };
    this.leasedFor.set(lease, config);
    return lease;
  }

  /** The shortest of all that are in use, since a plugin cannot tell which configuration's engine is asking. */
  private maxCacheMs(): number {
    return Math.min(...[...this.leasedFor.values()].map(({ cache }) => cache.maxTtl));
  }

  private findGrantRole(group: string): string | undefined {
    const { latest } = this;
    if (!latest) return undefined;
    const roles = remember(this.grantRoles, latest, () => listGrantUses(latest).flatMap((use) => [...use.roles]));
    return roles.find(([, role]) => role.group === group)?.[0];
  }

  /** A plugin whose answers change nothing, such as a shadow, must not keep the others from serving. */
  private async startOrDefer(name: string, plugin: PluginConfig, config: Config): Promise<PluginClient> {
    const start = (): Promise<PluginClient> => this.start(name, plugin, config);
    const entries = listPluginUses(config);
    const actedOn = [...entries.filter(({ mode }) => mode === 'enforce'), ...config.signing];
    if (actedOn.some((entry) => entry.plugin === name)) return start();

    const firstTry = start();
    const tries = [firstTry];
    const patience = this.options.letsShadowsJoinLater
      ? [setTimeout(SHADOW_WAIT_MS, 'it is still loading', { ref: false })]
      : [];
    const outcome = await Promise.race([firstTry.catch(messageOf), ...patience]);
    if (typeof outcome !== 'string') return outcome;
    return new DeferredPlugin(() => tries.pop() ?? start(), outcome, this.log.child({ plugin: name }));
  }

  private async start(name: string, plugin: PluginConfig, config: Config): Promise<PluginClient> {
    const { offline = false, clock, describeFronts } = this.options;
    const log = this.log.child({ plugin: name });
    if (plugin.builtin && plugin.configured) {
      const refusedNames = (username: string, groups: readonly string[]): string[] =>
        (this.latest?.authentication ?? []).flatMap((entry) =>
          entry.plugin === name ? findRefusedNames(entry, username, groups) : [],
        );
      const environment = {
        log,
        kubernetes: config.kubernetes,
        maxFileBytes: config.limits.file,
        offline,
        inProcess: true,
        refusedNames,
        maxCacheMs: () => this.maxCacheMs(),
        clock,
        describeFronts: describeFronts && ((user: UserInfo) => describeFronts(name, user)),
        findGrantRole: (group: string) => this.findGrantRole(group),
      };
      return connectInProcess(await startBuiltin(plugin.builtin, plugin.configured, environment));
    }
    const { RemotePlugin } = await import('../client/remote.js');
    return RemotePlugin.connect(
      { endpoints: plugin.endpoint ?? [], tls: plugin.tls, streams: plugin.transport !== 'unary', log },
      offline,
    );
  }
}
