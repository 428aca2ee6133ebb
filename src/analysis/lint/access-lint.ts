/** Finds the places in a configuration where a grant would not be the only way into a group. */
import { type GrantUse, listGrantUses } from '../../config/access-plugins.js';
import type { Config } from '../../config/load.js';
import type { AuthenticationEntry } from '../../config/schema.js';
import type { NameStarts } from '../../plugins/builtin.js';
import { ExplainedError } from '../../support/errors.js';
import type { EntryRules } from '../chain-rules.js';
import type { Warning } from './codes.js';
import { ANY_NAME, overlap } from './login-lint.js';
import { listDeniedGroups } from './optional-groups.js';

/** Another part of the check reports a file that does not load. */
async function readNameStarts({ plugins, limits }: Config, plugin: string): Promise<NameStarts> {
  const reading = plugins.get(plugin)?.configured?.logins?.listNameStarts?.(limits.file);
  const starts = await reading?.catch((error: unknown) => {
    if (!(error instanceof ExplainedError)) throw error;
    return undefined;
  });
  return starts ?? ANY_NAME;
}

interface Login {
  entry: AuthenticationEntry;
  usernameStarts: string[];
  /** By the plugin that gives them. */
  groupStarts: [string, string[]][];
}

async function readLogin(config: Config, entry: AuthenticationEntry): Promise<Login> {
  const { usernames } = await readNameStarts(config, entry.plugin);
  const groupStarts: Login['groupStarts'] = [];
  for (const { plugin, groupPrefix } of [entry, ...entry.enrich]) {
    if (config.plugins.get(plugin)?.configured?.grants) continue;
    const { groups } = await readNameStarts(config, plugin);
    groupStarts.push([plugin, groups.map((start) => groupPrefix + start)]);
  }
  return { entry, usernameStarts: usernames.map((start) => entry.usernamePrefix + start), groupStarts };
}

function* findOtherWaysIn({ plugin, roles }: GrantUse, logins: readonly Login[]): Generator<Warning> {
  for (const [role, { group }] of roles) {
    for (const [giver, starts] of logins.flatMap(({ groupStarts }) => groupStarts)) {
      if (!starts.some((start) => group.startsWith(start))) continue;
      yield {
        code: 'granted-group',
        message: `plugin "${giver}" could give a login the group "${group}" with no request for the role ${role}; give it a groupPrefix that this group does not start with`,
        place: `plugins.${plugin}`,
        subjects: [{ kind: 'Group', name: group, namespace: '' }],
      };
    }
  }
}

function* findNamesakes({ plugin, entries }: GrantUse, logins: readonly Login[]): Generator<Warning> {
  for (const [index, one] of logins.entries()) {
    for (const other of logins.slice(index + 1)) {
      const hasGrants = entries.includes(one.entry) || entries.includes(other.entry);
      const isOneLogin =
        one.entry.plugin === other.entry.plugin && one.entry.usernamePrefix === other.entry.usernamePrefix;
      if (!hasGrants || isOneLogin || !overlap(one.usernameStarts, other.usernameStarts)) continue;
      yield {
        code: 'grant-namesake',
        message: `plugins "${one.entry.plugin}" and "${other.entry.plugin}" could give two people the same name, and one could then use or make the other's request; give each entry a usernamePrefix that the other's does not start with`,
        place: `plugins.${plugin}`,
      };
    }
  }
}

export async function lintGrants(config: Config, chain: readonly EntryRules[], now: number): Promise<Warning[]> {
  const uses = listGrantUses(config);
  const unused = [...config.plugins]
    .filter(([name, { configured }]) => configured?.grants && !uses.some(({ plugin }) => plugin === name))
    .map(([name]): Warning => ({
      code: 'plugin',
      message: `plugin "${name}" would show requests as active and give nobody a group; add it under enrich of an enforcing entry`,
      place: `plugins.${name}`,
    }));
  if (uses.length === 0) return unused;
  const enforcing = config.authentication?.filter(({ mode }) => mode === 'enforce') ?? [];
  const logins = await Promise.all(enforcing.map((entry) => readLogin(config, entry)));
  const granted = new Set(uses.flatMap(({ roles }) => [...roles.values()].map(({ group }) => group)));
  const denied = [...listDeniedGroups(chain, now)]
    .filter(({ group }) => granted.has(group))
    .map(({ group, place }): Warning => ({
      code: 'granted-group',
      message: `${place} denies the group "${group}", which people have only during a grant, and lose while the bridge is cut off; deny a group that they always have`,
      place,
      subjects: [{ kind: 'Group', name: group, namespace: '' }],
    }));
  return [
    ...unused,
    ...denied,
    ...uses.flatMap((use) => [...findOtherWaysIn(use, logins), ...findNamesakes(use, logins)]),
  ];
}
