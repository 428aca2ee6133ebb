/** Checks one request and issues its certificate. A large request is handled in a worker. */
import 'reflect-metadata';
import { AsnConvert } from '@peculiar/asn1-schema';
import { type GeneralName, id_ce_subjectAltName, SubjectAlternativeName } from '@peculiar/asn1-x509';
import {
  ExtendedKeyUsageExtension,
  Extension,
  KeyUsageFlags,
  KeyUsagesExtension,
  type Pkcs10CertificateRequest,
} from '@peculiar/x509';
import { mayBeCostly, parseRequest } from '../../kubernetes/model/certificate-request.js';
import { UserError } from '../../support/errors.js';
import type { NamedText, ParseJob } from '../../workers/parse.js';
import { type AuthorityFiles, authorityOf } from './authority.js';
import { checkRules } from './signer-rules.js';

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

function usageExtensions(usages: readonly string[]): Extension[] {
  const refused = usages.find((usage) => !KEY_USAGES.has(usage) && !EXTENDED_USAGES.has(usage));
  if (refused !== undefined) throw new UserError(`this signer does not give the usage ${JSON.stringify(refused)}`);
  const flags = usages.reduce((all, usage) => all | (KEY_USAGES.get(usage) ?? 0), 0);
  const purposes = [...new Set(usages.flatMap((usage) => EXTENDED_USAGES.get(usage) ?? []))];
  return [
    ...(flags ? [new KeyUsagesExtension(flags, true)] : []),
    ...(purposes.length > 0 ? [new ExtendedKeyUsageExtension(purposes)] : []),
  ];
}

/** The DNS names, IP addresses, email addresses and URIs. An approver is shown no other kind, so those are dropped. */
function readAltNames(request: Pkcs10CertificateRequest): GeneralName[] {
  try {
    const value = request.getExtension(id_ce_subjectAltName)?.value;
    const names = value ? [...AsnConvert.parse(value, SubjectAlternativeName)] : [];
    return names.filter((name) => name.dNSName ?? name.iPAddress ?? name.rfc822Name ?? name.uniformResourceIdentifier);
  } catch {
    throw new UserError('the request has a malformed extension; make it again');
  }
}

function altNameExtensions(names: GeneralName[], request: Pkcs10CertificateRequest): Extension[] {
  if (names.length === 0) return [];
  // RFC 5280 makes the extension critical where it holds the only names.
  const isCritical = request.subject === '';
  return [new Extension(id_ce_subjectAltName, isCritical, AsnConvert.serialize(new SubjectAlternativeName(names)))];
}

/** `text` is the request. */
interface Order extends NamedText {
  signerName: string;
  usages: readonly string[];
  lifeMs: number;
  authority: AuthorityFiles;
}

/** Gives a PEM chain, or throws a UserError for a request that is to be refused. */
export const signJob: ParseJob<Order, string> = {
  name: 'local-ca',
  mayBeCostly,
  async run({ text, signerName, usages, lifeMs, authority }) {
    const parsed = parseRequest(text);
    const { request } = parsed;
    if (!(await request.verify().catch(() => false))) {
      throw new UserError("the request's signature is wrong, or its key is not RSA, Ed25519, P-256, P-384 or P-521");
    }
    const altNames = readAltNames(request);
    checkRules(signerName, { ...parsed, usages, altNames });
    const extensions = [...usageExtensions(usages), ...altNameExtensions(altNames, request)];
    return [await authorityOf(authority).issue(request, extensions, lifeMs)];
  },
};
