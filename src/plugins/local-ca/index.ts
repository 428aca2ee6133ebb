import { parseRequest } from '../../kube/certificate-request.js';
import { issued, refuse } from '../../sdk/answers.js';
import type { Builtin, BuiltinHost, Handlers } from '../builtin.js';
import type { SignRequest } from '../../sdk/plugin.js';
import { durationToMs } from '../../support/duration.js';
import { UserError } from '../../support/errors.js';
import { revisionOf } from '../../files/revision.js';
import { durationMs, pathIn, strictObject } from '../../files/schema.js';
import { watchTls } from '../../net/tls-files.js';
import { altNameExtensions, readAltNames } from './alt-names.js';
import { Authority } from './authority.js';
import { checkRules } from './signer-rules.js';
import { usageExtensions } from './usages.js';

/** The shortest that Kubernetes lets a request ask for. */
const MIN_DURATION_MS = 600_000;
const DEFAULT_MAX_DURATION_MS = 365 * 24 * 3_600_000;

interface Settings {
  cert: string;
  key: string;
  maxDuration: number;
}

/** Throws a UserError for a request that is to be refused. */
async function sign(authority: Authority, maxDurationMs: number, asked: SignRequest): Promise<string> {
  const { signerName, usages, duration } = asked;
  const parsed = parseRequest(asked.request);
  const { request } = parsed;
  if (!(await request.verify().catch(() => false))) {
    throw new UserError("the request's signature is wrong, or its key is not RSA, Ed25519, P-256, P-384 or P-521");
  }
  const altNames = readAltNames(request);
  checkRules(signerName, { ...parsed, usages, altNames });
  const lifeMs = Math.min(maxDurationMs, duration ? Math.max(MIN_DURATION_MS, durationToMs(duration)) : Infinity);
  return authority.issue(request, [...usageExtensions(usages), ...altNameExtensions(altNames, request)], lifeMs);
}

async function start({ maxDuration, ...paths }: Settings, host: BuiltinHost): Promise<Handlers> {
  let authority: Authority;
  await watchTls(host.reloader, paths, ({ pem: { cert = '', key = '' } }) => {
    authority = new Authority({ cert, key }, paths);
    const problem = authority.findProblem(Date.now());
    host.reloader.setWarnings('authority', problem ? [`${paths.cert}: ${problem}`] : []);
    host.state.announce(revisionOf(cert));
  });
  return {
    async sign(request) {
      try {
        return issued(await sign(authority, maxDuration, request));
      } catch (error) {
        if (error instanceof UserError) return refuse(error.message);
        throw error;
      }
    },
  };
}

export const builtin: Builtin = {
  schema: (baseDir) =>
    strictObject({
      cert: pathIn(baseDir),
      key: pathIn(baseDir),
      maxDuration: durationMs
        .refine((ms) => ms >= MIN_DURATION_MS, 'must be at least 10m')
        .default(DEFAULT_MAX_DURATION_MS),
    }).transform((settings) => ({ roles: ['sign'], start: (host: BuiltinHost) => start(settings, host) })),
};
