import { X509Certificate } from 'node:crypto';
import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { SignOutcome } from '../../../gen/kubeauth/plugin/v1/signer.js';
import { runBuiltin } from '../../support/builtin.js';
import { onCleanup } from '../../support/cleanup.js';
import { makeCa, makeRequest, openssl, signRequest, summarize } from '../../support/csr.js';

const filesOf = ({ cert, key }) => ({ 'ca.crt': cert, 'ca.key': key });

async function runCa(ca = makeCa(), config = {}) {
  const plugin = await runBuiltin('local-ca', { cert: 'ca.crt', key: 'ca.key', ...config }, { files: filesOf(ca) });
  const ask = (pem, more) => plugin.sign(signRequest(pem, more));
  const issue = async (pem, more) => {
    const answer = await ask(pem, more);
    expect(answer).toMatchObject({ outcome: SignOutcome.SIGN_OUTCOME_ISSUED, reason: '' });
    return answer.certificate;
  };
  return { ...plugin, ask, issue };
}

const verify = (root, pem, ...args) => openssl(['verify', '-x509_strict', '-CAfile', root.certFile, ...args], pem);
const CA_USAGE = ['keyUsage=critical,keyCertSign'];
const toDer = (pem) => Buffer.from(pem.replace(/-----.*-----/g, ''), 'base64');
const toPem = (der) =>
  `-----BEGIN CERTIFICATE REQUEST-----\n${der.toString('base64')}\n-----END CERTIFICATE REQUEST-----\n`;

test.each(['rsa', 'p256', 'p384', 'p521'])(
  'a %s CA issues what OpenSSL accepts, for each kind of key',
  async (kind) => {
    const ca = makeCa({ key: kind, extensions: CA_USAGE });
    const { issue } = await runCa(ca);
    for (const options of [
      {},
      { key: 'p521' },
      { key: 'ed25519' },
      { key: 'rsa', args: ['-sigopt', 'rsa_padding_mode:pss', '-sigopt', 'rsa_pss_saltlen:digest'] },
    ]) {
      const request = makeRequest('/CN=ann', options);
      const certificate = await issue(request.pem);
      expect(verify(ca, certificate, '-purpose', 'sslclient')).toContain('OK');
      expect(openssl(['x509', '-pubkey', '-noout'], certificate)).toBe(openssl(['pkey', '-pubout'], request.key));
    }
  },
);

test('an intermediate comes with the leaf, and the root does not', async () => {
  const root = makeCa({ name: 'root' });
  const middle = makeCa({ name: 'middle', issuer: root });
  const { issue } = await runCa({ ...middle, cert: middle.cert + root.cert });
  const chain = await issue(makeRequest('/CN=ann').pem);
  expect(chain.split(/(?=-----BEGIN)/).slice(1)).toEqual([middle.cert]);
});

test('the subject is copied byte for byte', async () => {
  const { issue } = await runCa();
  const { pem } = makeRequest('/DC=example/O="a", b\\\\c/O=#00/CN=Zoë 山田 🙂/emailAddress=z@example.com');
  const dump = ['-noout', '-subject', '-nameopt', 'dump_all,dump_der'];
  expect(openssl(['x509', ...dump], await issue(pem))).toBe(openssl(['req', ...dump], pem));
});

test('no CA flag, unknown extension or unseen kind of name is copied', async () => {
  const { issue } = await runCa();
  const extensions = [
    'basicConstraints=critical,CA:TRUE',
    'keyUsage=keyCertSign',
    '1.2.3.4=ASN1:UTF8String:x',
    'subjectAltName=DNS:a.example,otherName:1.3.6.1.4.1.311.20.2.3;UTF8:admin@example.com',
  ];
  expect(summarize(await issue(makeRequest('/CN=ann', { extensions }).pem))).toEqual({
    subject: { CN: 'ann' },
    seconds: 365 * 86_400,
    'Basic Constraints!': ['CA:FALSE'],
    'Extended Key Usage': ['TLS Web Client Authentication'],
    'Subject Alternative Name': ['DNS:a.example'],
    'Authority Key Identifier': [expect.any(String)],
  });
});

test('IP addresses keep their bytes', async () => {
  const { issue } = await runCa();
  const groups = fc.array(fc.constantFrom('0', '0', '1', 'A0', 'FFFF'), { minLength: 8, maxLength: 8 });
  const addresses = ['10.0.0.1', '0.0.0.0', '0:0:0:0:0:0:0:0', '0:0:0:0:0:FFFF:A00:1'];
  addresses.push(...fc.sample(groups, 300).map((parts) => parts.join(':')));
  const { pem } = makeRequest('/CN=a', {
    extensions: [`subjectAltName=${addresses.map((ip) => `IP:${ip}`).join(',')}`],
  });
  expect(new X509Certificate(await issue(pem)).subjectAltName.split(', ')).toEqual(
    addresses.map((ip) => `IP Address:${ip}`),
  );
});

test("the life is what was asked for, within maxDuration and the CA's own", async () => {
  const { pem } = makeRequest('/CN=ann');
  const capped = await runCa(makeCa(), { maxDuration: '2h' });
  const lifeFor = async (seconds) =>
    summarize(await capped.issue(pem, { duration: { seconds, nanos: 0 } })).seconds - 300;
  expect([await lifeFor(3600), await lifeFor(2 ** 31 - 1), await lifeFor(1)]).toEqual([3600, 7200, 600]);
  const brief = makeCa({ days: 1 });
  expect(new X509Certificate(await (await runCa(brief)).issue(pem)).validTo).toBe(
    new X509Certificate(brief.cert).validTo,
  );
});

test('an expired CA is a failure, not a refusal', async () => {
  const { ask } = await runCa(makeCa({ days: 1 }));
  vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 2 * 86_400_000 });
  onCleanup(() => vi.useRealTimers());
  await expect(ask(makeRequest('/CN=ann').pem)).rejects.toThrow(/the CA expired/);
});

test.each([
  ['a CA usage', (pem) => [pem, { usages: ['cert sign'] }], /"cert sign"/],
  ['an unknown usage', (pem) => [pem, { usages: ['constructor'] }], /"constructor"/],
  ['an unknown Kubernetes signer', (pem) => [pem, { signerName: 'kubernetes.io/new' }], /not known/],
  ['two requests', (pem) => [` ${pem}${pem}`], /exactly one/],
  ['no PEM', () => ['hello'], /exactly one/],
  ['a huge request', (pem) => [pem + ' '.repeat(40_000)], /over 32768 bytes/],
  [
    'a changed subject',
    (pem) => [toPem(Buffer.from(toDer(pem).toString('latin1').replace('ann', 'bob'), 'latin1'))],
    /signature/,
  ],
  ['two common names', () => [makeRequest('/CN=a/CN=b').pem], /one common name/],
  ['a uid', () => [makeRequest('/CN=a/kubernetesUid=1').pem], /uid/],
])('%s is refused', async (_, change, reason) => {
  const { ask } = await runCa();
  expect(await ask(...change(makeRequest('/CN=ann').pem))).toMatchObject({
    outcome: SignOutcome.SIGN_OUTCOME_REFUSED,
    reason: expect.stringMatching(reason),
  });
});

test('a name that starts with a byte-order mark never loses it', async () => {
  const { ask } = await runCa();
  const { certificate, reason } = await ask(makeRequest('/O=\ufeffsystem:masters/CN=ann').pem);
  if (certificate) expect(new X509Certificate(certificate).raw.includes('\ufeffsystem:masters')).toBe(true);
  else expect(reason).toMatch(/irregular/);
});

test('a request with CRLF and text before it is signed', async () => {
  const { issue } = await runCa();
  const pem = makeRequest('/CN=ann', { args: ['-text'] }).pem.replaceAll('\n', '\r\n');
  expect(summarize(await issue(pem)).subject).toEqual({ CN: 'ann' });
});

test('damage to the signed part of a request is always a refusal', async () => {
  const { ask } = await runCa();
  const der = toDer(makeRequest('/O=devs/CN=ann', { extensions: ['subjectAltName=DNS:a.example'] }).pem);
  const isRefused = async (offset, mask) => {
    const damaged = Buffer.from(der);
    damaged[offset] ^= mask;
    return (await ask(toPem(damaged))).outcome === SignOutcome.SIGN_OUTCOME_REFUSED;
  };
  await fc.assert(
    fc.asyncProperty(fc.integer({ min: 4, max: der.length - 90 }), fc.integer({ min: 1, max: 255 }), isRefused),
  );
});

test('a new CA is taken up, and half of one is not', async () => {
  const [first, second] = [makeCa({ name: 'first' }), makeCa({ name: 'second', key: 'rsa' })];
  const { issue, write, problems } = await runCa(first);
  const { pem } = makeRequest('/CN=ann');
  const issuer = async () => new X509Certificate(await issue(pem)).issuer;
  await write({ 'ca.crt': second.cert });
  await expect.poll(() => problems().join()).toMatch(/is not the key of/);
  expect(await issuer()).toBe('CN=first');
  await write({ 'ca.key': second.key });
  await expect.poll(issuer).toBe('CN=second');
});

test('a certificate that is no CA, and an Ed25519 CA, are refused at the start', async () => {
  await expect(runCa(makeCa({ extensions: ['basicConstraints=CA:FALSE'] }))).rejects.toThrow(/ca.crt: may not sign/);
  await expect(runCa(makeCa({ key: 'ed25519' }))).rejects.toThrow(/ca.key: is not supported/);
});

test('a version 1 root, which has no extensions, signs', async () => {
  const { pem, key, keyFile } = makeRequest('/CN=old-ca');
  const cert = openssl(['x509', '-req', '-signkey', keyFile, '-days', '30'], pem);
  expect(openssl(['x509', '-noout', '-text'], cert)).toContain('Version: 1 ');
  const issued = new X509Certificate(await (await runCa({ cert, key })).issue(makeRequest('/CN=ann').pem));
  expect(issued.verify(new X509Certificate(cert).publicKey)).toBe(true);
});

test('a large request is signed or refused like a small one, and holds up no other', async () => {
  const { issue, ask } = await runCa();
  const extensions = [`subjectAltName=${Array.from({ length: 500 }, (_, index) => `DNS:host-${index}.example.com`)}`];
  const order = [];
  const requests = [makeRequest('/CN=large', { extensions }), makeRequest('/CN=small')];
  await Promise.all(requests.map(async ({ pem }) => order.push(new X509Certificate(await issue(pem)))));
  expect(order.map(({ subject }) => subject)).toEqual(['CN=small', 'CN=large']);
  expect(order[1].subjectAltName.split(',')).toHaveLength(500);
  expect((await ask(makeRequest('/CN=a/CN=b', { extensions }).pem)).reason).toContain('only one common name');
});
