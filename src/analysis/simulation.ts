import type { AuthorizeRequest } from '../../gen/kubeauth/plugin/v1/authorizer.js';
import { loadConfig, type Config } from '../config/load.js';
import type { Decision } from '../engine/decision.js';
import type { Engine } from '../engine/engine.js';
import type { Rbac } from '../kubernetes/model/rbac.js';
import { withImpliedChecks } from '../kubernetes/model/target.js';
import { createContext } from '../review/context.js';
import type { Result } from '../review/results.js';
import { buildEngine } from '../runtime/build-engine.js';
import { PluginPool } from '../runtime/plugin-pool.js';
import { UserError } from '../support/errors.js';
import { createLog } from '../support/log.js';
import { waitUntil } from '../support/retry.js';
import { FrontModel, MASTERS, type FrontOptions } from './front-model.js';

const READY_WAIT_MS = 10_000;

/** What becomes of a request in the end. */
export interface Outcome {
  /** With RBAC's objects, a "no opinion" that they allow is "allow", so one that remains is a refusal. */
  result: Result;
  /** A plugin's name, "RBAC", "system:masters", or empty if nobody decided. */
  by: string;
  reason: string;
}

/** The time that built-ins see. It notes being read, since a verdict that depends on it holds for that moment alone. */
export class Clock {
  /** Undefined is the real time. */
  at: number | undefined;
  wasRead = false;

  readonly read = (): number => {
    this.wasRead = true;
    return this.at ?? Date.now();
  };
}

/** Waits for a while, and returns the enforcing plugins that are still not ready. */
export async function waitForPlugins({ plugins }: Engine, leftOut?: ReadonlySet<string>): Promise<string[]> {
  const waiting = (): string[] => plugins.notReady(({ name, enforcing }) => enforcing && !leftOut?.has(name));
  await waitUntil(() => waiting().length === 0, READY_WAIT_MS);
  return waiting();
}

/** The enforcing authorization entries alone, so that no identity provider or signing key is needed. */
function authorizationOf(config: Config): Config {
  const authorization = config.authorization?.filter(({ mode }) => mode === 'enforce');
  const plugins = new Map([...config.plugins].filter(([name]) => authorization?.some(({ plugin }) => plugin === name)));
  return { ...config, plugins, authentication: undefined, authorization, signing: [] };
}

/** Goes on from the chain's result as the cluster would. */
export function afterChain(
  front: FrontModel,
  rbac: Rbac | undefined,
  request: AuthorizeRequest,
  said: Outcome,
): Outcome {
  if (said.result !== 'no_opinion' && (said.result !== 'allow' || front.name === 'webhook')) return said;
  if (request.user?.groups.includes(MASTERS))
    return { result: 'allow', by: MASTERS, reason: `the apiserver allows ${MASTERS} everything` };
  const binding = rbac?.findBinding(request);
  if (binding) return { result: 'allow', by: 'RBAC', reason: `RBAC allows it by ${binding}` };
  return { result: 'no_opinion', by: '', reason: rbac ? 'no plugin decides, and RBAC does not allow it' : '' };
}

/** Like `afterChain`, for what the chain would say if it were asked, which it may never be. */
export function concludeFrom(
  front: FrontModel,
  rbac: Rbac | undefined,
  request: AuthorizeRequest,
  said: Outcome,
): Outcome {
  // The conditions are slow to evaluate, and matter only if the chain had something to say.
  const isHeard = said.result === 'no_opinion' || !front.findBypass(request);
  return afterChain(front, rbac, request, isHeard ? said : { result: 'no_opinion', by: '', reason: '' });
}

/** A configuration's engine inside a model of its front and of RBAC, with no listener. */
export class Simulation {
  constructor(
    readonly engine: Engine,
    readonly front: FrontModel,
    readonly rbac: Rbac | undefined,
    readonly clock: Clock,
  ) {}

  /** Throws a UserError unless every enforcing authorizer can answer. The caller closes the engine. */
  static async start(options: FrontOptions, rbac: Rbac | undefined, clock: Clock = new Clock()): Promise<Simulation> {
    const config = await loadConfig(options.config);
    if (!config.authorization && !config.proxy)
      throw new UserError(`${options.config}: has no authorization section; add one`);
    const front = await FrontModel.load(config, options);
    const engine = await buildEngine(
      authorizationOf(config),
      new PluginPool(createLog('silent'), { clock: clock.read }),
    );
    const faults = [
      ...(await waitForPlugins(engine)).map((plugin) => `a plugin is not ready: ${plugin}`),
      ...engine.plugins.problems,
    ];
    if (faults.length === 0) return new Simulation(engine, front, rbac, clock);
    engine.close();
    throw new UserError(faults.join('\n'));
  }

  /** The proxy asks about more than the request itself, and any deny binds. */
  async askChain(request: AuthorizeRequest): Promise<Decision | undefined> {
    const { engine, front } = this;
    if (front.name === 'proxy' && !engine.config.authorization) return undefined;
    let decision: Decision | undefined;
    for (const attributes of front.name === 'proxy' ? withImpliedChecks(request, false) : [request]) {
      const question = front.asSent({ ...request, resource: attributes.resource });
      decision = await engine.authorize(question, createContext({ purpose: 'offline', id: request.requestId }));
      if (decision.verdict.result === 'deny' || decision.verdict.result === 'failure') break;
    }
    return decision;
  }

  conclude(request: AuthorizeRequest, decision: Decision | undefined): Outcome {
    const { result = 'no_opinion', plugin = '', reason = '' } = decision?.verdict ?? {};
    return concludeFrom(this.front, this.rbac, request, { result, by: plugin, reason });
  }

  async decide(request: AuthorizeRequest): Promise<Outcome> {
    return this.conclude(request, await this.askChain(request));
  }
}
