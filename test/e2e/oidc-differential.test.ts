import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { HttpClient } from '../../src/net/http-client.js';
import { freePort } from '../../src/net/listen.js';
import { loadFile } from '../../src/plugins/oidc/file.js';
import { writeFiles } from '../../src/setup/write-files.js';
import { configCases } from '../plugins/oidc/config-cases.js';
import { tokenCases } from '../plugins/oidc/token-cases.js';
import { startBridge } from '../support/bridge.js';
import { onCleanup } from '../support/cleanup.js';
import { kubernetes, prepareCluster } from '../support/cluster.js';
import { authenticationConfig, createKey, startProvider } from '../support/oidc-provider.js';
import { run } from '../support/processes.js';
import { tokenReview } from '../support/webhook-client.js';

/** Each is in the table of differences in docs/operators/logins/oidc.md. */
const KNOWN_TOKEN_DIFFERENCES = [
  'plain: key weak',
  'plain: a claim named EXP',
  'bare: sub ""',
  'split: alone',
  'cel: dyn(claims.objects).map(o, o.first__dot__name)',
  'cel: string("s" in claims)',
  'cel: claims[claims.escaped].pod.name',
];
const KNOWN_CONFIG_DIFFERENCES = ['a loop over a bare claim'];

function userOf({ authenticated, user }) {
  if (!authenticated) return 'refused';
  const { username = '', uid = '', groups = [], extra = {} } = user;
  return { username, uid, groups: groups.filter((group) => group !== 'system:authenticated'), extra };
}

/** Starts both verifiers, and returns a function that asks each about a token. */
async function startBoth(config, files, flagsIn) {
  const bridge = await startBridge(
    { plugins: { sso: { builtin: 'oidc', config } }, authentication: [{ plugin: 'sso', allowReserved: ['*'] }] },
    { files },
  );
  const cluster = await prepareCluster();
  await cluster.start(['--authorization-mode=RBAC', ...flagsIn(bridge.dir)]);
  const client = new HttpClient({ tls: { ...cluster.admin, ca: cluster.ca.cert } });
  onCleanup(() => client.close());
  return async (token) => {
    const reply = await client.send({
      url: `${cluster.url}/apis/authentication.k8s.io/v1/tokenreviews`,
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify(tokenReview(token)),
      timeoutMs: 30_000,
      maxBytes: 1 << 20,
    });
    const { status } = JSON.parse(reply.text);
    return { native: userOf(status), bridged: userOf(await bridge.authenticate(token)), error: status.error ?? '' };
  };
}

describe("oidc and kube-apiserver's own authenticator", () => {
  test('give the same user for each token', async () => {
    const provider = await startProvider();
    const { entries, tokens } = tokenCases(provider);
    const ask = await startBoth({ file: 'authn.yaml' }, { 'authn.yaml': authenticationConfig(...entries) }, (dir) => [
      `--authentication-config=${dir}/authn.yaml`,
    ]);

    const results = [];
    for (const [name, token] of tokens) {
      let result;
      // kube-apiserver refuses the first token of each issuer that it has yet to discover.
      await expect.poll(async () => (result = await ask(token)).error).not.toMatch(/not initialized/);
      results.push({ name, ...result });
    }
    const differing = results.filter(({ native, bridged }) => !isDeepStrictEqual(native, bridged));
    expect(
      differing.map(({ name }) => name),
      differing.map((item) => JSON.stringify(item)).join('\n'),
    ).toEqual(KNOWN_TOKEN_DIFFERENCES);
    expect(results.filter(({ native }) => native === 'refused').length).toBeGreaterThan(150);
    expect(results.filter(({ native }) => native !== 'refused').length).toBeGreaterThan(150);
  });

  test('read the --oidc-* flags alike', async () => {
    const provider = await startProvider();
    provider.keys.push(createKey('ec'));
    const flags = {
      'oidc-issuer-url': provider.url,
      'oidc-client-id': 'k8s',
      'oidc-groups-claim': 'roles',
      'oidc-groups-prefix': '-',
      'oidc-required-claim': 'hd = a=b,c',
    };
    const ask = await startBoth({ flags: { ...flags, 'oidc-ca-file': 'ca.crt' } }, { 'ca.crt': provider.ca }, (dir) =>
      Object.entries({ ...flags, 'oidc-ca-file': `${dir}/ca.crt` }).map(([name, value]) => `--${name}=${value}`),
    );
    const claims = { hd: 'a=b,c', roles: ['dev'], jti: 'j' };
    await expect.poll(async () => (await ask(provider.token(claims))).native.username).toBe(`${provider.url}#u1`);
    for (const token of [
      provider.token(claims),
      provider.token(claims, provider.keys[1]),
      provider.token({ hd: 'a' }),
    ]) {
      const { native, bridged } = await ask(token);
      expect(bridged).toEqual(native);
    }
  });

  test('load the same configurations, and name the same field in the others', async () => {
    const cases = configCases(await startProvider());
    const { dir } = await prepareCluster();
    await writeFiles(dir, Object.fromEntries(cases.map(([, config], n) => [`${n}.yaml`, stringify(config)])));
    const pki = (file) => join(dir, 'pki', file);
    const unusedEtcd = `http://127.0.0.1:${await freePort()}`;
    // The authorizer is built just after the authenticator, so its missing file ends a start that got that far.
    const nativeError = async (n) => {
      const { stderr } = await run(kubernetes('kube-apiserver'), [
        `--authentication-config=${dir}/${n}.yaml`,
        '--authorization-mode=ABAC',
        `--authorization-policy-file=${dir}/absent-policy`,
        `--etcd-servers=${unusedEtcd}`,
        '--bind-address=127.0.0.1',
        '--advertise-address=127.0.0.1',
        `--secure-port=${await freePort()}`,
        '--endpoint-reconciler-type=none',
        `--tls-cert-file=${pki('serving.crt')}`,
        `--tls-private-key-file=${pki('serving.key')}`,
        `--service-account-key-file=${pki('service-account.key')}`,
        `--service-account-signing-key-file=${pki('service-account.key')}`,
        '--service-account-issuer=kubernetes',
        '--service-cluster-ip-range=127.77.0.0/24',
      ]);
      return stderr.includes('absent-policy') ? undefined : stderr.slice(stderr.lastIndexOf('command failed'));
    };
    const ownError = (config) =>
      loadFile({ name: 'authn.yaml', text: stringify(config) }).then(
        () => undefined,
        ({ message }) => message,
      );

    const differing = [];
    for (const [n, [name, config, field]] of cases.entries()) {
      const errors = [await nativeError(n), await ownError(config)];
      // kube-apiserver's message for an unknown version has no path.
      const fits = (error) =>
        field ? error?.includes(field === 'apiVersion' ? 'apiserver.config.k8s.io' : field) : !error;
      if (!errors.every(fits)) differing.push({ name, errors });
    }
    expect(
      differing.map(({ name }) => name),
      differing.map((item) => JSON.stringify(item)).join('\n'),
    ).toEqual(KNOWN_CONFIG_DIFFERENCES);
  });
});
