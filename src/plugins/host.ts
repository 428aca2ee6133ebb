import { callsOf } from '../sdk/handlers.js';
import type { Plugin } from '../sdk/plugin.js';
import { PluginState } from '../sdk/state.js';
import { packageVersion } from '../support/package-files.js';
import { StatusBoard } from '../support/status-board.js';
import type { Calls } from '../wire/calls.js';
import type { BuiltinHost, ConfiguredBuiltin, Handlers } from './builtin.js';

export type BuiltinEnvironment = Omit<BuiltinHost, 'signal' | 'board' | 'state'>;

export interface RunningBuiltin {
  plugin: Plugin & Handlers & { state: PluginState };
  /** The plugin's handlers as calls of the contract, for use in process. */
  calls: Calls;
  problems(): string[];
  warnings(): string[];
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
  const problems = (): string[] => board.problems;
  const publish = (): void => {
    const message = [own.message, ...problems()].filter(Boolean).join('; ');
    if (state.revision && own.revision !== state.revision && state.ready) {
      environment.log.info({ oldRevision: state.revision, newRevision: own.revision }, 'the plugin has a new revision');
    }
    state.update({
      ready: own.ready,
      partlyReady: own.partlyReady,
      revision: own.revision,
      message,
      problems: problems(),
    });
  };
  const board = new StatusBoard(environment.log, publish);
  own.subscribe(publish);
  try {
    const handlers = await configured.start({ ...environment, signal: lifetime.signal, board, state: own });
    const plugin = { ...handlers, name, version: packageVersion(), state };
    return {
      plugin,
      calls: callsOf(plugin),
      problems,
      warnings: () => board.warnings,
      stop: () => lifetime.abort(),
    };
  } catch (error) {
    lifetime.abort();
    throw error;
  }
}
