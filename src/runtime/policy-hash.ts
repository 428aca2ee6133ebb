import { dirname, resolve } from 'node:path';
import { policyOf } from '../config/load.js';
import type { Engine } from '../engine/engine.js';
import { listPluginUses } from '../engine/plugin-set.js';
import { revisionOf } from '../files/revision.js';

/** Names all that decides: the settings that the schema does not mark as local, and each plugin's revision. */
export function policyHashOf({ config, plugins }: Engine, configFile: string): string {
  const used = [...new Set([...listPluginUses(config), ...config.signing].map(({ plugin }) => plugin))].sort();
  const revisions = used.map((name) => plugins.get(name)?.client.status().revision.split(',').sort());
  // Bridges that decide alike share the hash, wherever they keep their files and however they order their keys.
  const home = `${dirname(resolve(configFile))}/`;
  const canonical = (_: string, value: unknown): unknown => {
    if (typeof value === 'string') return value.replace(home, '').replace(/^\.\//, '');
    return value instanceof Object && !Array.isArray(value)
      ? Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))
      : value;
  };
  return revisionOf(JSON.stringify([policyOf(config, used), revisions], canonical));
}
