import { type Config, loadConfig } from '../config/load.js';
import type { Decision } from '../engine/decision.js';
import type { Engine } from '../engine/engine.js';
import { loadFronts, NO_FRONT } from '../fronts/catalog.js';
import type { FrontModel, FrontName, FrontOptions } from '../fronts/front.js';
import type { Answer, ClusterRequest, Question } from '../kubernetes/model/cluster-request.js';
import type { Rbac } from '../kubernetes/model/rbac.js';
import { createContext } from '../review/context.js';
import type { AccessResult } from '../review/results.js';
import { buildEngine } from '../runtime/build-engine.js';
import { PluginPool } from '../runtime/plugin-pool.js';
import { UserError } from '../support/errors.js';
import { createLog } from '../support/log.js';
import { waitUntil } from '../support/retry.js';
import { type EntryRules, readChainRules } from './chain-rules.js';
import type { ClusterModel } from './cluster/cluster-model.js';
import { ADD_POLICY_OBJECTS, describeGivenObjects, lacksObjects, withObjectsOf } from './cluster/given-objects.js';

const READY_WAIT_MS = 10_000;

/** Without `config`, RBAC alone decides. */
export interface PolicyOptions extends Omit<FrontOptions, 'config'> {
  config?: string | undefined;
  /** As `Date.now()` counts. */
  at?: number | undefined;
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

/** Some authorization entries alone, so that no identity provider or signing key is needed. */
export function keepAuthorizers(config: Config, authorization: Config['authorization']): Config {
  const plugins = new Map([...config.plugins].filter(([name]) => authorization?.some(({ plugin }) => plugin === name)));
  return { ...config, plugins, authentication: undefined, authorization, signing: [] };
}

/** Starts the configuration's plugins with no listener. Throws a UserError unless every enforcing one can answer. */
export async function startReadyEngine(config: Config, clock: Clock): Promise<Engine> {
  const engine = await buildEngine(config, new PluginPool(createLog('silent'), { clock: clock.read }));
  const waiting = await waitForPlugins(engine);
  const faults = [...waiting.map((plugin) => `a plugin is not ready: ${plugin}`), ...engine.plugins.problems];
  if (faults.length === 0) return engine;
  engine.close();
  if (waiting.length > 0 && [...config.plugins.values()].some(lacksObjects))
    faults.push(`to read Policy objects from a file, and not from the cluster, ${ADD_POLICY_OBJECTS}`);
  throw new UserError(faults.join('\n'));
}

/** What the chain says to a question. */
export interface Said {
  result: AccessResult;
  plugin: string;
  reason: string;
  cause?: string | undefined;
}

export type Observer = (decision: Decision<'authorize'>) => void;

const SILENCE: Said = { result: 'no_opinion', plugin: '', reason: '' };

/** What becomes of a request behind a front. By default the chain is asked all that the front would ask. */
export async function judgeRequest(
  front: FrontModel,
  rbac: Rbac | undefined,
  request: ClusterRequest,
  askChain: (question: Question) => Promise<Said>,
  questions: readonly Question[][] = front.questionsFor(request),
): Promise<Answer> {
  const hear = async (question: Question): Promise<Answer> => {
    const { result, plugin, reason, cause } = await askChain(front.asSent(question));
    const isUnasked = cause === 'not_configured' && !front.needsChain;
    // A bypass is slow to work out, and matters only if the chain had something to say.
    const isHeard = result === 'no_opinion' || !(isUnasked || front.findBypass(question));
    return isHeard ? { question, result, by: plugin, reason } : { question, result: 'no_opinion', by: '', reason: '' };
  };
  const rounds: Answer[][] = [];
  for (const round of questions) rounds.push(await Promise.all(round.map(hear)));
  return front.addUp(request, rounds, rbac);
}

/** A configuration's engine inside a model of its fronts and of RBAC, with no listener. Its owner closes it. */
export class Simulation {
  /** The one that requests go through, unless a log says otherwise. */
  readonly front: FrontModel;

  constructor(
    /** Undefined where RBAC alone decides. */
    readonly engine: Engine | undefined,
    readonly fronts: readonly [FrontModel, ...FrontModel[]],
    readonly rbac: Rbac | undefined,
    readonly clock: Clock,
  ) {
    this.front = fronts[0];
  }

  /** Throws a UserError unless every enforcing authorizer can answer. */
  static async start(
    options: PolicyOptions,
    cluster: ClusterModel | undefined,
    clock: Clock = new Clock(),
  ): Promise<Simulation> {
    const rbac = cluster?.rbac;
    clock.at = options.at;
    if (options.config === undefined) return new Simulation(undefined, [NO_FRONT], rbac, clock);
    const config = await loadConfig(options.config);
    const fronts = await loadFronts((section) => config[section] !== undefined, { ...options, config: options.config });
    if (!config.authorization && fronts.every(({ needsChain }) => needsChain)) {
      throw new UserError(`${options.config}: has no authorization section; add one`);
    }
    const enforcing = config.authorization?.filter(({ mode }) => mode === 'enforce');
    const authorizers = await withObjectsOf(cluster, keepAuthorizers(config, enforcing));
    return new Simulation(await startReadyEngine(authorizers, clock), fronts, rbac, clock);
  }

  /** What its answers assume. */
  get notes(): string[] {
    return this.engine ? describeGivenObjects(this.engine.config) : [];
  }

  async readRules(): Promise<EntryRules[]> {
    return this.engine ? readChainRules(this.engine.config) : [];
  }

  close(): void {
    this.engine?.close();
  }

  /** `observe` gets the chain's decision on each question that the request causes. */
  decide(request: ClusterRequest, observe?: Observer): Promise<Answer> {
    return judgeRequest(this.front, this.rbac, request, (question) => this.askChain(question, observe));
  }

  /** For a line of the decision log. The front that wrote it logged each further question too, so it asks none again. */
  decideLogged(question: Question, loggedBy: FrontName, observe?: Observer): Promise<Answer> {
    const front = this.fronts.find(({ name }) => name === loggedBy);
    return front
      ? judgeRequest(front, this.rbac, question, (asked) => this.askChain(asked, observe), [[question]])
      : this.decide(question, observe);
  }

  private async askChain(question: Question, observe?: Observer): Promise<Said> {
    if (!this.engine) return SILENCE;
    const decision = await this.engine.authorize(
      question,
      createContext({ purpose: 'offline', id: question.requestId }),
    );
    observe?.(decision);
    return decision.verdict;
  }
}
