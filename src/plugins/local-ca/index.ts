import { revisionOf } from '../../files/revision.js';
import { durationMs, pathIn, strictObject } from '../../files/schema.js';
import { watchTls } from '../../net/tls-files.js';
import { issued, refuse } from '../../sdk/answers.js';
import { durationToMs } from '../../support/duration.js';
import { UserError } from '../../support/errors.js';
import { parseOne } from '../../workers/parse.js';
import type { Builtin, BuiltinHost, Handlers } from '../builtin.js';
import { declareCertificates, declareKey } from '../declared-files.js';
import { authorityOf, type AuthorityFiles } from './authority.js';
import { signJob } from './sign-job.js';

/** The shortest that Kubernetes lets a request ask for. */
const MIN_DURATION_MS = 600_000;
const DEFAULT_MAX_DURATION_MS = 365 * 24 * 3_600_000;

interface CaSettings {
  cert: string;
  key: string;
  maxDuration: number;
}

async function start({ maxDuration, ...paths }: CaSettings, host: BuiltinHost): Promise<Handlers> {
  let authority: AuthorityFiles;
  const notice = host.board.createNotice(paths.cert);
  await watchTls(host, paths, ({ pem: { cert = '', key = '' } }) => {
    const files = { pem: { cert, key }, paths };
    const problem = authorityOf(files).findProblem(Date.now());
    authority = files;
    notice.setWarnings(problem ? [`${paths.cert}: ${problem}`] : []);
    host.state.announce(revisionOf(cert));
  });
  return {
    async sign({ request, signerName, usages, duration }) {
      const lifeMs = Math.min(maxDuration, duration ? Math.max(MIN_DURATION_MS, durationToMs(duration)) : Infinity);
      try {
        return issued(
          await parseOne(signJob, { name: 'the request', text: request, signerName, usages, lifeMs, authority }),
        );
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
    }).transform((settings) => ({
      roles: ['sign'],
      files: [...declareCertificates(settings.cert), ...declareKey(settings.key)],
      start: (host: BuiltinHost) => start(settings, host),
    })),
};
