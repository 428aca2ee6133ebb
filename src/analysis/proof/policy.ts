/** A configuration as a proof needs it: its rules to reason about, and its real engine to confirm a witness. */
import { listGrantUses } from '../../config/access-plugins.js';
import { type Config, loadConfig, type PluginConfig } from '../../config/load.js';
import { loadFronts, NO_FRONT } from '../../fronts/catalog.js';
import type { FrontModel } from '../../fronts/front.js';
import { UserError } from '../../support/errors.js';
import { type ChainRule, readChainRules } from '../chain-rules.js';
import type { ClusterModel } from '../cluster/cluster-model.js';
import { ADD_POLICY_OBJECTS, describeAccessObjects, readsPolicies, withObjectsOf } from '../cluster/given-objects.js';
import { Clock, keepAuthorizers, type PolicyOptions, Simulation, startReadyEngine } from '../simulation.js';
import type { ChainEntry } from './model/chain-model.js';
import type { Setup, Workload } from './routes/table.js';

export interface Policy {
  /** Undefined where RBAC alone decides. */
  config: Config | undefined;
  front: FrontModel;
  /** The enforcing entries. */
  entries: ChainEntry[];
  notes: string[];
}

function whyIncomplete(name: string, plugin: PluginConfig | undefined): string {
  return plugin && readsPolicies(plugin)
    ? `plugin "${name}" reads Policy objects, and the files have none; ${ADD_POLICY_OBJECTS}`
    : `the answer turns on plugin "${name}", whose rules cannot be read from here; narrow its match or its may, or put a static deny before it`;
}

/** The Cedar policies that surely come before a store which cannot be read. Such a store shows as a tier with none. */
function listLeadingRules(rules: readonly ChainRule[]): ChainRule[] {
  const tiers = new Set(rules.map(({ cedar }) => cedar?.tier));
  let unread = 0;
  while (tiers.has(unread)) unread++;
  return rules.filter(({ cedar }) => cedar && cedar.tier < unread);
}

export async function readPolicy(loaded: Config, front: FrontModel, cluster: ClusterModel): Promise<Policy> {
  const { plugins } = await withObjectsOf(cluster, loaded);
  const config = { ...loaded, plugins, authorization: loaded.authorization?.filter(({ mode }) => mode === 'enforce') };
  const entries = (await readChainRules(config)).map((own) => {
    const plugin = plugins.get(own.entry.plugin);
    const identity = JSON.stringify([plugin?.endpoint, plugin?.builtin, plugin?.config]);
    return {
      ...own,
      rules: own.isComplete ? own.rules : listLeadingRules(own.rules),
      identity,
      whyIncomplete: whyIncomplete(own.entry.plugin, plugin),
    };
  });
  return { config, front, entries, notes: describeAccessObjects(config) };
}

export async function loadPolicy(options: PolicyOptions, cluster: ClusterModel): Promise<Policy> {
  if (options.config === undefined) return { config: undefined, front: NO_FRONT, entries: [], notes: [] };
  const config = await loadConfig(options.config);
  const [front, ...others] = await loadFronts((section) => config[section] !== undefined, {
    ...options,
    config: options.config,
  });
  if (!config.authorization && front.needsChain)
    throw new UserError(`${options.config}: has no authorization section; add one`);
  const notes = others.map(({ name }) => `this is for the ${front.name} alone; run it again with --front ${name}`);
  const policy = await readPolicy(config, front, cluster);
  return { ...policy, notes: [...notes, ...policy.notes] };
}

/** It leaves out the plugins that cannot be read, since a witness has to work whatever they say. Its owner closes it. */
export async function startSimulation({ config, front, entries }: Policy, { rbac }: ClusterModel): Promise<Simulation> {
  const clock = new Clock();
  const readable = entries.filter(({ isComplete }) => isComplete).map(({ entry }) => entry);
  const engine =
    config && readable.length > 0 ? await startReadyEngine(keepAuthorizers(config, readable), clock) : undefined;
  return new Simulation(engine, [front], rbac, clock);
}

export function setupOf({ config }: Policy, { rbac }: ClusterModel, workloads: readonly Workload[]): Setup {
  const plugins = [...(config?.plugins.values() ?? [])];
  return {
    workloads,
    hasBridge: config !== undefined,
    readsPolicies: plugins.some(readsPolicies),
    readsLocks: plugins.some(({ configured }) => configured?.isLock),
    grants: config ? listGrantUses(config) : [],
    readsAwsAuth:
      plugins.some(({ builtin }) => builtin === 'aws-iam') || rbac.subjects.some(({ name }) => name.startsWith('eks:')),
  };
}
