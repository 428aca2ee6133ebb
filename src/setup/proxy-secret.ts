/** The Secret that carries the proxy's files to its pods. */
import { basename } from 'node:path';
import { revisionOf } from '../files/revision.js';
import { NAME } from './manifests.js';
import { PKI } from './pki-paths.js';

export const PROXY = `${NAME}-proxy`;
/** The files of a new folder. The CA's key is not among them. */
export const FIRST_FILES = ['bridge.yaml', 'tokens.csv', 'rules.yaml', PKI.proxy.cert, PKI.proxy.key];

const PLAIN_KEY = /^[\w.-]{1,253}$/;
const SECRET_NAME = new RegExp(`^${PROXY}(-[\\da-f]{16})?$`);
const FIRST_KEYS = new Map(FIRST_FILES.map((path) => [path, path.replace('pki/', '')]));

/** A file of the folder, and its path under the pods' mount. They differ only where someone wrote it so by hand. */
export interface MountedFile {
  source: string;
  path: string;
}

export interface ProxySecret {
  name: string;
  /** For kustomize's secretGenerator. */
  files: string[];
  /** For the pod's volume. */
  items: { key: string; path: string }[];
}

export function isProxySecret(name: string): boolean {
  return SECRET_NAME.test(name);
}

/** A Secret's keys have no folders, and few characters. */
function keyOf(source: string): string {
  const first = FIRST_KEYS.get(source);
  if (first) return first;
  if (PLAIN_KEY.test(source) && ![...FIRST_KEYS.values()].includes(source)) return source;
  return `${source.replace(/[^\w-]+/g, '-').slice(-200)}.${revisionOf(source)}`;
}

/**
 * The name follows the list of files, and not their content. So an edit reaches the running pods, which keep their
 * streams. A new list goes only to new pods: an old pod would see a rule leave one file, and never get the new file.
 */
function nameOf(paths: readonly string[]): string {
  const describe = (list: readonly string[]): string => JSON.stringify([...list].sort());
  return describe(paths) === describe(FIRST_FILES) ? PROXY : `${PROXY}-${revisionOf(describe(paths))}`;
}

export function describeSecret(mounted: readonly MountedFile[], emptyFolders: readonly string[]): ProxySecret {
  const items = [
    ...mounted.map(({ source, path }) => ({ key: keyOf(source), path })),
    // The kubelet makes a folder only for a file, and the bridge passes over hidden ones.
    ...emptyFolders.map((folder) => ({ key: 'bridge.yaml', path: `${folder}/.keep` })),
  ];
  const sources = [...new Set(mounted.map(({ source }) => source))];
  return {
    name: nameOf(items.map(({ path }) => path)),
    files: sources.map((source) => (keyOf(source) === basename(source) ? source : `${keyOf(source)}=${source}`)),
    items,
  };
}
