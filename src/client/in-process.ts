import type { RunningBuiltin } from '../plugins/host.js';
import { cleanText } from '../support/text.js';
import type { PluginClient } from './plugin-client.js';

/** Calls a built-in's handlers directly, with no socket in between. */
export function connectInProcess(builtin: RunningBuiltin): PluginClient {
  const { plugin } = builtin;
  const { state } = plugin;
  let revision = state.revision;
  const client = {
    calls: builtin.calls,
    cacheable: plugin.cacheable ?? false,
    epoch: 0,
    isCurrent: (candidate) => state.ready && candidate === revision,
    status: () => ({
      ready: state.ready,
      partlyReady: state.partlyReady,
      knowsNobody: plugin.knowsNobody?.(),
      reason: cleanText(state.message) || (state.ready ? '' : 'starting'),
      revision,
      transport: 'in process',
      description: `${plugin.name} ${plugin.version}`,
      addresses: [],
      problems: builtin.problems(),
      warnings: builtin.warnings(),
    }),
    close: () => builtin.stop(),
  } satisfies PluginClient;
  state.subscribe(() => {
    if (state.revision !== revision || !state.ready) client.epoch++;
    revision = state.revision;
  });
  return client;
}
