/** Replaces the CA in three steps. Each reads the state from the files, so it is safe to repeat and to stop after. */
import { randomBytes } from 'node:crypto';
import { rename } from 'node:fs/promises';
import { join } from 'node:path';
import { readText } from '../files/read.js';
import { parseCertificates } from '../net/tls-files.js';
import { UserError } from '../support/errors.js';
import {
  CA_FILE,
  isIssuedBy,
  isProxyFolder,
  leafFiles,
  missingKey,
  NEXT_KEY_FILE,
  readAuthority,
  reissueLeaves,
} from './certificates.js';
import { PRIVATE_FOLDER } from './manifests.js';
import { createCa, type KeyPair } from './pki.js';
import { writeFiles } from './write-files.js';

export interface RotationOptions {
  dir: string;
  force: boolean;
  /** The client certificate of the running bridge's last review, in PEM. Empty if there has been none. */
  readLastClient(): Promise<string>;
}

/** Whether each of the folder's certificates is from this CA. */
async function issuedBy(dir: string, ca: KeyPair): Promise<boolean[]> {
  return Promise.all(leafFiles(dir).map(async (file) => isIssuedBy(await readText(join(dir, file)), ca)));
}

/** The CAs in the file, but for these. */
async function othersThan(dir: string, ...known: (KeyPair | undefined)[]): Promise<string[]> {
  const all = parseCertificates(await readText(join(dir, CA_FILE)), CA_FILE).map(String);
  return all.filter((cert) => !known.some((ca) => ca?.cert.trim() === cert.trim()));
}

async function begin({ dir }: RotationOptions, known: KeyPair | undefined): Promise<string> {
  // A name of its own lets every TLS library tell the two apart.
  const next = known ?? (await createCa(`kube-auth-bridge CA ${randomBytes(4).toString('hex')}`));
  const old = await readAuthority(dir, 'pki/ca.key');
  const isUndo = (await issuedBy(dir, next)).includes(true);
  if (isUndo && !old) throw missingKey(dir);
  if (!known) await writeFiles(dir, { [NEXT_KEY_FILE]: next.key });
  await writeFiles(dir, {
    ...(isUndo && old && (await reissueLeaves(dir, old))),
    [CA_FILE]: [...(await othersThan(dir, next)), next.cert].join(''),
  });
  const who = isProxyFolder(dir)
    ? `Give every user the new ${CA_FILE}`
    : `Restart kube-apiserver, which reads ${CA_FILE} only when it starts`;
  return `Both CAs are trusted, and the old one is in use${isUndo ? ' again' : ''}.\n${who}. Then run: init --rotate-ca switch`;
}

async function switchOver({ dir }: RotationOptions, next: KeyPair | undefined): Promise<string> {
  if (!next) throw new UserError(`${dir}: no rotation has begun; run init --rotate-ca begin first`);
  // The bridge ends its connections when this file changes, as its new order makes it do. So a client that does not
  // trust the new CA yet fails now, and not at some later reconnect.
  await writeFiles(dir, {
    ...(await reissueLeaves(dir, next)),
    [CA_FILE]: [next.cert, ...(await othersThan(dir, next))].join(''),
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
    const client = await options.readLastClient();
    if (!client || !isIssuedBy(client, next)) {
      throw new UserError(
        "the bridge has had no review with the apiserver's new certificate yet; make a request that is not exempt, wait up to five minutes or restart kube-apiserver, or pass --force",
      );
    }
  }
  const old = await readAuthority(dir, 'pki/ca.key');
  // Without the old key, there is no telling its CA from one that someone added, so all of those go.
  await writeFiles(dir, { [CA_FILE]: [next.cert, ...(old ? await othersThan(dir, next, old) : [])].join('') });
  await rename(join(dir, NEXT_KEY_FILE), join(dir, PRIVATE_FOLDER, 'ca.key'));
  const who = isProxyFolder(dir) ? `Give every user the new ${CA_FILE}` : 'Restart kube-apiserver when it suits you';
  return `The old CA and its key are gone.\n${who}, so that the old CA is trusted there no longer.`;
}

const STEPS = { begin, switch: switchOver, finish };

/** Returns what has happened, and what to do next. */
export async function rotateCa(step: keyof typeof STEPS, options: RotationOptions): Promise<string> {
  return STEPS[step](options, await readAuthority(options.dir, NEXT_KEY_FILE));
}
