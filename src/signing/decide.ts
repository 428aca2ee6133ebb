import { createPublicKey } from 'node:crypto';
import { SignOutcome, type SignRequest, type SignResponse } from '../../gen/kubeauth/plugin/v1/signer.js';
import type { Answer } from '../client/timed-call.js';
import { findReservedName } from '../engine/identity-guard.js';
import type { CertificateSubject } from '../kubernetes/model/certificate-request.js';
import { parseCertificates } from '../net/tls-files.js';
import { blameInput } from '../support/errors.js';
import { cleanText } from '../support/text.js';
import { parseOne } from '../workers/parse.js';
import { subjectJob, type KeyHolder } from './subject-job.js';

const MAX_CHAIN_LENGTH = 16;
const MAX_LEAF_BYTES = 64 * 1024;

/** Final either way. `reason` is the word for the Failed condition. */
export type Settlement =
  { certificate: string } | { reason: 'InvalidRequest' | 'ReservedName' | 'SignerRefused'; message: string };

function guard(what: string, subject: CertificateSubject, allowReserved: readonly string[]): Settlement | undefined {
  const name = findReservedName([...subject.commonNames, ...subject.organizations], allowReserved);
  if (name === undefined) return undefined;
  const quoted = JSON.stringify(cleanText(name, 256));
  const message = `the ${what} has the reserved name ${quoted}, which allowReserved on the signing entry does not list`;
  return { reason: 'ReservedName', message };
}

async function checkChain(
  pem: string,
  { publicKey }: KeyHolder,
  allowReserved: readonly string[],
): Promise<Settlement> {
  const source = "the signer's reply";
  if (pem.split('-----BEGIN').length - 1 > MAX_CHAIN_LENGTH) {
    throw new Error(`${source} has more than ${MAX_CHAIN_LENGTH} PEM blocks`);
  }
  const chain = parseCertificates(pem, source);
  const [leaf] = chain;
  if (leaf.raw.length > MAX_LEAF_BYTES) throw new Error(`${source} has a leaf of over ${MAX_LEAF_BYTES} bytes`);
  const key = createPublicKey({ key: Buffer.from(publicKey, 'base64'), format: 'der', type: 'spki' });
  if (!leaf.publicKey.equals(key)) throw new Error(`${source} does not start with a certificate for the request's key`);
  if (leaf.ca && !allowReserved.includes('*')) {
    const message = 'the signer issued a CA certificate, which can give out any name; that needs allowReserved: ["*"]';
    return { reason: 'ReservedName', message };
  }
  const subject = await parseOne(subjectJob, { name: source, text: leaf.toString(), kind: 'certificate' });
  // Written anew, so that nothing else in the reply, such as a key, is published.
  return guard('certificate', subject, allowReserved) ?? { certificate: chain.map(String).join('') };
}

/** Asks the signer, and checks what goes in and what comes out. It throws for what a later try may mend. */
export async function decide(
  request: SignRequest,
  allowReserved: readonly string[],
  ask: (request: SignRequest) => Promise<Answer<SignResponse>>,
): Promise<Settlement> {
  let parsed: KeyHolder;
  try {
    parsed = await parseOne(subjectJob, { name: 'the request', text: request.request, kind: 'request' });
  } catch (error) {
    return { reason: 'InvalidRequest', message: blameInput(error) };
  }
  const refusal = guard('request', parsed, allowReserved);
  if (refusal) return refusal;

  const answer = await ask(request);
  if (answer.cause) throw new Error(answer.detail);
  const { outcome, certificate, reason } = answer.response;
  if (outcome === SignOutcome.SIGN_OUTCOME_ISSUED) return checkChain(certificate, parsed, allowReserved);
  return { reason: 'SignerRefused', message: reason || 'the signer refused, and gave no reason' };
}
