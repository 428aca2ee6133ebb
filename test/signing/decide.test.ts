import { expect, test, vi } from 'vitest';
import { issued, refuse } from '../../src/sdk/answers.js';
import { toSignRequest } from '../../src/signing/csr.js';
import { decide } from '../../src/signing/decide.js';
import { makeCa, makeRequest, signRequest, signWithOpenssl } from '../support/csr.js';

const decideWith = (pem, response, allowReserved = []) =>
  decide(signRequest(pem), allowReserved, async () => ({ response }));

test('only the certificates of a reply are kept', async () => {
  const [ca, { pem }] = [makeCa(), makeRequest('/CN=ann')];
  const leaf = signWithOpenssl(ca, pem);
  const reply = `hello\n${leaf}${ca.key}${ca.cert}`.replaceAll('\n', '\r\n');
  expect(await decideWith(pem, issued(reply))).toEqual({ certificate: leaf + ca.cert });
});

test('a reply without a leaf for this key is an error, to be tried again', async () => {
  const [ca, { pem }] = [makeCa(), makeRequest('/CN=ann')];
  const leaf = signWithOpenssl(ca, pem);
  await expect(decideWith(pem, issued(''))).rejects.toThrow(/holds no certificate/);
  await expect(decideWith(pem, issued(leaf + ca.cert.slice(0, 200)))).rejects.toThrow(/damaged/);
  await expect(decideWith(pem, issued(ca.cert + leaf))).rejects.toThrow(/request's key/);
  await expect(decideWith(pem, issued(leaf.repeat(17)))).rejects.toThrow(/more than 16/);
});

test.each([
  '/CN=system:admin',
  '/O=devs/O=kubeadm:cluster-admins/CN=a',
  '/CN=a/CN=system:node:b',
  '/CN=a+O=system:masters',
])('the guard stops %s, in a request and in a certificate', async (subject) => {
  const ask = vi.fn();
  expect(await decide(signRequest(makeRequest(subject).pem), [], ask)).toMatchObject({ reason: 'ReservedName' });
  expect(ask).not.toHaveBeenCalled();

  const { pem } = makeRequest('/CN=ann');
  const certificate = signWithOpenssl(makeCa(), pem, ['-subj', subject]);
  expect((await decideWith(pem, issued(certificate))).message).toMatch(/^the certificate has the reserved name/);
  expect(await decideWith(pem, issued(certificate), ['system:*', 'kubeadm:cluster-admins'])).toEqual({ certificate });
});

test('the guard reads a subject in UTF-16', async () => {
  const { pem } = makeRequest('/O=system:masters', { settings: 'string_mask=MASK:0x800' });
  expect(Buffer.from(pem.replace(/-----.*-----/g, ''), 'base64').includes('system')).toBe(false);
  expect(await decideWith(pem, refuse('asked'))).toMatchObject({ reason: 'ReservedName' });
});

test('a CA certificate passes only where every name would', async () => {
  const { pem } = makeRequest('/CN=ann', { extensions: ['basicConstraints=critical,CA:TRUE'] });
  const certificate = signWithOpenssl(makeCa(), pem, ['-copy_extensions', 'copy']);
  expect(await decideWith(pem, issued(certificate), ['system:*'])).toMatchObject({ reason: 'ReservedName' });
  expect(await decideWith(pem, issued(certificate), ['*'])).toEqual({ certificate });
});

test('a refusal is never empty', async () => {
  expect((await decideWith(makeRequest('/CN=ann').pem, refuse(''))).message).toMatch(/gave no reason/);
});

test("the requester's extra keeps every key", () => {
  const spec = JSON.parse('{"request": "", "signerName": "a/b", "extra": {"__proto__": ["x"]}}');
  expect([...toSignRequest({ metadata: {}, spec }, 'id').requester.extra]).toEqual([['__proto__', { values: ['x'] }]]);
});

test('a large request holds up no other, and is guarded all the same', async () => {
  const extensions = [`subjectAltName=${Array.from({ length: 500 }, (_, index) => `DNS:host-${index}.example.com`)}`];
  const [large, small] = [makeRequest('/CN=system:admin', { extensions }), makeRequest('/CN=ann')];
  const order = [];
  await Promise.all([large, small].map(async ({ pem }) => order.push((await decideWith(pem, refuse('no'))).reason)));
  expect(order).toEqual(['SignerRefused', 'ReservedName']);
});
