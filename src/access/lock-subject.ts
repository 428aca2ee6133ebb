/** Whom the flags of `lock` name. */
import { hash } from 'node:crypto';
import * as z from 'zod';
import { readText } from '../files/read.js';
import { MASTERS } from '../kubernetes/model/cluster-request.js';
import { parseServiceAccount } from '../kubernetes/model/impersonation.js';
import { decodeJwt } from '../kubernetes/model/jwt.js';
import { parseCertificates } from '../net/tls-files.js';
import { credentialIdOf, ISSUED_PREFIX } from '../plugins/static/issued-tokens.js';
import { UserError } from '../support/errors.js';

const MAX_FILE_BYTES = 1024 * 1024;
/** The apiserver asks no webhook about their members. */
const EXEMPT_GROUPS = [MASTERS, 'kubeadm:cluster-admins'];

const names = z
  .union([z.string(), z.array(z.string())])
  .default([])
  .transform((given) => [given].flat());
const certificateSubject = z.object({ CN: names, O: names });
const claims = z.object({ jti: z.string().min(1), sub: z.string().catch('') });

export interface SubjectFlags {
  user?: string | undefined;
  group?: string | undefined;
  certificate?: string | undefined;
  tokenFile?: string | undefined;
}

export interface LockSubject {
  spec: { user?: string; group?: string; credentialId?: string; holder?: string };
  /** Set for a certificate, which never comes through the proxy. */
  needsWebhook?: true;
  /** Why no lock can stop that credential. */
  obstacle?: string | undefined;
  /** What could not be checked. */
  note?: string | undefined;
}

async function readCertificate(file: string): Promise<LockSubject> {
  const [certificate] = parseCertificates(await readText(file, MAX_FILE_BYTES), file);
  const { CN, O } = certificateSubject.parse(certificate.toLegacyObject().subject ?? {});
  // Of several common names, Go takes the last.
  const user = CN.at(-1);
  if (!user) throw new UserError(`${file}: the certificate has no common name, so it logs nobody in; give a user's`);
  const exempt = O.find((group) => EXEMPT_GROUPS.includes(group));
  const obstacle = exempt && `the certificate is in the group ${exempt}, which no lock binds; only a new CA revokes it`;
  const note = certificate.ca
    ? `${file} is the certificate of a CA, and a lock on it stops none that it signed`
    : undefined;
  return { spec: { user }, needsWebhook: true, obstacle, note };
}

async function readToken(file: string): Promise<LockSubject> {
  const token = (await readText(file, MAX_FILE_BYTES)).trim();
  if (token.startsWith(ISSUED_PREFIX))
    return { spec: { credentialId: credentialIdOf({ sha256: hash('sha256', token) }) } };
  const { jti, sub = '' } = claims.safeParse(decodeJwt(token)?.payload).data ?? {};
  if (!jti) throw new UserError(`${file}: holds no token with an id (the claim jti); lock its user with --user`);
  const credentialId = `JTI=${jti}`;
  if (parseServiceAccount(sub)) return { spec: { credentialId, holder: sub } };
  const note = "only a login that reports the token's id is stopped: oidc's, and the apiserver's own from 1.32";
  return { spec: { credentialId }, note };
}

/** Undefined if the flags name nobody. */
export async function readSubject({
  user,
  group,
  certificate,
  tokenFile,
}: SubjectFlags): Promise<LockSubject | undefined> {
  if (certificate !== undefined) return readCertificate(certificate);
  if (tokenFile !== undefined) return readToken(tokenFile);
  if (user !== undefined) return { spec: { user } };
  return group === undefined ? undefined : { spec: { group } };
}
