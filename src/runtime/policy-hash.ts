import { dirname, resolve } from 'node:path';
import type { Engine } from '../engine/engine.js';
import { listPluginUses } from '../engine/plugin-set.js';
import { revisionOf } from '../files/revision.js';

/**
 * Names all that decides: the chains, and their plugins' settings and revisions. It leaves out addresses, keys and where
 * this node keeps its files, so bridges that decide alike share it.
 */
export function policyHashOf({ config, plugins }: Engine, configFile: string): string {
  const { authentication, authorization, signing, proxy } = config;
  const home = `${dirname(resolve(configFile))}/`;
  const used = new Set([...listPluginUses(config), ...signing].map(({ plugin }) => plugin));
  const states = [...used].sort().map((name) => {
    const { builtin, config: settings, timeout } = config.plugins.get(name) ?? {};
    return [name, builtin, settings, timeout, plugins.get(name)?.client.status().revision.split(',').sort()];
  });
  const canonical = (_: string, value: unknown): unknown => {
    if (typeof value === 'string') return value.replace(home, '').replace(/^\.\//, '');
    return value instanceof Object && !Array.isArray(value)
      ? Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))
      : value;
  };
  const front = proxy && [proxy.tokenPassthrough, proxy.audiences];
  return revisionOf(JSON.stringify([authentication, authorization, signing, front, states], canonical));
}
