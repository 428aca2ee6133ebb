/** A built-in that watches objects in a cluster, as Cedar's `crd` store does, decides by those in the files instead. */
import type { Config, PluginConfig } from '../../config/load.js';
import type { ClusterModel } from './cluster-model.js';

export const ADD_POLICY_OBJECTS = 'add the output of "kubectl get policies.cedar.k8s.aws -o yaml" with --rbac';

/** Whether it watches objects in a cluster, or would if the files had none. */
export function readsObjects({ configured }: PluginConfig): boolean {
  return configured?.withObjects !== undefined;
}

/** Whether it has no objects from the files, and so has to watch a real cluster. */
export function lacksObjects(plugin: PluginConfig): boolean {
  return readsObjects(plugin) && !plugin.configured?.rules?.areComplete;
}

async function useObjects(plugin: PluginConfig, { objects }: ClusterModel): Promise<PluginConfig> {
  const configured = await plugin.configured?.withObjects?.([...objects.ofBridge.values()]);
  return configured ? { ...plugin, configured: { ...plugin.configured, ...configured } } : plugin;
}

/** Throws a UserError for an object that such a plugin cannot load. */
export async function withObjectsOf(cluster: ClusterModel | undefined, config: Config): Promise<Config> {
  if (!cluster) return config;
  const plugins = new Map<string, PluginConfig>();
  for (const [name, plugin] of config.plugins) plugins.set(name, await useObjects(plugin, cluster));
  return { ...config, plugins };
}

/** The files may hold only a new Policy, and the cluster many more. */
export function describeGivenObjects({ plugins }: Config): string[] {
  return [...plugins]
    .filter(([, plugin]) => readsObjects(plugin) && !lacksObjects(plugin))
    .map(([name]) => `plugin "${name}" went by the Policy objects in the files, and by no others in the cluster`);
}
