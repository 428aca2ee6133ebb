import { createPrivateKey, X509Certificate } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { KubeClient } from '../../src/kubernetes/client/client.js';
import { issued, PluginError, refuse } from '../../src/sdk/index.js';
import { renderKubeconfig } from '../../src/setup/kubeconfig.js';
import { createLog } from '../../src/support/log.js';
import { startBridge } from '../support/bridge.js';
import { onCleanup } from '../support/cleanup.js';
import { kubernetes, startCluster } from '../support/cluster.js';
import { allowSigning, csrObject, makeRequest, signWithOpenssl, summarize } from '../support/csr.js';
import { startLoopback } from '../support/fake-aws.js';
import { applyShipped, auditLog, bridgeSettings } from '../support/kube.js';
import { socketAddress, startSdkPlugin } from '../support/plugins.js';
import { CLI, run, start, startNode } from '../support/processes.js';

const CSRS = '/apis/certificates.k8s.io/v1/certificatesigningrequests';
const [CLIENT, KUBELET, SERVING] = ['kube-apiserver-client', 'kube-apiserver-client-kubelet', 'kubelet-serving'].map(
  (name) => `kubernetes.io/${name}`,
);
const NODE = '/O=system:nodes/CN=system:node:a';
const [SIGNATURE, ENCIPHER] = ['digital signature', 'key encipherment'];
const names = (list) => ({ extensions: [`subjectAltName=${list}`] });

/** Signer name, subject, usages, options of the request, and expirationSeconds. */
const COMPARED = [
  [CLIENT, '/O=devs/CN=ann', ['client auth']],
  [CLIENT, '/C=DE/O=a/O=b/OU=c/CN=Zoë "z"', ['client auth', SIGNATURE, ENCIPHER], { key: 'rsa' }, 600],
  [CLIENT, '/CN=system:kube-scheduler', ['client auth', SIGNATURE], { key: 'ed25519' }, 8 * 3600 - 1],
  [
    CLIENT,
    '/CN=ann',
    ['client auth'],
    names('DNS:a.example,IP:10.0.0.1,IP:fd00::1,email:a@b.example,URI:spiffe://x/y'),
    8 * 3600,
  ],
  [CLIENT, '/CN=ann', ['client auth'], { extensions: ['basicConstraints=CA:TRUE', '1.2.3.4=ASN1:NULL'] }, 2 ** 31 - 1],
  [CLIENT, '/', ['client auth'], names('DNS:only.example')],
  [CLIENT, '/CN=ann', [SIGNATURE]],
  [CLIENT, '/CN=ann', ['client auth', 'server auth']],
  [CLIENT, '/CN=ann', ['client auth', 'cert sign']],
  [CLIENT, '/CN=ann', ['client auth', 'signing']],
  [KUBELET, NODE, ['client auth', SIGNATURE]],
  [KUBELET, NODE, ['client auth', SIGNATURE, ENCIPHER], {}, 86_400],
  [KUBELET, NODE, ['client auth', SIGNATURE], names('otherName:1.2.3;UTF8:x')],
  [KUBELET, NODE, ['client auth']],
  [KUBELET, NODE, ['server auth', SIGNATURE]],
  [KUBELET, NODE, ['client auth', SIGNATURE], names('DNS:a')],
  [KUBELET, NODE, ['client auth', SIGNATURE], names('URI:spiffe://x')],
  [KUBELET, `/O=devs${NODE}`, ['client auth', SIGNATURE]],
  [KUBELET, '/O=system:nodes/CN=a', ['client auth', SIGNATURE]],
  [SERVING, NODE, ['server auth', SIGNATURE], names('DNS:a')],
  [SERVING, NODE, ['server auth', SIGNATURE, ENCIPHER], names('IP:10.0.0.1')],
  [SERVING, NODE, ['server auth', SIGNATURE]],
  [SERVING, NODE, ['server auth', SIGNATURE], names('DNS:a,email:a@b.example')],
  [SERVING, NODE, ['server auth', 'client auth', SIGNATURE], names('DNS:a')],
  [SERVING, '/CN=system:node:a', ['server auth', SIGNATURE], names('DNS:a')],
];
/** The differences that docs/operators/signing.md lists. */
const DIFFERING = [
  ['/CN=ann/emailAddress=a@b.example'],
  ['/CN=a/CN=b'],
  ['/CN=ann/kubernetesUid=uid'],
  ['/CN=ann', { key: 'p224' }],
];

describe('signing on a real apiserver', () => {
  let cluster, audit, admin, ca, localCa;
  const get = (name) => admin.send({ path: `${CSRS}/${name}` });
  const pemOf = ({ status }) => Buffer.from(status.certificate ?? '', 'base64').toString();
  const certificateOf = async (name) => {
    await expect.poll(async () => pemOf(await get(name))).not.toBe('');
    return pemOf(await get(name));
  };
  const failureOf = ({ status }) => status.conditions?.find(({ type }) => type === 'Failed');
  const submit = async (name, pem, spec) => {
    await admin.send({ method: 'POST', path: CSRS, body: csrObject(name, pem, spec) });
    const body = { status: { conditions: [{ type: 'Approved', status: 'True', reason: 'Test', message: 'kept' }] } };
    return admin.send({ method: 'PATCH', path: `${CSRS}/${name}/approval`, body });
  };
  const eventsOf = async (name) =>
    (await admin.send({ path: '/api/v1/events', query: { fieldSelector: `involvedObject.name=${name}` } })).items;
  const configFor = async (plugin, ...signing) => ({
    kubernetes: await bridgeSettings(cluster),
    plugins: { ca: { timeout: '30s', ...plugin } },
    signing: signing.map((entry) => ({ plugin: 'ca', ...entry })),
  });

  beforeAll(async () => {
    audit = auditLog();
    cluster = await startCluster(['--authorization-mode=RBAC', ...audit.flags]);
    await applyShipped(cluster, 'csr-signer-rbac');
    await allowSigning(cluster, 'example.com/*', 'kubernetes.io/*');
    const lifetime = new AbortController();
    onCleanup(() => lifetime.abort());
    const kubeconfig = await cluster.kubeconfig({ username: 'root', groups: ['system:masters'] });
    admin = new KubeClient('test', { kubernetes: { kubeconfig }, log: createLog('silent'), signal: lifetime.signal });
    ca = { certFile: join(cluster.dir, 'pki/ca.crt'), keyFile: join(cluster.dir, 'pki/ca.key') };
    localCa = { builtin: 'local-ca', config: { cert: ca.certFile, key: ca.keyFile } };
  });

  test('a plugin in another process issues a certificate that logs in, and sees no other CSR', async () => {
    const [endpoint, config] = [socketAddress(), join(cluster.dir, 'local-ca.yaml')];
    writeFileSync(config, stringify(localCa.config));
    await startNode([CLI, 'plugin', 'serve', 'local-ca', '--config', config, '--listen', endpoint]);
    const signerName = 'example.com/login';
    const bridge = await startBridge(await configFor({ endpoint }, { signerName }));
    await expect.poll(async () => (await bridge.probe('/readyz')).text).toContain('[+] ca ready');

    const request = makeRequest('/O=devs/CN=jane');
    await cluster.apply(
      ...['pending', 'denied', 'jane'].map((name) => csrObject(name, request.pem, { signerName })),
      csrObject('foreign', request.pem, { signerName: 'example.com/other' }),
    );
    await cluster.kubectl('certificate deny denied');
    await cluster.kubectl('certificate approve foreign jane');
    const certFile = `${request.keyFile}.crt`;
    writeFileSync(certFile, await certificateOf('jane'));
    const kubeconfig = `${request.keyFile}.kubeconfig`;
    const user = { certFile, keyFile: request.keyFile };
    writeFileSync(kubeconfig, renderKubeconfig({ server: cluster.url, caFile: ca.certFile, user }));
    const flags = ['--kubeconfig', kubeconfig, '--cache-dir', join(cluster.dir, 'cache')];
    const { stdout } = await run(kubernetes('kubectl'), [...flags, 'auth', 'whoami', '-o', 'json']);
    expect(JSON.parse(stdout).status.userInfo).toMatchObject({
      username: 'jane',
      groups: ['devs', 'system:authenticated'],
    });

    for (const name of ['pending', 'denied', 'foreign']) expect(pemOf(await get(name))).toBe('');
    expect(await bridge.metric('plugin_call_duration_seconds_count', { role: 'sign' })).toBe(1);
    expect(await bridge.metric('csr_attempts_total', { signer: signerName, result: 'issued' })).toBe(1);
    const writers = audit.entries().filter(({ objectRef }) => objectRef?.subresource === 'status');
    expect(writers.map(({ user }) => user.username)).toEqual(['system:serviceaccount:kube-auth-bridge:csr-signer']);
  });

  test("a webhook's error shows on the CSR as one event, and the certificate comes when it recovers", async () => {
    let isDown = true;
    const { url } = await startLoopback((request, response) => {
      const csr = JSON.parse(request.text);
      const error = { code: 403, message: 'the key ring is locked', status: 'PERMISSION_DENIED' };
      if (isDown) return response.writeHead(403).end(JSON.stringify({ error }));
      const certificate = btoa(signWithOpenssl(ca, atob(csr.spec.request)));
      response.end(JSON.stringify({ metadata: { labels: { added: 'x' } }, status: { certificate, conditions: [] } }));
    });
    const files = {
      'signer.kubeconfig': renderKubeconfig({ server: url, caFile: ca.certFile, user: { token: 't' } }),
    };
    const signerName = 'example.com/webhook';
    await startBridge(
      await configFor({ builtin: 'webhook', config: { kubeconfig: 'signer.kubeconfig' } }, { signerName }),
      { files },
    );

    const approved = await submit('hooked', makeRequest('/CN=ann').pem, { signerName });
    await expect.poll(async () => (await eventsOf('hooked'))[0]?.count).toBeGreaterThan(1);
    expect(await eventsOf('hooked')).toHaveLength(1);
    expect(await cluster.kubectl('describe csr hooked')).toMatch(/Warning +SigningError .*the key ring is locked/);
    isDown = false;
    expect(summarize(await certificateOf('hooked')).subject).toEqual({ CN: 'ann' });
    const { metadata, spec, status } = await get('hooked');
    expect([metadata.labels, spec, status.conditions]).toEqual([undefined, approved.spec, approved.status.conditions]);
  });

  test('refusals are final, failures are retried with the same key, and reloads are followed', async () => {
    const seen = [];
    const sign = (request) => {
      seen.push(request);
      if (request.name === 'refused') return refuse('not on the list');
      if (seen.filter(({ name }) => name === 'flaky').length === 1)
        throw new PluginError('INVALID_ARGUMENT', 'try later');
      return issued(signWithOpenssl(ca, request.request));
    };
    const endpoint = socketAddress();
    await startSdkPlugin({ sign }, { listen: endpoint });
    const signerName = 'example.com/sdk';
    const bridge = await startBridge(await configFor({ endpoint }));
    const { pem } = makeRequest('/CN=ann');
    await submit('refused', pem, { signerName });
    await submit('guarded', makeRequest(NODE).pem, { signerName });
    await bridge.configure(await configFor({ endpoint }, { signerName }));

    for (const [name, reason, message] of [
      ['refused', 'SignerRefused', /^not on the list$/],
      ['guarded', 'ReservedName', /"system:node:a"/],
    ]) {
      await expect
        .poll(async () => failureOf(await get(name)))
        .toMatchObject({ reason, message: expect.stringMatching(message) });
      await expect
        .poll(() => eventsOf(name))
        .toMatchObject([{ reason: 'SigningError', message: expect.stringMatching(message) }]);
    }
    const { metadata } = await submit('flaky', pem, { signerName, expirationSeconds: 900 });
    await certificateOf('flaky');
    const flaky = { csrUid: metadata.uid, signerName, duration: { seconds: 900 }, requester: { username: 'root' } };
    expect(seen).toMatchObject([{ name: 'refused' }, flaky, flaky]);

    await bridge.configure(await configFor({ endpoint }, { signerName, allowReserved: ['system:node*'] }));
    await expect.poll(() => bridge.logs.filter(({ msg }) => msg.endsWith('is in force'))).toHaveLength(2);
    await submit('allowed', makeRequest(NODE).pem, { signerName });
    expect(summarize(await certificateOf('allowed')).subject.CN).toBe('system:node:a');
  });

  test('an attempt is a trace, with the call to the signer as its child', async () => {
    const collector = await startLoopback((_, response) => response.end('{}'));
    const env = {
      OTEL_EXPORTER_OTLP_ENDPOINT: collector.url,
      OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json',
      OTEL_BSP_SCHEDULE_DELAY: '50',
      OTEL_TRACES_SAMPLER: 'always_on',
    };
    const signerName = 'example.com/traced';
    await startBridge(await configFor(localCa, { signerName }), { env });
    await submit('traced', makeRequest('/CN=ann').pem, { signerName });
    const spans = () => collector.requests.flatMap(({ text }) => JSON.parse(text).resourceSpans[0].scopeSpans[0].spans);
    await expect.poll(() => spans().map(({ name }) => name)).toEqual(['sign ca', 'CertificateSigningRequest']);
    expect(spans()[0].parentSpanId).toBe(spans()[1].spanId);
  });

  test('a missing right to sign shows on the CSR, and costs the signer one certificate', async () => {
    const signerName = 'unlisted.example/ca';
    const bridge = await startBridge(await configFor(localCa, { signerName }));
    await submit('unlisted', makeRequest('/CN=ann').pem, { signerName });
    await expect.poll(async () => (await eventsOf('unlisted'))[0]?.count).toBeGreaterThan(1);
    expect((await eventsOf('unlisted'))[0].message).toMatch(/not permitted to sign/);
    expect(await bridge.metric('plugin_call_duration_seconds_count', { role: 'sign' })).toBe(1);
  });

  test('three bridges, one of them killed midway, give each of 200 CSRs one certificate', async () => {
    const signerName = 'example.com/many';
    const config = await configFor(localCa, { signerName });
    const requests = Array.from({ length: 200 }, (_, index) => makeRequest(`/CN=many-${index}`));
    const bridges = [await startBridge(config), await startBridge(config), await startBridge(config)];
    const writes = () =>
      audit
        .entries()
        .filter(({ objectRef }) => objectRef?.subresource === 'status' && objectRef.name.startsWith('many-'));
    const submitAll = (from, to) =>
      Promise.all(
        requests.slice(from, to).map(({ pem }, index) => submit(`many-${from + index}`, pem, { signerName })),
      );

    await submitAll(0, 150);
    await expect.poll(() => bridges[0].metric('csr_attempts_total')).toBeGreaterThan(10);
    await bridges[0].child.stop();
    await submitAll(150, 200);
    const list = async () =>
      (await admin.send({ path: CSRS, query: { fieldSelector: `spec.signerName=${signerName}` } })).items;
    await expect.poll(async () => (await list()).filter(pemOf).length, { interval: 250, timeout: 90_000 }).toBe(200);

    const { publicKey } = new X509Certificate(cluster.ca.cert);
    for (const csr of await list()) {
      const certificate = new X509Certificate(pemOf(csr));
      const { key } = requests[Number(csr.metadata.name.split('-')[1])];
      expect([certificate.verify(publicKey), certificate.checkPrivateKey(createPrivateKey(key))]).toEqual([true, true]);
      expect(certificate.toString()).toBe(pemOf(csr));
    }
    const landed = () => writes().filter(({ responseStatus }) => responseStatus?.code === 200);
    await expect.poll(() => landed().length).toBeGreaterThan(190);
    expect(new Set(landed().map(({ objectRef }) => objectRef.name)).size).toBe(landed().length);
    expect(writes().some(({ responseStatus }) => responseStatus?.code === 409)).toBe(true);
    expect(
      (await admin.send({ path: '/api/v1/events' })).items.filter(({ involvedObject }) =>
        /^many-/.test(involvedObject.name),
      ),
    ).toEqual([]);
  });

  test('local-ca agrees with kube-controller-manager', async () => {
    const requests = [
      ...COMPARED,
      ...DIFFERING.map(([subject, options]) => [CLIENT, subject, ['client auth'], options]),
    ].map(([signerName, subject, usages, options, expirationSeconds]) => ({
      pem: makeRequest(subject, options).pem,
      spec: { signerName, usages, expirationSeconds },
    }));
    const resultsOf = (prefix) =>
      Promise.all(
        requests.map(async ({ pem, spec }, index) => {
          const name = `${prefix}-${index}`;
          await submit(name, pem, spec);
          await expect
            .poll(() => get(name), { interval: 300 })
            .toSatisfy((csr) => Boolean(pemOf(csr) || failureOf(csr)));
          const csr = await get(name);
          return failureOf(csr) ? 'refused' : summarize(pemOf(csr));
        }),
      );
    const manager = start(kubernetes('kube-controller-manager'), [
      `--kubeconfig=${await cluster.kubeconfig({ username: 'manager', groups: ['system:masters'] })}`,
      '--controllers=csrsigning',
      '--leader-elect=false',
      '--secure-port=0',
      `--cluster-signing-cert-file=${ca.certFile}`,
      `--cluster-signing-key-file=${ca.keyFile}`,
    ]);
    const theirs = await resultsOf('theirs');
    await manager.stop();
    const entries = [CLIENT, KUBELET, SERVING].map((signerName) => ({ signerName, allowReserved: ['*'] }));
    await startBridge(await configFor(localCa, ...entries));
    const ours = await resultsOf('ours');

    const [theirOdd, ourOdd] = [theirs.splice(COMPARED.length), ours.splice(COMPARED.length)];
    expect(theirs.filter((result) => result === 'refused')).toHaveLength(14);
    expect(ours).toEqual(theirs);
    expect(theirOdd.map(({ subject }) => subject)).toEqual([{ CN: 'ann' }, { CN: 'b' }, { CN: 'ann' }, { CN: 'ann' }]);
    expect(ourOdd).toMatchObject([
      { subject: { CN: 'ann', emailAddress: 'a@b.example' } },
      'refused',
      'refused',
      'refused',
    ]);
  });
});
