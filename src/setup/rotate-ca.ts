/** Replaces the CA in three steps. Each reads the state from the files, so it is safe to repeat and to stop after. */
import { randomBytes } from 'node:crypto';
import { rename, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { readOptionalText, readText } from '../files/read.js';
import { parseCertificates } from '../net/tls-files.js';
import { UserError } from '../support/errors.js';
import {
  isIssuedBy,
  isProxyFolder,
  leafFiles,
  missingKey,
  NEXT_KEY_FILE,
  readAuthority,
  reissueLeaves,
} from './certificates.js';
import { withClientCertificate } from './kubeconfig.js';
import { PRIVATE_FOLDER } from './manifests.js';
import { PKI } from './pki-paths.js';
import { createCa, type KeyPair } from './pki.js';
import { type Files, writeFiles } from './write-files.js';

export interface RotationOptions {
  dir: string;
  force: boolean;
  /** The client certificate of the running bridge's last review, in PEM, and when that came. Both are empty if none has. */
  readLastReview(): Promise<{ clientCertificate: string; lastReviewTime: string }>;
}

/**
 * When a certificate file changes, the apiserver cuts its connections and fails the requests on them. It reads an
 * embedded certificate only when it starts, so during a rotation the kubeconfigs embed the new one.
 */
async function kubeconfigsWith(dir: string, embedded: string | undefined): Promise<Files> {
  const certificate = embedded ? { pem: embedded } : { file: join(dir, PKI.apiserver.cert) };
  const files: Files = {};
  for (const name of ['authn-webhook.kubeconfig', 'authz-webhook.kubeconfig']) {
    const text = await readOptionalText(join(dir, name));
    // One that was changed by hand to use another key is not ours to edit.
    if (text?.includes(join(dir, PKI.apiserver.key))) files[name] = withClientCertificate(text, certificate);
  }
  return files;
}

/** Whether each of the folder's certificates is from this CA. */
async function issuedBy(dir: string, ca: KeyPair): Promise<boolean[]> {
  return Promise.all(leafFiles(dir).map(async (file) => isIssuedBy(await readText(join(dir, file)), ca)));
}

/** The CAs in the file, but for these. */
async function othersThan(dir: string, ...known: (KeyPair | undefined)[]): Promise<string[]> {
  const all = parseCertificates(await readText(join(dir, PKI.ca.cert)), PKI.ca.cert);
  // By key, since a CA that was issued again has two certificates.
  const keys = known.flatMap((ca) => (ca ? parseCertificates(ca.cert, PKI.ca.cert)[0].publicKey : []));
  return all.filter(({ publicKey }) => !keys.some((key) => key.equals(publicKey))).map(String);
}

async function begin({ dir }: RotationOptions, known: KeyPair | undefined): Promise<string> {
  // A name of its own lets every TLS library tell the two apart.
  const next = known ?? (await createCa(`kube-auth-bridge CA ${randomBytes(4).toString('hex')}`));
  const old = await readAuthority(dir, PKI.ca.key);
  const isUndo = (await issuedBy(dir, next)).includes(true);
  if (isUndo && !old) throw missingKey(dir);
  if (!known) await writeFiles(dir, { [NEXT_KEY_FILE]: next.key });
  await writeFiles(dir, {
    ...(isUndo && old && (await reissueLeaves(dir, old))),
    [PKI.ca.cert]: [...(await othersThan(dir, next)), next.cert].join(''),
  });
  await writeFiles(dir, await kubeconfigsWith(dir, (await reissueLeaves(dir, next))[PKI.apiserver.cert]));
  const who = isProxyFolder(dir)
    ? `Give every user the new ${PKI.ca.cert}`
    : `Restart kube-apiserver, which reads ${PKI.ca.cert} and the kubeconfigs only when it starts`;
  return `Both CAs are trusted, and the old one is in use${isUndo ? ' again' : ''}.\n${who}. Then run: init --rotate-ca switch`;
}

async function switchOver({ dir }: RotationOptions, next: KeyPair | undefined): Promise<string> {
  if (!next) throw new UserError(`${dir}: no rotation has begun; run init --rotate-ca begin first`);
  // Putting the new CA first changes the file, and the bridge then closes its connections. So a client that does not
  // trust the new CA fails now, while the operator is watching.
  await writeFiles(dir, {
    ...(await reissueLeaves(dir, next)),
    [PKI.ca.cert]: [next.cert, ...(await othersThan(dir, next))].join(''),
  });
  return `The new CA is in use. Nothing needs a restart.
If requests fail now, a client has not read both CAs: run init --rotate-ca begin to go back.
Otherwise run: init --rotate-ca finish`;
}

async function finish({ dir, force, ...options }: RotationOptions, next: KeyPair | undefined): Promise<string> {
  if (!next) return 'No rotation is under way, so there is nothing to finish.';
  if ((await issuedBy(dir, next)).includes(false))
    throw new UserError(`${dir}: the old CA is still in use; run init --rotate-ca switch first`);
  if (!force && !isProxyFolder(dir)) {
    const { clientCertificate: client, lastReviewTime } = await options.readLastReview();
    const switchedAt = (await stat(join(dir, leafFiles(dir)[0]))).mtimeMs;
    if (!client || !isIssuedBy(client, next) || Date.parse(lastReviewTime) < switchedAt) {
      throw new UserError(
        "since the switch, the bridge has had no review with the apiserver's new certificate; make a request that is not exempt, restart kube-apiserver if that fails, or pass --force",
      );
    }
  }
  const old = await readAuthority(dir, PKI.ca.key);
  // Without the old key, there is no telling its CA from one that someone added, so all of those go.
  await writeFiles(dir, {
    ...(await kubeconfigsWith(dir, undefined)),
    [PKI.ca.cert]: [next.cert, ...(old ? await othersThan(dir, next, old) : [])].join(''),
  });
  await rename(join(dir, NEXT_KEY_FILE), join(dir, PRIVATE_FOLDER, 'ca.key'));
  const who = isProxyFolder(dir)
    ? `Give every user the new ${PKI.ca.cert}`
    : 'Restart kube-apiserver before the next renewal';
  return `The old CA and its key are gone.\n${who}, so that the old CA is trusted there no longer.`;
}

const STEPS = { begin, switch: switchOver, finish };

/** Returns what has happened, and what to do next. */
export async function rotateCa(step: keyof typeof STEPS, options: RotationOptions): Promise<string> {
  return STEPS[step](options, await readAuthority(options.dir, NEXT_KEY_FILE));
}
