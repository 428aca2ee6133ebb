import { chmodSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { readKubeconfig } from '../../src/net/kubeconfig.js';
import { createCa, issueLeaf } from '../../src/setup/pki.js';
import { writeFiles } from '../../src/setup/write-files.js';
import { tempDir } from '../support/cleanup.js';
import { askAsBridge, askAsKubectl, kubeconfigOf, startEcho, startProxy } from './clients.js';

const ca = await createCa('ca');
const serving = await issueLeaf(ca, { commonName: 's', hosts: ['127.0.0.1', 'api.example'] });
const client = await issueLeaf(ca, { commonName: 'ann' });

/** Its token tells what it was given, with the keys in order. */
const LOGIN = `#!${process.execPath}
const { apiVersion, kind, spec } = JSON.parse(process.env.KUBERNETES_EXEC_INFO);
const given = [kind, spec.interactive, Object.entries(spec.cluster ?? {}).sort(), process.argv.slice(2), process.env.TEAM];
const status = process.env.STATUS ? JSON.parse(process.env.STATUS) : { token: btoa(JSON.stringify(given)) };
console.log(JSON.stringify({ apiVersion: process.env.VERSION ?? apiVersion, kind, status }));`;

let secure, plain, proxy;
beforeAll(async () => {
  [secure, plain, proxy] = [(await startEcho(serving)).url, (await startEcho()).url, await startProxy([])];
});

const config = (cluster = {}, user = { token: 't' }) =>
  kubeconfigOf({ server: secure, 'certificate-authority': 'ca.crt', ...cluster }, user);
const user = (fields) => config({}, fields);
const yaml = () => stringify(config());
const exec = (fields = {}, rest = {}) =>
  user({
    exec: { apiVersion: 'client.authentication.k8s.io/v1', command: 'bin/login', interactiveMode: 'Never', ...fields },
    ...rest,
  });
const printing = (status) => exec({ env: [{ name: 'STATUS', value: JSON.stringify(status) }] });
const NO_CA = { 'certificate-authority': undefined };
const PAIR = { 'client-certificate': 'ann.crt', 'client-key': 'ann.key' };

const TAKEN = {
  'a token': yaml,
  JSON: () => JSON.stringify(config(), null, '\t'),
  'CRLF and a byte-order mark': () => `\ufeff${yaml().replaceAll('\n', '\r\n')}`,
  'a second document': () => `---\n${yaml()}---\n`,
  'a key given twice': () => yaml().replace('token: t', 'token: old\n      token: new'),
  'a merge key': () => yaml().replace('token: t', '<<: {token: merged}'),
  'no apiVersion or kind': () => ({ ...config(), apiVersion: undefined, kind: undefined }),
  'null and empty values': () => config({ 'tls-server-name': null, 'proxy-url': '' }, { token: 't', exec: null }),
  'other entries that are broken': () => ({
    ...config(),
    clusters: [{ name: 'x', cluster: {} }, ...config().clusters],
  }),
  'names that are empty': () => yaml().replace(/(name|current-context): c$/gm, '$1: ""'),
  'an unknown key': () => config({ colour: 'red' }),
  'a key in the wrong case': () => user({ ...PAIR, Token: 't' }),
  'a user that is not defined': () => ({ ...config({ server: plain }), users: null }),
  'embedded files': () =>
    config(
      { ...NO_CA, 'certificate-authority-data': btoa(ca.cert).replace(/.{76}/g, '$&\n') },
      { 'client-certificate-data': btoa(client.cert), 'client-key-data': btoa(client.key) },
    ),
  'one file for the certificate and the key': () => user({ 'client-certificate': 'ann.pem', 'client-key': 'ann.pem' }),
  'a certificate and a token': () => user({ ...PAIR, token: 't' }),
  'a key with no certificate': () => user({ 'client-key': 'ann.key', token: 't' }),
  'a token file': () => user({ tokenFile: 'token' }),
  'a token file and a token': () => user({ tokenFile: 'token', token: 't' }),
  'a missing token file and a token': () => user({ tokenFile: 'missing', token: 't' }),
  'a password': () => user({ username: 'ann', password: 'pä:ss' }),
  'a password in the URL': () => config({ server: secure.replace('//', '//name:s%40cret@') }, PAIR),
  'a password in the URL and a token': () => config({ server: secure.replace('//', '//name:secret@') }),
  'plain http with a token': () => config({ server: plain }),
  'plain http with insecure-skip-tls-verify': () =>
    config({ ...NO_CA, server: plain, 'insecure-skip-tls-verify': true }),
  'a server with no scheme': () => config({ ...NO_CA, server: plain.replace('http://', '') }),
  'a scheme in capitals and a final slash': () => config({ server: `${secure.toUpperCase()}/` }),
  'insecure-skip-tls-verify: yes': () =>
    yaml().replace('certificate-authority: ca.crt', 'insecure-skip-tls-verify: yes'),
  'tls-server-name': () => config({ 'tls-server-name': 'api.example' }),
  'proxy-url': () => config({ 'proxy-url': proxy }),
  impersonation: () =>
    user({ token: 't', as: 'zoë', 'as-uid': '7', 'as-groups': ['a', 'b'], 'as-user-extra': { 'x.io/y': ['1'] } }),
  'exec with arguments and variables': () => exec({ args: ['a b', '$c'], env: [{ name: 'TEAM', value: 'ops' }] }),
  'exec v1beta1': () => exec({ apiVersion: 'client.authentication.k8s.io/v1beta1', interactiveMode: undefined }),
  'exec with the cluster': () => {
    const file = exec({ provideClusterInfo: true });
    file.clusters[0].cluster.extensions = [{ name: 'client.authentication.k8s.io/exec', extension: { audience: 'a' } }];
    return file;
  },
  'exec that prints a certificate': () => printing({ clientCertificateData: client.cert, clientKeyData: client.key }),
  'exec beside a token': () => exec({}, { token: 't' }),
};

const REFUSED = {
  'a current context that is not defined': () => ({ ...config(), 'current-context': 'gone' }),
  'a wrong tls-server-name': () => config({ 'tls-server-name': 'other.example' }),
  'no CA for a private server': () => config(NO_CA),
  'a missing CA file': () => config({ 'certificate-authority': 'missing' }),
  'a CA that is no certificate': () => config({ 'certificate-authority': 'token' }),
  'a certificate with no key': () => user({ 'client-certificate': 'ann.crt' }),
  "another certificate's key": () => user({ ...PAIR, 'client-key': 'other.key' }),
  'a missing token file': () => user({ tokenFile: 'missing' }),
  'a token that is a number': () => user({ token: 123 }),
  'a proxy-url of another kind': () => config({ 'proxy-url': proxy.replace('http', 'ftp') }),
  'an unknown auth-provider': () => user({ 'auth-provider': { name: 'corp' } }),
  'exec that needs a terminal': () => exec({ interactiveMode: 'Always' }),
  'exec that prints no credential': () => printing({}),
  'exec that prints another version': () =>
    exec({ env: [{ name: 'VERSION', value: 'client.authentication.k8s.io/v1beta1' }] }),
};

/** Earlier releases loaded these, so they still load. */
const ONLY_WE_TAKE = {
  'a CA as a file and as data': [() => config({ 'certificate-authority-data': btoa(ca.cert) }), 'is ignored'],
  'a token and a password': [() => user({ token: 't', username: 'a', password: 'b' }), 'are ignored'],
  'a name given twice': [() => ({ ...config(), users: [...config().users, ...config().users] }), 'twice'],
  'a CA and insecure-skip-tls-verify': [() => config({ 'insecure-skip-tls-verify': true }), 'pose as the server'],
  'as-groups without as': [() => user({ token: 't', 'as-groups': ['a'] }), 'without as'],
};

async function write(content) {
  const dir = tempDir();
  await writeFiles(dir, {
    config: typeof content === 'string' ? content : stringify(content),
    'ca.crt': ca.cert,
    'ann.crt': client.cert,
    'ann.key': client.key,
    'ann.pem': client.cert + client.key,
    'other.key': serving.key,
    token: 'filed\r\n',
    'bin/login': LOGIN,
  });
  chmodSync(join(dir, 'bin/login'), 0o755);
  return join(dir, 'config');
}

async function warningsOf(file) {
  const warnings = [];
  await readKubeconfig(file, (warning) => warnings.push(warning));
  return warnings.join('\n');
}

describe('beside kubectl', () => {
  test.each(Object.keys(TAKEN))('both send the same for %s', async (name) => {
    const file = await write(TAKEN[name]());
    const theirs = await askAsKubectl(file);
    expect(theirs).not.toBe('refused');
    expect(await askAsBridge(file)).toEqual(theirs);
  });

  test.each(Object.keys(REFUSED))('both refuse %s', async (name) => {
    const file = await write(REFUSED[name]());
    expect([await askAsKubectl(file), await askAsBridge(file)]).toEqual(['refused', 'refused']);
  });

  test.each(Object.keys(ONLY_WE_TAKE))('only we take %s, with a warning', async (name) => {
    const [content, warning] = ONLY_WE_TAKE[name];
    const file = await write(content());
    expect([await askAsKubectl(file), await askAsBridge(file)]).toEqual(['refused', { authorization: ['Bearer t'] }]);
    expect(await warningsOf(file)).toContain(warning);
  });
});

test.each([
  ['a token', /^$/],
  ['an unknown key', /clusters\[0\]\.cluster\.colour: is not a known key/],
  ['a user that is not defined', /users has no "u"/],
  ['plain http with a token', /credentials are not sent/],
])('the warnings for %s', async (name, expected) => {
  expect(await warningsOf(await write(TAKEN[name]()))).toMatch(expected);
});
