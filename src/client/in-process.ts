import type { BuiltinHost, ConfiguredBuiltin } from '../sdk/builtin.js';
import { callsOf } from '../sdk/calls.js';
import type { Plugin } from '../sdk/plugin.js';
import { PluginState } from '../sdk/state.js';
import { packageVersion } from '../support/package-files.js';
import { Reloader } from '../support/reloader.js';
import { cleanText } from '../support/text.js';
import type { PluginClient } from './plugin-client.js';

export type BuiltinEnvironment = Omit<BuiltinHost, 'signal' | 'reloader' | 'state'>;

export interface RunningBuiltin {
  plugin: Plugin & { state: PluginState };
  problems(): string[];
  stop(): void;
}

/** Starts a built-in, for use in process or behind the SDK's server. */
export async function startBuiltin(
  name: string,
  configured: ConfiguredBuiltin,
  environment: BuiltinEnvironment,
): Promise<RunningBuiltin> {
  const lifetime = new AbortController();
  const own = new PluginState();
  const state = new PluginState();
  const problems = (): string[] => [...reloader.problems.values()];
  const publish = (): void => {
    const message = [own.message, ...problems()].filter(Boolean).join('; ');
    state.update({ ready: own.ready, revision: own.revision, message });
  };
  const reloader = new Reloader(environment.log, lifetime.signal, publish);
  own.subscribe(publish);
  try {
    const handlers = await configured.start({ ...environment, signal: lifetime.signal, reloader, state: own });
    return { plugin: { ...handlers, name, version: packageVersion(), state }, problems, stop: () => lifetime.abort() };
  } catch (error) {
    lifetime.abort();
    throw error;
  }
}

export function connectInProcess(builtin: RunningBuiltin): PluginClient {
  const { plugin } = builtin;
  const { state } = plugin;
  let revision = state.revision;
  const client = {
    ...callsOf(plugin),
    cacheable: plugin.cacheable ?? false,
    epoch: 0,
    isCurrent: (candidate) => candidate === revision,
    status: () => ({
      ready: state.ready,
      reason: cleanText(state.message) || (state.ready ? '' : 'starting'),
      revision,
      transport: 'in process',
      description: `${plugin.name} ${plugin.version}`,
      addresses: [],
      problems: builtin.problems(),
    }),
    close: () => builtin.stop(),
  } satisfies PluginClient;
  state.subscribe(() => {
    if (state.revision !== revision) client.epoch++;
    revision = state.revision;
  });
  return client;
}
