import 'reflect-metadata';
import { AsnConvert } from '@peculiar/asn1-schema';
import { id_ce_subjectAltName, SubjectAlternativeName, type GeneralName } from '@peculiar/asn1-x509';
import { Extension, type Pkcs10CertificateRequest } from '@peculiar/x509';
import { UserError } from '../../support/errors.js';

/** The DNS names, IP addresses, email addresses and URIs. An approver is shown no other kind, so those are dropped. */
export function readAltNames(request: Pkcs10CertificateRequest): GeneralName[] {
  try {
    const value = request.getExtension(id_ce_subjectAltName)?.value;
    const names = value ? [...AsnConvert.parse(value, SubjectAlternativeName)] : [];
    return names.filter((name) => name.dNSName ?? name.iPAddress ?? name.rfc822Name ?? name.uniformResourceIdentifier);
  } catch {
    throw new UserError('the request has a malformed extension; make it again');
  }
}

export function altNameExtensions(names: GeneralName[], request: Pkcs10CertificateRequest): Extension[] {
  if (names.length === 0) return [];
  // RFC 5280 makes the extension critical where it holds the only names.
  const isCritical = request.subject === '';
  return [new Extension(id_ce_subjectAltName, isCritical, AsnConvert.serialize(new SubjectAlternativeName(names)))];
}
