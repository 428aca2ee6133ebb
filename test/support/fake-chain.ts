import { configSchema } from '../../src/config/schema.js';
import { createContext } from '../../src/review/context.js';
import { buildEngine } from '../../src/runtime/build-engine.js';
import { callsOf } from '../../src/sdk/handlers.js';
import { authorizeRequest } from './builtin.js';

const schema = configSchema('/');

/** A real engine over plugins that are plain functions. `clients` lets a test move their revisions. */
export async function chainOver(plugins, settings, options = {}) {
  const parsed = schema.parse({
    version: 1,
    server: { tls: { cert: 'c', key: 'k', clientCA: 'ca' } },
    plugins: Object.fromEntries(
      Object.entries(plugins).map(([name, { timeout }]) => [name, { endpoint: 'unix:///unused', timeout }]),
    ),
    ...settings,
  });
  const clients = Object.fromEntries(
    Object.entries(plugins).map(([name, plugin]) => [
      name,
      {
        calls: callsOf(plugin),
        cacheable: plugin.cacheable ?? false,
        epoch: 0,
        isCurrent: () => true,
        ...plugin.client,
      },
    ]),
  );
  const pool = { lease: async (name) => ({ client: clients[name], release: () => options.onRelease?.(name) }) };
  const engine = await buildEngine({ ...parsed, plugins: new Map(Object.entries(parsed.plugins)) }, pool, options);
  const context = (more) => createContext({ purpose: 'offline', ...more });
  return {
    engine,
    clients,
    context,
    authenticate: async (token, audiences = [], more = {}) =>
      (await engine.authenticate({ requestId: 'r', token, audiences }, context(more))).verdict,
    authorize: async (user = 'ann', attributes = { verb: 'get', resource: 'pods' }, more = {}) =>
      (await engine.authorize(authorizeRequest(user, attributes), context(more))).verdict,
  };
}
