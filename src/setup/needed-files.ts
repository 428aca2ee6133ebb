/** Which files of its folder a proxy's bridge.yaml needs in the pods. */
import { existsSync } from 'node:fs';
import { readdir, realpath } from 'node:fs/promises';
import { join, relative, sep } from 'node:path';
import { type Config, listFiles } from '../config/load.js';
import { type DeclaredFile, MissingFileError, unreadable } from '../files/read.js';
import { UserError } from '../support/errors.js';
import { PRIVATE_FOLDER, RUN_FOLDER } from './manifests.js';
import { PKI } from './pki-paths.js';
import { MOUNT } from './proxy-manifests.js';
import { FIRST_FILES } from './proxy-secret.js';

export interface NeededFiles {
  /** Paths from the folder, with bridge.yaml first. */
  files: string[];
  /** Folders that hold no such file. The bridge still has to list them. */
  emptyFolders: string[];
  /** Absolute paths that lie outside the folder. */
  outside: string[];
}

export function isWithin(folder: string, path: string): boolean {
  return relative(folder, path).split(sep)[0] !== '..';
}

/** The bridge runs without such a file: it then has no tokens of that kind. */
export function isOptional({ kind }: DeclaredFile): boolean {
  return kind === 'tokens' || kind === 'issued tokens';
}

async function listVisibleFiles(folder: string): Promise<string[]> {
  const entries = await readdir(folder, { withFileTypes: true }).catch((error: unknown) => {
    throw unreadable(error, `${folder}: cannot be listed`, 'create it or correct the path');
  });
  return entries
    .filter((entry) => !entry.isDirectory() && !entry.name.startsWith('.'))
    .map(({ name }) => join(folder, name));
}

/** bridge.yaml may name a file of the folder by the path that it has in the pods. */
function toLocal(dir: string, file: DeclaredFile): DeclaredFile {
  if (isWithin(dir, file.path) || !isWithin(MOUNT, file.path)) return file;
  const path = join(dir, relative(MOUNT, file.path));
  return { path, kind: file.kind, findNamed: file.kind === 'folder' ? () => listVisibleFiles(path) : undefined };
}

async function listNamed(file: DeclaredFile, maxFileBytes: number): Promise<string[]> {
  try {
    const named = (await file.findNamed?.(maxFileBytes)) ?? [];
    return file.kind === 'folder' ? named : named.filter((path) => existsSync(path));
  } catch (error) {
    if (error instanceof MissingFileError) return [error.path];
    throw error;
  }
}

/** `listed` are the paths that the pods get now. An optional one stays, so that a checkout without the tokens does not revoke them all. */
export async function listNeededFiles(dir: string, config: Config, listed: readonly string[]): Promise<NeededFiles> {
  const paths = new Set([join(dir, 'bridge.yaml')]);
  const emptyFolders: string[] = [];
  for (const file of listFiles(config).map((declared) => toLocal(dir, declared))) {
    if (!isWithin(dir, file.path)) {
      paths.add(file.path);
      continue;
    }
    const path = relative(dir, file.path);
    if (isOptional(file) && !existsSync(file.path) && !listed.includes(path)) continue;
    const named = await listNamed(file, config.limits.file);
    if (file.kind !== 'folder') paths.add(file.path);
    else if (named.length === 0 && path !== '') emptyFolders.push(path);
    for (const other of named) paths.add(other);
  }
  const inside = [...paths].filter((path) => isWithin(dir, path)).map((path) => relative(dir, path));
  return {
    // Another order would change the pods' spec, and so restart them.
    files: [
      ...FIRST_FILES.filter((path) => inside.includes(path)),
      ...inside.filter((path) => !FIRST_FILES.includes(path)).sort(),
    ],
    emptyFolders: [...new Set(emptyFolders)],
    outside: [...paths].filter((path) => !isWithin(dir, path)),
  };
}

/** Throws for a file of the folder that cannot reach the pods, or must not. */
export async function assertMountable(dir: string, path: string): Promise<void> {
  const file = join(dir, path);
  const refuse = (problem: string): never => {
    throw new UserError(`${file}: ${problem}`);
  };
  if (isWithin(RUN_FOLDER, path)) refuse(`the pods have an empty ${RUN_FOLDER}/ of their own; move it out of there`);
  if (path.includes('=') || path.startsWith('..'))
    refuse('a Secret cannot carry a path that holds "=" or starts with ".."; rename it');
  if (!existsSync(file)) return;
  const home = await realpath(dir);
  const real = await realpath(file);
  if (!isWithin(home, real)) refuse(`is a link to ${real}, and kustomize reads nothing outside its folder; copy it in`);
  if (isWithin(join(home, PRIVATE_FOLDER), real) || path === PKI.ca.key)
    refuse(`${PRIVATE_FOLDER}/ and the CA's key never go to the pods; use another file`);
}
