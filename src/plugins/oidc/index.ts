import * as z from 'zod';
import { declareFiles, readText } from '../../files/read.js';
import { skipUnchanged } from '../../files/revision.js';
import { durationMs, pathIn, strictObject } from '../../files/schema.js';
import { watchFiles } from '../../files/watch.js';
import type { Builtin, BuiltinHost, ConfiguredBuiltin, Handlers, NameStarts, OptionalGroups } from '../builtin.js';
import { Authenticator } from './authenticator.js';
import { loadFile } from './file.js';
import { type Flags, flagsSchema, settingsOfFlags } from './flags.js';
import { kubeloginCommand } from './kubelogin.js';
import { listOptionalClaims, writeRuleRequiring } from './optional-groups.js';
import type { Mapping, OidcSettings } from './settings.js';

/** A literal that the rest of an expression is added to, as in `'sso:' + claims.sub`. */
const LEADING_LITERAL = /^\s*(["'])([^"'\\]*)\1\s*\+[^?]*$/;

function startOf(mapping: Mapping): string {
  return 'claim' in mapping ? mapping.prefix : (LEADING_LITERAL.exec(mapping.expression.source)?.[2] ?? '');
}

function nameStarts({ issuers }: OidcSettings): NameStarts {
  return {
    usernames: issuers.map(({ username }) => startOf(username)),
    groups: issuers.flatMap(({ groups }) => (groups ? startOf(groups) : [])),
  };
}

/** `where` says where the issuer's rules are written. */
function optionalGroups({ issuers }: OidcSettings, where: string): OptionalGroups[] {
  return issuers.flatMap((issuer) => {
    const { groups, source } = issuer;
    if (!groups) return [];
    return listOptionalClaims(groups, issuer).map((claim) => ({
      issuer: source.url,
      claim,
      start: startOf(groups),
      advice: `${where}, add this to the issuer's claimValidationRules: ${writeRuleRequiring(claim)}`,
    }));
  });
}

const DEFAULT_KEY_REFRESH_MS = 60_000;
const MIN_KEY_REFRESH_MS = 1000;
const MAX_KEY_REFRESH_MS = 24 * 3_600_000;

/** Either `file` or `flags`. */
interface Source {
  paths: string[];
  read(maxFileBytes: number): Promise<string>;
  parse(text: string, signal?: AbortSignal): Promise<OidcSettings & { warnings?: string[] }>;
}

function fromFile(file: string): Source {
  return {
    paths: [file],
    read: (maxFileBytes) => readText(file, maxFileBytes),
    parse: (text, signal) => loadFile({ name: file, text }, signal),
  };
}

function fromFlags(flags: Flags): Source {
  const { caFile } = flags;
  return {
    paths: caFile ? [caFile] : [],
    read: async (maxFileBytes) => (caFile ? readText(caFile, maxFileBytes) : ''),
    parse: (ca) => Promise.resolve(settingsOfFlags(flags, ca)),
  };
}

async function start(source: Source, keyRefreshMs: number, host: BuiltinHost): Promise<Handlers> {
  const authenticator = new Authenticator(host, keyRefreshMs);
  const parse = skipUnchanged((text, signal) => source.parse(text, signal));
  await watchFiles(host, {
    kind: 'oidc',
    paths: source.paths,
    read: () => source.read(host.maxFileBytes),
    async apply(text, warn, signal) {
      const settings = await parse(text, signal);
      settings.warnings?.forEach(warn);
      authenticator.apply(settings);
    },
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
        const load = async (maxFileBytes: number): Promise<OidcSettings> =>
          source.parse(await source.read(maxFileBytes));
        const where = file ? `in ${file.paths.join()}` : 'give the plugin a file in place of flags, and there';
        return {
          roles: ['authenticate'],
          files: declareFiles(source.paths),
          logins: {
            describeClient: async (choices, maxFileBytes) => kubeloginCommand(await load(maxFileBytes), choices),
            listNameStarts: async (maxFileBytes) => nameStarts(await load(maxFileBytes)),
            listOptionalGroups: async (maxFileBytes) => optionalGroups(await load(maxFileBytes), where),
            countIssuers: async (maxFileBytes) => (await load(maxFileBytes)).issuers.length,
          },
          start: (host) => start(source, keyRefresh, host),
        };
      }
      context.addIssue('needs either file or flags, and not both');
      return z.NEVER;
    }),
};
