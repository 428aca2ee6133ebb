/** Where locks and grants stand in a configuration's chains. */
import type { ConfiguredBuiltin } from '../plugins/builtin.js';
import type { Config } from './load.js';
import type { AuthenticationEntry, AuthorizationEntry } from './schema.js';

export type Grants = NonNullable<ConfiguredBuiltin['grants']>;

/** A plugin of `grants`, with the entries whose logins it adds to. */
export interface GrantUse extends Grants {
  plugin: string;
  entries: AuthenticationEntry[];
}

export function listGrantUses({ plugins, authentication = [] }: Config): GrantUse[] {
  return [...plugins].flatMap(([plugin, { configured }]) => {
    const entries = authentication.filter(
      ({ mode, enrich }) => mode === 'enforce' && enrich.some((enricher) => enricher.plugin === plugin),
    );
    return configured?.grants && entries.length > 0 ? { ...configured.grants, plugin, entries } : [];
  });
}

function findFaultOfEntry({ match, may, onFailure }: AuthorizationEntry): string | undefined {
  if (match) return 'its entry has a match, so it is not asked about other requests; remove the match';
  if (onFailure === 'skip') return 'its entry has onFailure: skip, so it is passed over when it fails; remove that key';
  return may.includes('deny') ? undefined : 'its entry may not deny; remove the key may';
}

/** Why a plugin that denies a user everything might not stop them. */
export function findGapInChain({ plugins, authorization = [] }: Config, plugin: string): string | undefined {
  const entries = authorization.filter(({ mode }) => mode === 'enforce');
  const faults = entries.flatMap((entry, index) => {
    if (entry.plugin !== plugin) return [];
    const earlier = entries
      .slice(0, index)
      .find((other) => other.may.includes('allow') && !plugins.get(other.plugin)?.configured?.isLock);
    const advice = 'move it to the top, or give that entry may: [deny]';
    return [
      earlier ? `an allow of plugin "${earlier.plugin}" ends the chain before it; ${advice}` : findFaultOfEntry(entry),
    ];
  });
  if (faults.length === 0) return 'no enforcing entry of authorization names it; add one, in first place';
  return faults.includes(undefined) ? undefined : faults[0];
}

/** A plugin that is only in shadow is being tried out, and binds nobody on purpose. */
export function findLockGaps(config: Config): string[] {
  return [...config.plugins].flatMap(([plugin, { configured }]) => {
    const own = config.authorization?.filter((entry) => entry.plugin === plugin) ?? [];
    const isTriedOut = own.length > 0 && own.every(({ mode }) => mode === 'shadow');
    const gap = configured?.isLock && !isTriedOut && findGapInChain(config, plugin);
    return gap ? `a locked user could get past plugin "${plugin}": ${gap}` : [];
  });
}
