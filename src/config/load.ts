import { dirname, resolve } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import * as z from 'zod';
import { nearest } from '../files/nearest.js';
import { type DeclaredFile, declareFiles, readText } from '../files/read.js';
import { revisionOf } from '../files/revision.js';
import type { YamlFile } from '../files/yaml-file.js';
import { declareKubeconfig } from '../net/kubeconfig.js';
import type { ConfiguredBuiltin } from '../plugins/builtin.js';
import { type BuiltinName, loadBuiltin } from '../plugins/catalog.js';
import { SECTIONS } from '../review/results.js';
import { UserError } from '../support/errors.js';
import type { Role } from '../wire/calls.js';
import { loadSettings } from '../workers/settings-file.js';
import { omitMarked } from './marks.js';
import { type ConfigFile, configSchema } from './schema.js';

export type PluginConfig = ConfigFile['plugins'][string] & { configured?: ConfiguredBuiltin | undefined };
export type Config = Omit<ConfigFile, 'plugins'> & {
  plugins: Map<string, PluginConfig>;
  /** Names the file's content. */
  revision: string;
};

let markedSchema: ReturnType<typeof configSchema> | undefined;

/** The marks are the same for every folder. Only a reload, `status` or a scrape needs them, so start-up does not pay. */
function schemaOfMarks(): ReturnType<typeof configSchema> {
  return (markedSchema ??= configSchema('/'));
}

function findBadReferences(config: Config, yaml: YamlFile): string[] {
  const problems: string[] = [];
  const names = [...config.plugins.keys()];
  const checkReference = (name: string, role: Role, path: (string | number)[]): void => {
    const plugin = config.plugins.get(name);
    const report = (message: string): void => void problems.push(yaml.describe([...path, 'plugin'], message));
    if (!plugin) {
      const near = nearest(name, names);
      report(`"${name}" is not under plugins; ${near ? `the nearest name is "${near}"` : 'add it there'}`);
    } else if (plugin.configured?.roles.includes(role) === false) {
      report(
        `"${name}" can only ${plugin.configured.roles.join(' and ')} with this config; remove the entry or extend the config`,
      );
    }
  };
  for (const role of ['authenticate', 'authorize', 'sign'] as const) {
    config[SECTIONS[role]]?.forEach(({ plugin }, index) => checkReference(plugin, role, [SECTIONS[role], index]));
  }
  config.authentication?.forEach(({ enrich }, index) =>
    enrich.forEach(({ plugin }, at) => checkReference(plugin, 'enrich', ['authentication', index, 'enrich', at])),
  );
  const signerNames = config.signing.map(({ signerName }) => signerName);
  signerNames.forEach((signerName, index) => {
    if (signerNames.indexOf(signerName) < index)
      problems.push(yaml.describe(['signing', index], `repeats ${signerName}; keep one entry`));
  });
  return problems;
}

/** `grants` goes by the name that Kubernetes sees, and gives the group as its role names it. */
function findBadGrantKeys({ authentication = [], plugins }: Config, yaml: YamlFile): string[] {
  const written = z.object({ authentication: z.array(z.object({ enrich: z.array(z.looseObject({})) }).partial()) });
  const entries = written.safeParse(yaml.data).data?.authentication ?? [];
  return authentication.flatMap(({ enrich }, index) =>
    enrich.flatMap(({ plugin }, at) => {
      const keys = plugins.get(plugin)?.configured?.grants ? Object.keys(entries[index]?.enrich?.[at] ?? {}) : [];
      const path = ['authentication', index, 'enrich', at];
      const problem = 'does not apply to grants, which goes by the whole username and names its own groups; remove it';
      return keys.filter((key) => key !== 'plugin').map((key) => yaml.describe([...path, key], problem));
    }),
  );
}

function findBadReplacements(config: Config, yaml: YamlFile): string[] {
  return (['authentication', 'authorization'] as const).flatMap((section) => {
    const entries = config[section] ?? [];
    return entries.flatMap(({ mode, replaces }, index) => {
      const count = entries.filter((other) => other.mode === 'enforce' && other.plugin === replaces).length;
      if (replaces === undefined || (mode === 'shadow' && count === 1)) return [];
      const problem =
        mode === 'shadow'
          ? `must name the plugin of exactly one enforcing entry, and "${replaces}" has ${count}`
          : 'works only with "mode: shadow"; to enforce this entry, remove the key and the entry that it names';
      return [yaml.describe([section, index, 'replaces'], problem)];
    });
  });
}

/** Reads and checks bridge.yaml, but not the files that it names. */
export async function loadConfig(file: string, signal?: AbortSignal): Promise<Config> {
  const baseDir = dirname(resolve(file));
  const text = await readText(file);
  const yaml = await loadSettings({ name: file, text }, signal);
  const parsed = yaml.parse(configSchema(baseDir));
  const plugins = new Map<string, PluginConfig>();
  for (const [name, plugin] of Object.entries(parsed.plugins)) {
    const schema = plugin.builtin && (await loadBuiltin(plugin.builtin)).schema(baseDir);
    plugins.set(name, {
      ...plugin,
      configured: schema && yaml.parse(schema, plugin.config ?? {}, ['plugins', name, 'config']),
    });
  }
  const config = { ...parsed, plugins, revision: revisionOf(text) };
  const problems = [findBadReferences, findBadReplacements, findBadGrantKeys].flatMap((find) => find(config, yaml));
  if (problems.length > 0) throw new UserError(problems.join('\n'));
  return config;
}

/** Reads a file that holds one built-in's `config`. */
export async function loadBuiltinConfig(name: BuiltinName, file: string): Promise<ConfiguredBuiltin> {
  const builtin = await loadBuiltin(name);
  const yaml = await loadSettings({ name: file, text: await readText(file) });
  return yaml.parse(builtin.schema(dirname(resolve(file))));
}

/** Every file that a bridge with this configuration reads, besides bridge.yaml. */
export function listFiles({ server, proxy, kubernetes, plugins }: Config): DeclaredFile[] {
  return [
    ...declareFiles([...Object.values(server?.tls ?? {}), ...Object.values(proxy?.tls ?? {})]),
    ...[proxy?.kubeconfig, kubernetes.kubeconfig].flatMap(declareKubeconfig),
    ...[...plugins.values()].flatMap(
      ({ configured, tls }) => configured?.files ?? declareFiles([tls?.ca, tls?.cert, tls?.key]),
    ),
  ];
}

/** The sections with a change that only a restart puts in force. */
export function findRestartSections(running: Config, saved: Config): string[] {
  const before = omitMarked('reloads', schemaOfMarks(), running);
  const after = omitMarked('reloads', schemaOfMarks(), saved);
  return Object.keys(after).filter((section) => !isDeepStrictEqual(before[section], after[section]));
}

/** The settings that decide reviews, with those of the named plugins alone. */
export function policyOf(config: Config, pluginNames: readonly string[]): Record<string, unknown> {
  const plugins = Object.fromEntries(pluginNames.map((name) => [name, config.plugins.get(name)]));
  return omitMarked('local', schemaOfMarks(), { ...config, plugins });
}
