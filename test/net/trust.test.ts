import 'reflect-metadata';
import { webcrypto, X509Certificate } from 'node:crypto';
import * as x509 from '@peculiar/x509';
import { expect, test } from 'vitest';
import { chainOf, leadsTo, withdrawsTrust } from '../../src/net/trust.js';

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };

/** With no issuer it is self-signed. No key identifiers are set, so only the signature tells namesakes apart. */
async function certify(name, issuer, { isCa = true, keys = undefined } = {}) {
  keys ??= await webcrypto.subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);
  const certificate = await x509.X509CertificateGenerator.create({
    subject: `CN=${name}`,
    issuer: `CN=${issuer?.name ?? name}`,
    publicKey: keys.publicKey,
    signingKey: (issuer?.keys ?? keys).privateKey,
    signingAlgorithm: ALGORITHM,
    extensions: [new x509.BasicConstraintsExtension(isCa)],
  });
  const pem = `${certificate.toString('pem')}\n`;
  return { name, keys, pem, raw: new X509Certificate(pem).raw };
}

const root = await certify('root');
const middle = await certify('middle', root);
const leaf = await certify('leaf', middle, { isCa: false });
const other = await certify('other');
const namesake = await certify('middle');
const forged = await certify('leaf', namesake, { isCa: false });
const belowLeaf = await certify('below', leaf, { isCa: false });
const renamed = await certify('renamed', undefined, { keys: root.keys });
const renewed = await certify('root', undefined, { keys: root.keys });
const rekeyed = await certify('root');
const bundle = (certificates) => certificates?.map(({ pem }) => pem).join('');

test.each([
  ['a whole chain, to its root', [leaf, middle], [other, root], true],
  ['a leaf, to an intermediate that is an anchor', [leaf], [middle], true],
  ['a leaf that is an anchor itself', [leaf], [leaf], true],
  ['a chain, to another root', [leaf, middle], [other], false],
  ['a chain, to a root of the same name', [leaf, middle], [rekeyed], false],
  ["a chain, to the root's key under another name", [leaf, middle], [renamed], false],
  ["a stranger's leaf with a trusted certificate put after it", [other, middle], [root], false],
  ['a leaf from a namesake of the next link', [forged, middle], [root], false],
  ['a certificate that a leaf has signed', [belowLeaf, leaf, middle], [root], false],
  ['no chain', [], [root], false],
  ['a chain, with no CA', [leaf, middle], undefined, false],
])('leadsTo: %s', (_, chain, anchors, expected) => {
  expect(
    leadsTo(
      chain.map(({ raw }) => raw),
      bundle(anchors),
    ),
  ).toBe(expected);
});

test.each([
  ['nothing changes', [root], [root], false],
  ["the system's roots stay", undefined, undefined, false],
  ['a CA is added', [root], [other, root], false],
  ['a CA is renewed with its key', [root], [renewed], false],
  ['one of two CAs is removed', [root, other], [root], true],
  ['a CA gets a new key', [root], [rekeyed], true],
  ['a CA gets a new name', [root], [renamed], true],
  ["a CA replaces the system's roots", undefined, [root], true],
  ["the system's roots replace a CA", [root], undefined, true],
])('withdrawsTrust: %s', (_, before, after, expected) => {
  expect(withdrawsTrust(bundle(before), bundle(after))).toBe(expected);
});

test('a chain ends at its root, at a missing issuer, or at a limit', () => {
  const top = { raw: root.raw };
  top.issuerCertificate = top;
  expect(chainOf({ raw: middle.raw, issuerCertificate: top })).toEqual([middle.raw, root.raw]);
  expect([chainOf({ raw: leaf.raw }), chainOf({})]).toEqual([[leaf.raw], []]);
  const loop = { raw: leaf.raw };
  loop.issuerCertificate = { raw: middle.raw, issuerCertificate: loop };
  expect(chainOf(loop)).toHaveLength(16);
});
