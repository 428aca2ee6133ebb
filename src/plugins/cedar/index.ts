import * as z from 'zod';
import { revisionOf } from '../../files/revision.js';
import { pathIn, strictObject } from '../../files/schema.js';
import { createThrottledWarning } from '../../support/log.js';
import { PluginError } from '../../wire/status.js';
import type { Builtin, BuiltinHost, ConfiguredBuiltin, Handlers } from '../builtin.js';
import { decide } from './decide.js';
import { followDirectory, listFiles } from './directory-store.js';
import { Queues } from './evaluation.js';
import { loadPolicyObjects } from './policy-resource.js';
import { type Store, summarizeStores } from './summary.js';
import { Tier } from './tier.js';

const nameOf = ({ directory }: Store): string => directory ?? 'the Policy objects';

async function start(stores: readonly Store[], host: BuiltinHost): Promise<Handlers> {
  // The latest permit that could not be evaluated stays a warning until the policies change.
  const permitNotice = host.board.createNotice('permits');
  const publish = (): void => {
    const waiting = stores.filter((_, index) => tiers[index]?.revision === undefined);
    const names = waiting.map(nameOf).join(', ');
    permitNotice.setWarnings([]);
    host.state.update({
      ready: waiting.length === 0,
      message: names && `waiting for ${names} to load`,
      revision: revisionOf(...tiers.map(({ revision }) => revision ?? '')),
    });
  };
  const tiers = stores.map((store) => new Tier(nameOf(store), host.signal, publish));
  publish();
  for (const [index, tier] of tiers.entries()) {
    const { directory, given } = stores[index] ?? {};
    if (directory) await followDirectory(directory, tier, host);
    else if (given) await tier.replace(given);
    else if (!host.offline) new (await import('./resource-store.js')).ResourceStore(tier, host).start();
  }

  const warn = createThrottledWarning(host.log);
  const onPermitError = (message: string): void => {
    warn({}, message);
    permitNotice.setWarnings([message], { isLogged: true });
  };
  const setting = { queues: new Queues(), clock: host.clock ?? Date.now, onPermitError, inProcess: host.inProcess };
  return {
    cacheable: !host.inProcess,
    authorize(request, call) {
      if (host.signal.aborted) throw new PluginError('UNAVAILABLE', 'the plugin has stopped');
      if (!host.state.ready) throw new PluginError('UNAVAILABLE', host.state.message);
      return decide(tiers, request, call, setting);
    },
  };
}

function configure(stores: readonly Store[]): ConfiguredBuiltin {
  const directories = stores.flatMap(({ directory }) => directory ?? []);
  const withObjects = async (objects: readonly unknown[]): Promise<ConfiguredBuiltin> => {
    const given = await loadPolicyObjects(objects);
    return configure(stores.map((store) => (store.directory ? store : { given })));
  };
  return {
    roles: ['authorize'],
    files: directories.map((path) => ({
      path,
      kind: 'folder',
      findNamed: () => listFiles(path),
      parse: (maxFileBytes) => summarizeStores([{ directory: path }], maxFileBytes),
    })),
    listControllers: () => Promise.resolve(directories.length < stores.length ? ['cedar'] : []),
    rules: {
      areComplete: stores.every(({ directory, given }) => directory ?? given),
      list: (maxFileBytes) => summarizeStores(stores, maxFileBytes),
    },
    ...(directories.length < stores.length && { withObjects }),
    start: (host) => start(stores, host),
  };
}

export const builtin: Builtin = {
  schema(baseDir) {
    const store = strictObject({ directory: pathIn(baseDir).optional(), crd: z.literal(true).optional() }).refine(
      ({ directory, crd }) => Boolean(directory) !== Boolean(crd),
      'write either {directory: PATH} or {crd: true}',
    );
    const stores = z
      .array(store)
      .min(1, 'must list at least one store')
      .refine(
        (all) => new Set(all.map(({ directory }) => directory)).size === all.length,
        'lists a store twice; remove one',
      );
    return strictObject({ stores }).transform((config) => configure(config.stores));
  },
};
