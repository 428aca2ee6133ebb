import * as z from 'zod';
import { readText } from '../../files/read.js';
import { durationMs, pathIn, strictObject } from '../../files/schema.js';
import type { Builtin, BuiltinHost, ConfiguredBuiltin, Handlers } from '../builtin.js';
import { Authenticator } from './authenticator.js';
import { flagsSchema, loadFlags, type Flags } from './flags.js';
import { kubeloginCommand } from './kubelogin.js';
import { loadFile } from './load-file.js';
import type { OidcSettings } from './settings.js';

const DEFAULT_KEY_REFRESH_MS = 60_000;
const MIN_KEY_REFRESH_MS = 1000;
const MAX_KEY_REFRESH_MS = 24 * 3_600_000;

interface Source {
  paths: string[];
  load(
    host: Pick<BuiltinHost, 'maxFileBytes' | 'signal'>,
    warn: (warning: string) => void,
    doneReading: () => Promise<void>,
  ): Promise<OidcSettings>;
}

function fromFile(file: string): Source {
  return {
    paths: [file],
    async load(host, warn, doneReading) {
      const text = await readText(file, host.maxFileBytes);
      await doneReading();
      const loaded = await loadFile({ name: file, text }, host.signal);
      for (const warning of loaded.warnings) warn(warning);
      return loaded;
    },
  };
}

function fromFlags(flags: Flags): Source {
  return { paths: flags.caFile ? [flags.caFile] : [], load: (host) => loadFlags(flags, host.maxFileBytes) };
}

async function start(source: Source, keyRefreshMs: number, host: BuiltinHost): Promise<Handlers> {
  const authenticator = new Authenticator(host, keyRefreshMs);
  await host.reloader.watch({
    kind: 'oidc',
    paths: source.paths,
    load: (warn, doneReading) => source.load(host, warn, doneReading),
    apply: (settings) => authenticator.apply(settings),
  });
  return { cacheable: true, authenticate: (request, context) => authenticator.authenticate(request, context) };
}

export const builtin: Builtin = {
  schema: (baseDir) =>
    strictObject({
      file: pathIn(baseDir).transform(fromFile).optional(),
      flags: flagsSchema(baseDir).transform(fromFlags).optional(),
      keyRefresh: durationMs
        .refine((ms) => ms >= MIN_KEY_REFRESH_MS && ms <= MAX_KEY_REFRESH_MS, 'must be from 1s to 24h')
        .default(DEFAULT_KEY_REFRESH_MS),
    }).transform(({ file, flags, keyRefresh }, context): ConfiguredBuiltin => {
      const source = file ?? flags;
      if (source && !(file && flags)) {
        const readSettings = (maxFileBytes: number): ReturnType<typeof source.load> =>
          source.load(
            { maxFileBytes, signal: new AbortController().signal },
            () => undefined,
            () => Promise.resolve(),
          );
        return {
          roles: ['authenticate'],
          start: (host) => start(source, keyRefresh, host),
          describeClient: async (choices, maxFileBytes) => kubeloginCommand(await readSettings(maxFileBytes), choices),
          countIssuers: async (maxFileBytes) => (await readSettings(maxFileBytes)).issuers.length,
        };
      }
      context.addIssue('needs either file or flags, and not both');
      return z.NEVER;
    }),
};
