/** The built-in `locks`, which denies everything to whom an AccessLock names. */
import { strictObject } from '../../files/schema.js';
import { timestamp } from '../../kubernetes/client/objects.js';
import { type Lock, LOCKS, lockSchema } from '../../kubernetes/model/access-objects.js';
import { deny, noOpinion } from '../../sdk/answers.js';
import { PluginError } from '../../wire/status.js';
import { parseGiven } from '../access-support/given-objects.js';
import type { Builtin, BuiltinHost, ConfiguredBuiltin, Handlers, RuleSummary } from '../builtin.js';
import { LockTable, subjectsOf } from './lock-table.js';

/** For a bridge that asks over gRPC. A new revision ends such an answer sooner. */
const CACHE_MS = 60_000;

function describe({ metadata: { name }, spec: { message, expires } }: Lock): string {
  const until = expires === Infinity ? '' : ` until ${timestamp(expires)}`;
  return `locked by the AccessLock "${name}"${until}${message && `: ${message}`}`;
}

async function start(given: readonly Lock[] | undefined, host: BuiltinHost): Promise<Handlers> {
  const { state, signal, inProcess, clock = Date.now } = host;
  const table = new LockTable();
  for (const lock of given ?? []) table.set(lock.metadata.name, lock);
  if (!given && !host.offline) new (await import('./lock-store.js')).LockStore(table, host).start();
  const cacheForMs = inProcess ? 0 : CACHE_MS;
  return {
    cacheable: !inProcess,
    authorize({ user }) {
      if (signal.aborted) throw new PluginError('UNAVAILABLE', 'the plugin has stopped');
      if (!state.ready) throw new PluginError('UNAVAILABLE', [state.message, ...host.board.problems].join('; '));
      const lock = table.find(user, clock);
      if (!lock) return noOpinion('', { cacheForMs });
      return deny(describe(lock), { cacheForMs: cacheForMs && Math.min(cacheForMs, lock.spec.expires - clock()) });
    },
  };
}

/** A lock on a credential is no rule about a person, who can get another. */
function toRules(lock: Lock): RuleSummary[] {
  const { expires } = lock.spec;
  return subjectsOf(lock).flatMap(([key, value]) =>
    key === 'credentialId'
      ? []
      : {
          ...(key === 'user' ? { users: [value] } : { groups: [value] }),
          effect: 'deny',
          place: `${LOCKS.kind} ${lock.metadata.name}`,
          isConditional: false,
          readsSelectors: false,
          expires: expires === Infinity ? undefined : expires,
        },
  );
}

function configure(given?: readonly Lock[]): ConfiguredBuiltin {
  return {
    roles: ['authorize'],
    files: [],
    isLock: true,
    rules: { areComplete: true, list: () => Promise.resolve(given?.flatMap(toRules) ?? []) },
    listControllers: () => Promise.resolve(['locks']),
    withObjects: (objects) => Promise.resolve(configure(parseGiven(objects, LOCKS.kind, lockSchema))),
    start: (host) => start(given, host),
  };
}

export const builtin: Builtin = {
  schema: () => strictObject({}).transform(() => configure()),
};
