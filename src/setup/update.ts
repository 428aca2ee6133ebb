import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { loadConfig } from '../config/load.js';
import { readOptionalText } from '../files/read.js';
import type { Exemptions } from '../kubernetes/model/exemptions.js';
import { narrowCondition } from '../kubernetes/model/narrowing.js';
import { UserError } from '../support/errors.js';
import { APISERVER_FILE, type ApiserverFile, readOptionalApiserverFile } from './apiserver-file.js';
import { apiserverFlags, derivedFiles, derivedProxyFiles } from './init.js';
import { deriveProxyContents } from './proxy-contents.js';
import { DEPLOYMENT_FILE } from './proxy-folder.js';
import { RBAC_FILE } from './proxy-manifests.js';
import { FIRST_FILES } from './proxy-secret.js';
import { listReplacedValues } from './replaced-values.js';
import { type InitSettings, readSettings, recoverSettings } from './settings.js';
import { type Files, writeFiles } from './write-files.js';

/** The flags that were given. Exemptions are added to those that the folder has. */
export type Changes = Partial<Omit<InitSettings, 'version' | 'proxy' | 'exempt' | 'uid' | 'files'>> & {
  exempt: Exemptions;
};

export interface Updated {
  isProxy: boolean;
  changedFiles: string[];
  /** The values in the proxy's manifests that are now others, or gone. */
  replacedValues: string[];
  /** The apiserver's flags, if they are other than before. */
  newFlags: string[] | undefined;
}

async function renderForProxy(dir: string, settings: InitSettings): Promise<Files> {
  const contents = await deriveProxyContents(dir, settings.files ?? FIRST_FILES);
  const files = isDeepStrictEqual(contents.derived, FIRST_FILES) ? undefined : contents.derived;
  return derivedProxyFiles({ ...settings, files }, contents);
}

async function renderForWebhooks(dir: string, settings: InitSettings, kept: ApiserverFile | undefined): Promise<Files> {
  const entries = settings.narrow ? ((await loadConfig(join(dir, 'bridge.yaml'))).authorization ?? []) : undefined;
  return derivedFiles(dir, settings, entries && narrowCondition(entries), kept);
}

/** Writes the derived files again. It never touches bridge.yaml, tokens, rules or keys. */
export async function update(dir: string, { exempt: added, ...changes }: Changes): Promise<Updated> {
  const kept = await readOptionalApiserverFile(join(dir, APISERVER_FILE));
  const before = (await readSettings(dir)) ?? (kept && (await recoverSettings(dir)));
  if (!before) throw new UserError(`${dir} holds nothing that init wrote; run init there without --update`);

  // The apiserver's file is what is in force, so an exemption that someone added to it or took from it by hand stays so.
  const { users, namespaces } = kept?.exempt ?? before.exempt;
  const settings: InitSettings = {
    ...before,
    ...Object.fromEntries(Object.entries(changes).filter(([, value]) => value !== undefined)),
    exempt: {
      users: [...new Set([...users, ...added.users])],
      namespaces: [...new Set([...namespaces, ...added.namespaces])],
    },
  };
  if (settings.proxy && (settings.narrow || added.users.length + added.namespaces.length > 0)) {
    throw new UserError(`${dir} is the proxy's folder, and the proxy has neither exemptions nor --narrow`);
  }
  const files = Object.entries(
    await (settings.proxy ? renderForProxy(dir, settings) : renderForWebhooks(dir, settings, kept)),
  );
  const present = await Promise.all(files.map(([name]) => readOptionalText(join(dir, name))));
  const changed = files.filter(([, text], index) => text !== present[index]);
  const replacedValues = files.flatMap(([name, text], index) =>
    name === DEPLOYMENT_FILE || name === RBAC_FILE ? listReplacedValues(name, present[index] ?? '', text) : [],
  );
  await writeFiles(dir, Object.fromEntries(changed));
  const isNewTtl = !settings.proxy && settings.cacheTtlMs !== before.cacheTtlMs;
  return {
    isProxy: settings.proxy,
    changedFiles: changed.map(([name]) => name),
    replacedValues,
    newFlags: isNewTtl ? apiserverFlags({ ...settings, dir }) : undefined,
  };
}
