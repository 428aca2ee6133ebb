import { configSchema } from '../../src/config/schema.js';
import { Generation } from '../../src/runtime/generation.js';
import { callsOf } from '../../src/sdk/handlers.js';
import { Cancellation } from '../../src/wire/cancellation.js';
import { authorizeRequest } from './builtin.js';

/** Real chains, gates and caches over plugins that are plain functions. `clients` lets a test move their revisions. */
export async function chainOver(plugins, settings) {
  const parsed = configSchema('/').parse({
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
      { ...callsOf(plugin), cacheable: plugin.cacheable ?? false, epoch: 0, isCurrent: () => true, ...plugin.client },
    ]),
  );
  const pool = { lease: async (name) => ({ client: clients[name], release: () => undefined }) };
  const generation = await Generation.create({ ...parsed, plugins: new Map(Object.entries(parsed.plugins)) }, pool);
  const review = (more) => ({ deadline: Infinity, cancellation: new Cancellation(), ...more });
  return {
    generation,
    clients,
    review,
    authenticate: async (token, audiences = [], more = {}) =>
      (await generation.authentication.decide({ requestId: 'r', token, audiences }, review(more))).verdict,
    authorize: async (user = 'ann', attributes = { verb: 'get', resource: 'pods' }, more = {}) =>
      (await generation.authorization.decide(authorizeRequest(user, attributes), review(more))).verdict,
  };
}
