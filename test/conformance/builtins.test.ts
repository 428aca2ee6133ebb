import { join } from 'node:path';
import { expect, test } from 'vitest';
import { formatReport, runConformance } from '../../src/conformance/index.js';
import { renderKubeconfig } from '../../src/setup/kubeconfig.js';
import { createCa } from '../../src/setup/pki.js';
import { writeFiles } from '../../src/setup/write-files.js';
import { tempDir } from '../support/cleanup.js';
import { CLUSTER_ID, iam, startSts } from '../support/fake-aws.js';
import {
  GITHUB_TOKEN,
  GITLAB_TOKEN,
  OID,
  startEntra,
  startGitHub,
  startGitLab,
  startOAuthProvider,
} from '../support/fake-logins.js';
import { startHttpServer } from '../support/http-server.js';
import { authenticationConfig, startProvider } from '../support/oidc-provider.js';
import { CLI, startNode } from '../support/processes.js';
import { group, ldapToken, person, personDn, startSlapd } from '../support/slapd.js';
import { signPem } from './reference-plugin.js';

const login = (token) => ({ token, expect: 'authenticated', user: 'ann' });
/** Warnings that are true of a set-up: ann may do everything, the REST signer gives a year, and any text may be an opaque token. The other set-ups pass `--strict`. */
const MEANT = {
  static: ['authorize.unread-field', 'authorize.allow-neighbours'],
  cedar: ['authorize.unread-field', 'authorize.allow-neighbours'],
  webhook: ['authorize.unread-field', 'authorize.allow-neighbours', 'sign.lifetime'],
  introspection: ['authenticate.foreign-tokens'],
};
const NEED_MORE_CASES = [
  'authenticate.expiry',
  'authorize.way-round',
  'authorize.deny-neighbours',
  'authorize.group-mix',
  'authorize.denied-person',
];
const ALLOWED = { user: 'ann', resource: { verb: 'get', resource: 'pods' }, expect: 'allow' };

async function restWebhook({ body }) {
  const { kind, spec } = JSON.parse(body);
  if (kind === 'TokenReview')
    return [200, { status: { authenticated: spec.token === 'rest-token', user: { username: 'ann' } } }];
  if (kind === 'SubjectAccessReview') return [200, { status: { allowed: spec.user === 'ann' } }];
  const { certificate } = await signPem(atob(spec.request));
  return certificate ? [200, { status: { certificate: btoa(certificate) } }] : [400, { message: 'bad request' }];
}

const SET_UPS = {
  static: () => ({
    config: { tokens: 'tokens.csv', rules: 'rules.yaml' },
    files: {
      'tokens.csv': 'static-token,ann,1',
      'rules.yaml': { rules: [{ effect: 'allow', users: ['ann'], verbs: ['*'], apiGroups: ['*'], resources: ['*'] }] },
    },
    cases: [login('static-token'), ALLOWED],
  }),
  async oidc() {
    const provider = await startProvider();
    return {
      config: { file: 'authn.yaml' },
      files: { 'authn.yaml': authenticationConfig(provider.entry()) },
      cases: [login(provider.token({ sub: 'ann' }))],
    };
  },
  async 'aws-iam'() {
    const sts = await startSts();
    const files = {
      'aws.yaml': { clusterID: CLUSTER_ID, server: { mapUsers: [{ userarn: iam('user/ann'), username: 'ann' }] } },
    };
    return {
      config: { file: 'aws.yaml', stsEndpoint: sts.url, ec2Endpoint: sts.url },
      files,
      cases: [login(await sts.tokenFor(iam('user/ann')))],
    };
  },
  cedar: () => ({
    config: { stores: [{ directory: 'policies' }] },
    files: {
      'policies/a.cedar': 'permit (principal is k8s::User, action, resource) when { principal.name == "ann" };',
    },
    cases: [ALLOWED],
  }),
  async 'local-ca'() {
    const { cert, key } = await createCa('signer');
    return { config: { cert: 'ca.crt', key: 'ca.key' }, files: { 'ca.crt': cert, 'ca.key': key } };
  },
  async webhook() {
    const kubeconfig = renderKubeconfig({
      server: await startHttpServer(restWebhook),
      caFile: '',
      user: { token: '' },
    });
    return { config: { kubeconfig: 'kubeconfig' }, files: { kubeconfig }, cases: [login('rest-token'), ALLOWED] };
  },
  async ldap() {
    const { config, files } = await startSlapd([person('ann'), group('dev', personDn('ann'))]);
    return { config: config(), files, cases: [login(ldapToken('ann:pw'))], lookup: ['ann'] };
  },
  entra: async () => ({ ...(await startEntra()), lookup: [OID] }),
  async introspection() {
    const provider = await startOAuthProvider();
    return { ...provider, cases: [login(await provider.issue('AccessToken', { expiresIn: 600 }))] };
  },
  github: async () => ({ ...(await startGitHub()), cases: [{ ...login(GITHUB_TOKEN), user: 'Ann' }] }),
  gitlab: async () => ({ ...(await startGitLab()), cases: [{ ...login(GITLAB_TOKEN), user: 'Ann' }] }),
};

test.each(Object.keys(SET_UPS))('under plugin serve, %s passes the kit', async (name) => {
  const { config, files, cases, lookup } = await SET_UPS[name]();
  const dir = tempDir();
  const texts = Object.entries({ ...files, 'config.yaml': config, 'cases.yaml': { cases } });
  await writeFiles(
    dir,
    Object.fromEntries(
      texts.map(([file, content]) => [file, typeof content === 'string' ? content : JSON.stringify(content)]),
    ),
  );
  const plugin = await startNode(
    [CLI, 'plugin', 'serve', name, '--config', 'config.yaml', '--listen', 'unix:plugin.sock'],
    { cwd: dir },
  );

  const report = await runConformance(`unix://${dir}/plugin.sock`, {
    cases: cases && join(dir, 'cases.yaml'),
    lookup,
    timeoutMs: 30_000,
    strict: !MEANT[name],
  });
  expect(report.ok, formatReport(report)).toBe(true);
  expect(report.cases.filter(({ status }) => status === 'warned').map(({ id }) => id)).toEqual(MEANT[name] ?? []);
  const skipped = report.cases.filter(
    ({ id, status }) => status === 'skipped' && report.roles.includes(id.split('.')[0]),
  );
  expect(skipped.map(({ id }) => id).filter((id) => !NEED_MORE_CASES.includes(id))).toEqual([]);
  expect(await plugin.stop('SIGTERM')).toBe(0);
});
