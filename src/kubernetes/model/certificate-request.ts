import 'reflect-metadata';
import { CertificationRequest } from '@peculiar/asn1-csr';
import { AsnConvert } from '@peculiar/asn1-schema';
import { Name } from '@peculiar/asn1-x509';
import { Pkcs10CertificateRequest } from '@peculiar/x509';
import { UserError } from '../../support/errors.js';

/** A request with 500 names fits. */
const MAX_REQUEST_BYTES = 32 * 1024;
/** A request for an RSA key of 4,096 bits and a few names is shorter. */
const QUICK_CHARACTERS = 2048;
const PEM_BLOCK = /^-----BEGIN CERTIFICATE REQUEST-----([A-Za-z0-9+/=\s]+)-----END CERTIFICATE REQUEST-----/m;
const COMMON_NAME = '2.5.4.3';
const ORGANIZATION = '2.5.4.10';
const VERSION_BYTES = 3;

/** What Kubernetes takes from a subject: the username and the groups. */
export interface CertificateSubject {
  commonNames: string[];
  organizations: string[];
}

export interface ParsedRequest extends CertificateSubject {
  request: Pkcs10CertificateRequest;
}

/** Whether decoding this PEM text could hold up reviews. */
export function mayBeCostly(pem: string): boolean {
  return pem.length > QUICK_CHARACTERS;
}

/** Reads a subject in DER. */
export function readSubject(der: ArrayBuffer): CertificateSubject {
  const attributes = [...AsnConvert.parse(der, Name)].flatMap((part) => [...part]);
  const valuesOf = (oid: string): string[] =>
    attributes
      .filter(({ type }) => type === oid)
      .map(({ value }) => {
        if (value.anyValue) throw new UserError('the subject has a name that is not text; use UTF-8');
        return value.toString();
      });
  return { commonNames: valuesOf(COMMON_NAME), organizations: valuesOf(ORGANIZATION) };
}

/** The library decodes names and encodes them again. One that changed on the way would not be the one that was approved. */
function keepsSubject(request: Pkcs10CertificateRequest): boolean {
  const { certificationRequestInfoRaw = new ArrayBuffer(2) } = AsnConvert.parse(request.rawData, CertificationRequest);
  const info = Buffer.from(certificationRequestInfoRaw);
  const lengthByte = info.readUInt8(1);
  const start = 2 + (lengthByte & 0x80 ? lengthByte & 0x7f : 0) + VERSION_BYTES;
  const subject = Buffer.from(request.subjectName.toArrayBuffer());
  return subject.equals(info.subarray(start, start + subject.length));
}

/** Reads a CSR's `spec.request`, and throws a UserError for the requester. The signature is not checked. */
export function parseRequest(pem: string): ParsedRequest {
  if (Buffer.byteLength(pem) > MAX_REQUEST_BYTES) {
    throw new UserError(`the request is over ${MAX_REQUEST_BYTES} bytes; ask for fewer names`);
  }
  const base64 = PEM_BLOCK.exec(pem)?.[1];
  // Given two, the approver's tools and the signer might each read another.
  if (base64 === undefined || pem.split('-----BEGIN').length > 2) {
    throw new UserError('the request must be exactly one PEM block of type CERTIFICATE REQUEST');
  }
  try {
    const request = new Pkcs10CertificateRequest(Buffer.from(base64, 'base64'));
    if (!keepsSubject(request)) throw new UserError('the subject has an irregular encoding; use plain UTF-8 names');
    return { request, ...readSubject(request.subjectName.toArrayBuffer()) };
  } catch (error) {
    throw error instanceof UserError ? error : new UserError('the request is not valid PKCS#10; make it again');
  }
}
