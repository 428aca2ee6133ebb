import type { AuthenticateRequest, AuthenticateResponse } from '../../gen/kubeauth/plugin/v1/authenticator.js';
import type { AuthorizeRequest, AuthorizeResponse } from '../../gen/kubeauth/plugin/v1/authorizer.js';
import type { SignRequest, SignResponse } from '../../gen/kubeauth/plugin/v1/signer.js';
import { authenticationEntry, screenToken } from '../engine/authentication.js';
import { authorizationEntry } from '../engine/authorization.js';
import { Chain } from '../engine/chain.js';
import { Gate } from '../engine/gate.js';
import {
  AUTHENTICATE,
  AUTHORIZE,
  SIGN,
  type RoleRequest,
  type RoleResponse,
  type RoleRules,
} from '../engine/responses.js';
import { VerdictCache } from '../engine/verdict-cache.js';
import type { PluginClient } from '../client/plugin-client.js';
import type { Config } from '../config/load.js';
import type { Call, Role } from '../wire/calls.js';
import { methods } from '../wire/methods.js';
import type { Budget } from '../engine/budget.js';
import type { Histogram } from '../support/metrics.js';
import type { Lease, PluginPool } from './plugin-pool.js';

export interface ActivePlugin {
  name: string;
  client: PluginClient;
  timeoutMs: number;
  /** Whether an entry of a review chain acts on its verdicts. */
  enforcing: boolean;
  /** Whether the bridge is not ready without it. */
  required: boolean;
  gates: { role: Role; budget: Budget; latency: Histogram }[];
}

/** All that one version of the configuration makes. A review uses one generation from start to end. */
export class Generation {
  readonly plugins = new Map<string, ActivePlugin>();
  readonly authentication: Chain<AuthenticateRequest>;
  readonly authorization: Chain<AuthorizeRequest>;
  readonly caches: {
    authentication: VerdictCache<AuthenticateResponse>;
    authorization: VerdictCache<AuthorizeResponse>;
  };
  /** By plugin name. */
  readonly signGate: (plugin: string) => Gate<SignRequest, SignResponse>;
  /** Its maker, and each review in flight. */
  private holders = 1;

  private constructor(
    readonly config: Config,
    private readonly leases: ReadonlyMap<string, Lease>,
  ) {
    const enforcing = [...(config.authentication ?? []), ...(config.authorization ?? [])].filter(
      ({ mode }) => mode === 'enforce',
    );
    for (const [name, { client }] of leases) {
      const entries = enforcing.filter(({ plugin }) => plugin === name);
      const required = entries.some(({ onFailure }) => onFailure === 'error');
      const timeoutMs = config.plugins.get(name)?.timeout ?? 0;
      this.plugins.set(name, { name, client, timeoutMs, enforcing: entries.length > 0, required, gates: [] });
    }

    this.caches = {
      authentication: new VerdictCache(config.cache, methods.authenticate.response),
      authorization: new VerdictCache(config.cache, methods.authorize.response),
    };
    const authenticateGate = this.gates(AUTHENTICATE, (client) => client.authenticate, this.caches.authentication);
    const authorizeGate = this.gates(AUTHORIZE, (client) => client.authorize, this.caches.authorization);
    this.signGate = this.gates(SIGN, (client) => client.sign);
    this.authentication = new Chain({
      kind: 'authentication',
      entries: config.authentication?.map((entry) => authenticationEntry(entry, authenticateGate(entry.plugin))),
      screen: (request) => screenToken(request, config.limits.token),
    });
    this.authorization = new Chain({
      kind: 'authorization',
      entries: config.authorization?.map((entry) => authorizationEntry(entry, authorizeGate(entry.plugin))),
    });
  }

  /** Starts the plugins, without waiting for them to be ready. The caller must `release` the result. */
  static async create(config: Config, pool: PluginPool): Promise<Generation> {
    const leases = new Map<string, Lease>();
    try {
      for (const [name, plugin] of config.plugins) leases.set(name, await pool.lease(name, plugin, config));
      return new Generation(config, leases);
    } catch (error) {
      for (const lease of leases.values()) lease.release();
      throw error;
    }
  }

  /** `name: reason` for each of the chosen plugins that is not ready. */
  notReady(chosen: (plugin: ActivePlugin) => boolean): string[] {
    return [...this.plugins.values()].filter(chosen).flatMap(({ name, client }) => {
      const { ready, reason } = client.status();
      return ready ? [] : [`${name}: ${reason}`];
    });
  }

  hold(): void {
    this.holders++;
  }

  release(): void {
    if (--this.holders === 0) for (const lease of this.leases.values()) lease.release();
  }

  /** Makes each plugin's gate for a role on first use, so that entries which name one plugin share its budget. */
  private gates<Request extends RoleRequest, Response extends RoleResponse>(
    rules: RoleRules<Request, Response>,
    callOf: (client: PluginClient) => Call<Request, Response>,
    cache?: VerdictCache<Response>,
  ): (name: string) => Gate<Request, Response> {
    const made = new Map<string, Gate<Request, Response>>();
    return (name) => {
      const plugin = this.plugins.get(name);
      if (!plugin) throw new Error(`no plugin is named ${name}`);
      let gate = made.get(name);
      if (!gate) {
        const { client, timeoutMs } = plugin;
        gate = new Gate({
          plugin: name,
          client,
          call: callOf(client),
          rules,
          timeoutMs,
          limits: this.config.limits,
          cache,
        });
        made.set(name, gate);
        plugin.gates.push({ role: rules.role, budget: gate.budget, latency: gate.latency });
      }
      return gate;
    };
  }
}
