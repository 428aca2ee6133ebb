/** A built-in that watches objects in a cluster, as Cedar's `crd` store does, decides by those in the files instead. */
import type { Config, PluginConfig } from '../../config/load.js';
import type { ClusterModel } from './cluster-model.js';

export const ADD_POLICY_OBJECTS = 'add the output of "kubectl get policies.cedar.k8s.aws -o yaml" with --rbac';

/** Whether it watches objects in a cluster, or would if the files had none. */
export function readsObjects({ configured }: PluginConfig): boolean {
  return configured?.withObjects !== undefined;
}

/** A cluster often has no lock or request, so files that hold none are taken to mean that. */
function readsAccessObjects({ configured }: PluginConfig): boolean {
  return Boolean(configured?.isLock ?? configured?.grants);
}

export function readsPolicies(plugin: PluginConfig): boolean {
  return readsObjects(plugin) && !readsAccessObjects(plugin);
}

/** Whether it has no objects from the files, and so has to watch a real cluster. */
export function lacksObjects(plugin: PluginConfig): boolean {
  return readsPolicies(plugin) && !plugin.configured?.rules?.areComplete;
}

/** Throws a UserError for an object that such a plugin cannot load. */
export async function withObjectsOf(cluster: ClusterModel | undefined, config: Config): Promise<Config> {
  const objects = [...(cluster?.objects.ofBridge.values() ?? [])];
  const plugins = new Map(config.plugins);
  for (const [name, plugin] of config.plugins) {
    const configured = await plugin.configured?.withObjects?.(objects);
    if (configured) plugins.set(name, { ...plugin, configured: { ...plugin.configured, ...configured } });
  }
  return { ...config, plugins };
}

export function describeAccessObjects({ plugins }: Config): string[] {
  return [...plugins]
    .filter(([, plugin]) => readsAccessObjects(plugin))
    .map(([name]) => `plugin "${name}" went by the objects that --rbac gave it, if any, and by none in the cluster`);
}

/** The files may hold only a new Policy, and the cluster many more. */
export function describeGivenObjects(config: Config): string[] {
  const ofPolicies = [...config.plugins]
    .filter(([, plugin]) => readsPolicies(plugin) && !lacksObjects(plugin))
    .map(([name]) => `plugin "${name}" went by the Policy objects in the files, and by no others in the cluster`);
  return [...ofPolicies, ...describeAccessObjects(config)];
}
