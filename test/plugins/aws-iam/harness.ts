import { Outcome } from '../../../gen/kubeauth/plugin/v1/authenticator.js';
import { runBuiltin } from '../../support/builtin.js';
import { CLUSTER_ID, startSts } from '../../support/fake-aws.js';

export const serverFile = (server) => ({ clusterID: CLUSTER_ID, server });

/** The built-in beside a fake STS. `server` is that section of its file, or the whole file's text. */
export async function runAws(server, { config = {}, files = {}, ...options } = {}) {
  const sts = await startSts();
  const plugin = await runBuiltin(
    'aws-iam',
    { file: 'aws.yaml', stsEndpoint: sts.url, ec2Endpoint: sts.url, ...config },
    { files: { 'aws.yaml': typeof server === 'string' ? server : serverFile(server), ...files }, ...options },
  );
  const login = async (arn, tokenOptions) => plugin.authenticate(await sts.tokenFor(arn, tokenOptions));
  return {
    ...plugin,
    sts,
    login,
    /** The username, or "rejected". */
    nameOf: async (arn, tokenOptions) => {
      const { outcome, user } = await login(arn, tokenOptions);
      return outcome === Outcome.OUTCOME_REJECTED ? 'rejected' : user.username;
    },
    warnings: () =>
      plugin.logs
        .filter(({ level }) => level === 'warn')
        .map(({ msg }) => msg)
        .join('\n'),
  };
}
