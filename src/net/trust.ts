/** What a change of CA means for connections that are already open. */
import { X509Certificate } from 'node:crypto';
import type { PeerCertificate } from 'node:tls';
import { parseCertificates } from './tls-files.js';

const MAX_CHAIN_LENGTH = 16;

/**
 * Whether something that `before` trusts may be untrusted by `after`. Both are PEM text, or undefined for the system's
 * roots. A CA that was renewed with its own name and key is the same CA.
 */
export function withdrawsTrust(before: string | undefined, after: string | undefined): boolean {
  if (before === after) return false;
  if (!before || !after) return true;
  const kept = parseCertificates(after, 'the CA');
  return parseCertificates(before, 'the CA').some(
    (old) => !kept.some(({ subject, publicKey }) => subject === old.subject && publicKey.equals(old.publicKey)),
  );
}

/** The certificates of `getPeerCertificate(true)`, leaf first. */
export function chainOf(peer: PeerCertificate & { issuerCertificate?: PeerCertificate }): Buffer[] {
  const chain: Buffer[] = [];
  for (let link: typeof peer | undefined = peer; link?.raw && chain.length < MAX_CHAIN_LENGTH;) {
    chain.push(link.raw);
    link = link.issuerCertificate === link ? undefined : link.issuerCertificate;
  }
  return chain;
}

function isIssuedBy(certificate: X509Certificate, issuer: X509Certificate): boolean {
  return certificate.checkIssued(issuer) && certificate.verify(issuer.publicKey);
}

/** Whether a chain that passed a handshake also leads to one of the CAs in `ca`. The peer chose the chain, so each link is verified. */
export function leadsTo(chain: readonly Buffer[], ca: string | undefined): boolean {
  if (!ca) return false;
  const anchors = parseCertificates(ca, 'the CA');
  let child: X509Certificate | undefined;
  for (const raw of chain) {
    const link = new X509Certificate(raw);
    if (child && !(link.ca && isIssuedBy(child, link))) return false;
    if (anchors.some((anchor) => anchor.raw.equals(raw) || isIssuedBy(link, anchor))) return true;
    child = link;
  }
  return false;
}
