import 'reflect-metadata';
import { ExtendedKeyUsageExtension, KeyUsageFlags, KeyUsagesExtension, type Extension } from '@peculiar/x509';
import { UserError } from '../../support/errors.js';

/** By Kubernetes' names. "cert sign" and "crl sign" are left out, as they are a CA's. */
const KEY_USAGES = new Map<string, number>([
  ['signing', KeyUsageFlags.digitalSignature],
  ['digital signature', KeyUsageFlags.digitalSignature],
  ['content commitment', KeyUsageFlags.nonRepudiation],
  ['key encipherment', KeyUsageFlags.keyEncipherment],
  ['key agreement', KeyUsageFlags.keyAgreement],
  ['data encipherment', KeyUsageFlags.dataEncipherment],
  ['encipher only', KeyUsageFlags.encipherOnly],
  ['decipher only', KeyUsageFlags.decipherOnly],
]);

const EXTENDED_USAGES = new Map([
  ['any', '2.5.29.37.0'],
  ['server auth', '1.3.6.1.5.5.7.3.1'],
  ['client auth', '1.3.6.1.5.5.7.3.2'],
  ['code signing', '1.3.6.1.5.5.7.3.3'],
  ['email protection', '1.3.6.1.5.5.7.3.4'],
  ['s/mime', '1.3.6.1.5.5.7.3.4'],
  ['ipsec end system', '1.3.6.1.5.5.7.3.5'],
  ['ipsec tunnel', '1.3.6.1.5.5.7.3.6'],
  ['ipsec user', '1.3.6.1.5.5.7.3.7'],
  ['timestamping', '1.3.6.1.5.5.7.3.8'],
  ['ocsp signing', '1.3.6.1.5.5.7.3.9'],
  ['microsoft sgc', '1.3.6.1.4.1.311.10.3.3'],
  ['netscape sgc', '2.16.840.1.113730.4.1'],
]);

export function usageExtensions(usages: readonly string[]): Extension[] {
  const refused = usages.find((usage) => !KEY_USAGES.has(usage) && !EXTENDED_USAGES.has(usage));
  if (refused !== undefined) throw new UserError(`this signer does not give the usage ${JSON.stringify(refused)}`);
  const flags = usages.reduce((all, usage) => all | (KEY_USAGES.get(usage) ?? 0), 0);
  const purposes = [...new Set(usages.flatMap((usage) => EXTENDED_USAGES.get(usage) ?? []))];
  return [
    ...(flags ? [new KeyUsagesExtension(flags, true)] : []),
    ...(purposes.length > 0 ? [new ExtendedKeyUsageExtension(purposes)] : []),
  ];
}
