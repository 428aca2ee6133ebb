/** Each chain goes to kubectl as a server's, to kube-apiserver as a client's, and to our own ends as both. */
import { join } from 'node:path';
import { connect } from 'node:tls';
import { beforeAll, describe, expect, test } from 'vitest';
import { openChannel } from '../../src/client/channel.js';
import { checkHealth } from '../../src/client/health.js';
import { HttpClient } from '../../src/net/http-client.js';
import { listen } from '../../src/net/listen.js';
import { TlsListener } from '../../src/net/tls-listener.js';
import { servePlugin } from '../../src/sdk/serve.js';
import { writeFiles } from '../../src/setup/write-files.js';
import { onCleanup, tempDir } from '../support/cleanup.js';
import { prepareCluster } from '../support/cluster.js';
import { run } from '../support/processes.js';
import { askAsBridge, askAsKubectl, kubeconfigOf, startEcho } from './clients.js';
import { CA, certify, LEAF, NAMES } from './pki.js';

const HOST = 'api.corp.example';
let make;
let authorities = 0;
const authority = (issuer, extensions = CA, options = {}) => make(`ca-${++authorities}`, issuer, extensions, options);
const leafOf = (issuer, extensions = LEAF, options = {}) => make(HOST, issuer, extensions, options);

/** A root, an intermediate and a leaf. `trusted` is the CA file, and `sent` is what the peer presents. */
function chain({ root: r = [], middle: m = [], leaf: l = [], trust = 'root', send = ['leaf', 'middle'] } = {}) {
  const root = authority(undefined, ...r);
  const middle = authority(root, ...m);
  const all = { root, middle, leaf: leafOf(middle, ...l), sibling: authority(root) };
  return { trusted: [all[trust]], sent: send.map((name) => all[name]) };
}

function crossSigned(days) {
  const [old, current] = [authority(undefined, CA, { days }), make(`new-${++authorities}`, undefined, CA)];
  const cross = make(`new-${authorities}`, old, CA, { key: current.key, days });
  return { old, current, sent: [leafOf(current), cross] };
}

const EXPIRED = { days: -1 };
const permitting = (domain) => [[...CA, `nameConstraints=critical,permitted;DNS:${domain}`]];
const onlyFor = (usage) => [[...CA, `extendedKeyUsage=${usage}`]];

/** By name: whether Go takes it from a server and from a client, and how to make it. */
const CHAINS = {
  'a root': [true, true, () => chain()],
  'an intermediate': [true, true, () => chain({ trust: 'middle' })],
  'an intermediate that is not sent': [true, true, () => chain({ trust: 'middle', send: ['leaf'] })],
  'the leaf itself': [true, true, () => chain({ trust: 'leaf' })],
  'another intermediate of the root': [
    false,
    false,
    () => chain({ trust: 'sibling', send: ['leaf', 'middle', 'root'] }),
  ],
  'a gap in the chain': [false, false, () => chain({ send: ['leaf'] })],
  'a chain out of order': [true, true, () => chain({ send: ['leaf', 'root', 'sibling', 'middle'] })],
  'an expired leaf': [false, false, () => chain({ leaf: [LEAF, EXPIRED] })],
  'an expired leaf that is itself trusted': [false, false, () => chain({ leaf: [LEAF, EXPIRED], trust: 'leaf' })],
  'an expired root': [false, false, () => chain({ root: [CA, EXPIRED] })],
  'an expired intermediate as the anchor': [false, false, () => chain({ middle: [CA, EXPIRED], trust: 'middle' })],
  'an expired root above the anchor': [true, true, () => chain({ root: [CA, EXPIRED], trust: 'middle' })],
  'a name within the constraint': [true, true, () => chain({ middle: permitting('corp.example') })],
  'a name outside the constraint': [false, false, () => chain({ middle: permitting('other.example') })],
  "a name outside the anchor's constraint": [
    false,
    false,
    () => chain({ middle: permitting('other.example'), trust: 'middle' }),
  ],
  'a leaf for clients only': [false, true, () => chain({ leaf: [[NAMES, 'extendedKeyUsage=clientAuth']] })],
  'a leaf for servers only': [true, false, () => chain({ leaf: [[NAMES, 'extendedKeyUsage=serverAuth']] })],
  'an anchor for servers only': [true, false, () => chain({ middle: onlyFor('serverAuth'), trust: 'middle' })],
  'an anchor that is no CA': [false, false, () => chain({ middle: [['basicConstraints=CA:FALSE']], trust: 'middle' })],
  'an anchor that does not say it is a CA': [
    false,
    false,
    () => chain({ middle: [['keyUsage=keyCertSign']], trust: 'middle' }),
  ],
  'a version 1 intermediate as the anchor': [true, true, () => chain({ middle: [[]], trust: 'middle' })],
  'a version 1 root': [true, true, () => chain({ root: [[]] })],
  'a path that is too long': [false, false, () => chain({ root: [['basicConstraints=CA:TRUE,pathlen:0']] })],
  'an unknown critical extension': [false, false, () => chain({ leaf: [[...LEAF, '1.2.3.4=critical,DER:0500']] })],
  'another name': [false, true, () => chain({ leaf: [['subjectAltName=DNS:other.example']] })],
  'a wildcard': [true, true, () => chain({ leaf: [['subjectAltName=DNS:*.corp.example']] })],
  'a partial wildcard': [false, true, () => chain({ leaf: [['subjectAltName=DNS:a*.corp.example']] })],
  'only a common name': [false, true, () => chain({ leaf: [['extendedKeyUsage=serverAuth,clientAuth']] })],
  'only a common name, under an intermediate as the anchor': [
    false,
    true,
    () => chain({ leaf: [['extendedKeyUsage=serverAuth,clientAuth']], trust: 'middle' }),
  ],
  'a leaf for any usage': [true, true, () => chain({ leaf: [[NAMES, 'extendedKeyUsage=anyExtendedKeyUsage']] })],
  'a root that does not say it is a CA': [false, false, () => chain({ root: [['keyUsage=keyCertSign']] })],
  'cross-signed, trusting the old root': [
    true,
    true,
    () => {
      const { old, sent } = crossSigned(2);
      return { trusted: [old], sent };
    },
  ],
  'cross-signed by an expired root, trusting both': [
    true,
    true,
    () => {
      const { old, current, sent } = crossSigned(-1);
      return { trusted: [old, current], sent };
    },
  ],
};

/** What we do where Go does otherwise. docs/operators/network.md lists each. */
const DIFFERENCES = {
  'a version 1 intermediate as the anchor': [false, false],
  'a leaf for any usage': [false, false],
  'a partial wildcard': [true, true],
  'only a common name': [true, true],
  'a root that does not say it is a CA': [true, true],
};

const pemOf = (certificates) => certificates.map(({ cert }) => cert).join('');

describe('certificate chains', () => {
  const built = new Map();
  let cluster, plain;
  beforeAll(async () => {
    const dir = tempDir();
    make = (...args) => certify(dir, ...args);
    for (const [name, [, , build]] of Object.entries(CHAINS)) {
      const { trusted, sent } = build();
      built.set(name, { ca: pemOf(trusted), cert: pemOf(sent), key: sent[0].key });
    }
    plain = built.get('a root');
    // The chains share no certificate, so one file can hold the anchors of all.
    cluster = await prepareCluster();
    await writeFiles(dir, { 'clients.crt': cluster.ca.cert + [...built.values()].map(({ ca }) => ca).join('') });
    await cluster.start([`--client-ca-file=${join(dir, 'clients.crt')}`]);
  });

  async function asServer({ ca, cert, key }) {
    const dir = tempDir();
    const { url } = await startEcho({ cert, key });
    const config = kubeconfigOf(
      { server: url, 'certificate-authority': 'ca', 'tls-server-name': HOST },
      { token: 't' },
    );
    await writeFiles(dir, { ca, config: JSON.stringify(config) });
    const answers = [await askAsKubectl(join(dir, 'config')), await askAsBridge(join(dir, 'config'))];
    return answers.map((answer) => answer !== 'refused');
  }

  async function asClient({ ca, cert, key }) {
    const client = new HttpClient({ tls: { ca: cluster.ca.cert, cert, key } });
    onCleanup(() => client.close());
    const { status } = await client.send({ url: `${cluster.url}/api`, timeoutMs: 20_000, maxBytes: 1 << 20 });
    const listener = new TlsListener({ protocols: ['h2'], onConnection: (socket) => socket.end('in') });
    listener.setTls({ ...plain, ca });
    const address = await listen(listener.server, { host: '127.0.0.1', port: 0 });
    onCleanup(() => void listener.server.close());
    const socket = connect({ ...address, ca: plain.ca, servername: HOST, cert, key });
    return [status === 200, (await socket.toArray().catch(() => [])).length > 0];
  }

  test.each(Object.keys(CHAINS))('%s', async (name) => {
    const [server, client] = CHAINS[name];
    const [[kubectl, ourClient], [apiserver, ourServer]] = [
      await asServer(built.get(name)),
      await asClient(built.get(name)),
    ];
    expect({ kubectl, apiserver }).toEqual({ kubectl: server, apiserver: client });
    expect([ourClient, ourServer]).toEqual(DIFFERENCES[name] ?? [server, client]);
  });

  test.each([
    ['an intermediate', true],
    ['another intermediate of the root', false],
  ])('a plugin and its caller, each trusting %s', async (name, works) => {
    const [dir, tls] = [tempDir(), built.get(name)];
    await writeFiles(dir, tls);
    const files = { cert: join(dir, 'cert'), key: join(dir, 'key'), clientCA: join(dir, 'ca') };
    const plugin = await servePlugin(
      { authorize: expect.fail },
      { listen: '127.0.0.1:0', tls: files, exitOnSignal: false },
    );
    const address = { host: '127.0.0.1', port: Number(plugin.address.split(':')[1]) };
    const channel = openChannel({ address, hostname: HOST, tls });
    onCleanup(() => (channel.close(), plugin.close()));
    await expect
      .poll(async () => (await checkHealth(channel)).details ?? 'serving')
      .toMatch(works ? /^serving/ : /certificate|CERT/);
  });

  test.each(['SSL_CERT_FILE', 'SSL_CERT_DIR', 'NODE_EXTRA_CA_CERTS'])('with no ca, %s adds roots', async (variable) => {
    const [dir, { ca, cert, key }] = [tempDir(), plain];
    const { url } = await startEcho({ cert, key });
    await writeFiles(dir, { 'roots/a': 'no certificate', 'roots/b': ca });
    const client = new URL('../../build/src/net/http-client.js', import.meta.url);
    const script = `const { HttpClient } = await import('${client}');
      await new HttpClient({ tls: { servername: '${HOST}' } }).send({ url: '${url}', timeoutMs: 20000, maxBytes: 99 });`;
    const statusWith = async (env) =>
      (await run(process.execPath, ['--input-type=module', '-e', script], { env })).status;
    const value = variable === 'SSL_CERT_DIR' ? `${dir}/missing:${dir}/roots` : `${dir}/roots/b`;
    expect([await statusWith({}), await statusWith({ [variable]: value })]).toEqual([1, 0]);
  });
});
