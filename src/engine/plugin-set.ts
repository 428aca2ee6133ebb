import type { PluginClient } from '../client/plugin-client.js';
import type { Config } from '../config/load.js';
import type { ReviewRole } from '../review/results.js';
import type { Entry } from './chain.js';
import { PluginCaller } from './plugin-caller.js';
import type { RoleRequest, RoleResponse, RoleRules } from './responses.js';
import type { VerdictCache } from './verdict-cache.js';

export interface ActivePlugin {
  name: string;
  client: PluginClient;
  /** Whether an entry of a review chain acts on its verdicts. */
  enforcing: boolean;
  /** Whether the bridge is not ready without it. */
  required: boolean;
  callers: Pick<PluginCaller<RoleRequest, RoleResponse>, 'role' | 'isShadow' | 'budget' | 'metrics'>[];
}

/** Each place where a review chain names a plugin. An enricher counts as its entry does. */
export function listPluginUses({ authentication = [], authorization = [] }: Config): Entry<ReviewRole>['settings'][] {
  const enrichers = authentication.flatMap(({ enrich, mode, onFailure }) =>
    enrich.map(({ plugin }) => ({ plugin, mode, onFailure })),
  );
  return [...authentication, ...enrichers, ...authorization];
}

/** The plugins of one configuration, with their state. */
export class PluginSet {
  readonly all: readonly ActivePlugin[];

  constructor(
    private readonly config: Config,
    clients: ReadonlyMap<string, PluginClient>,
  ) {
    const entries = listPluginUses(config);
    this.all = [...clients].map(([name, client]) => {
      const own = entries.filter(({ plugin, mode }) => plugin === name && mode === 'enforce');
      const required = own.some(({ onFailure }) => onFailure === 'error');
      return { name, client, enforcing: own.length > 0, required, callers: [] };
    });
  }

  get(name: string): ActivePlugin | undefined {
    return this.all.find((plugin) => plugin.name === name);
  }

  /** `name: reason` for each of the chosen plugins that is not ready. */
  notReady(chosen: (plugin: ActivePlugin) => boolean): string[] {
    return this.all.filter(chosen).flatMap(({ name, client }) => {
      const { ready, reason } = client.status();
      return ready ? [] : [`${name}: ${reason}`];
    });
  }

  /** The plugins' files and resources whose latest content is not in force. */
  get problems(): string[] {
    return this.all.flatMap(({ client }) => client.status().problems);
  }

  get warnings(): string[] {
    return this.all.flatMap(({ name, client }) => client.status().warnings.map((warning) => `${name}: ${warning}`));
  }

  /** Makes each plugin's caller for a role on first use, so that entries which name one plugin share its budget. */
  callersFor<Request extends RoleRequest, Response extends RoleResponse>(
    rules: RoleRules<Request, Response>,
    cache?: VerdictCache<Response>,
  ): (entry: { plugin: string; mode?: 'enforce' | 'shadow' }) => PluginCaller<Request, Response> {
    const made = new Map<string, PluginCaller<Request, Response>>();
    return ({ plugin, mode = 'enforce' }) => {
      const key = `${mode} ${plugin}`;
      const known = made.get(key);
      if (known) return known;
      const active = this.get(plugin);
      const settings = this.config.plugins.get(plugin);
      if (!active || !settings) throw new Error(`no plugin is named ${plugin}`);
      const caller = new PluginCaller({
        plugin,
        client: active.client,
        rules,
        cluster: this.config.cluster,
        timeoutMs: settings.timeout,
        limits: this.config.limits,
        isShadow: mode === 'shadow',
        cache,
      });
      made.set(key, caller);
      active.callers.push(caller);
      return caller;
    };
  }
}
