import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { rm, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import { promisify } from 'node:util';
import { messageOf, UserError } from '../support/errors.js';

/** Programs that are used together, and the conda-forge packages that hold them. */
export interface Toolset {
  programs: readonly string[];
  packages: readonly string[];
}

export const KUBERNETES: Toolset = {
  programs: ['etcd', 'kube-apiserver', 'kubectl'],
  packages: ['kubernetes-server=1.34.3', 'kubernetes-client=1.34.3', 'etcd=3.4.16'],
};

/** The folder that holds the programs which were downloaded. */
export function programCache(): string {
  return join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'kube-auth-bridge');
}

function findIn(folders: readonly string[], program: string): string | undefined {
  return folders.map((folder) => join(folder, program)).find((path) => existsSync(path));
}

async function install(
  { programs, packages }: Toolset,
  micromamba: string | undefined,
  announce: (message: string) => void,
): Promise<string> {
  const prefix = join(programCache(), packages.join('_').replaceAll('=', '-'));
  const marker = join(prefix, '.complete');
  if (!existsSync(marker)) {
    const advice = `put ${programs.join(', ')} on PATH or in the folder that KUBEBUILDER_ASSETS names`;
    if (!micromamba)
      throw new UserError(`a program is missing; ${advice}, or install micromamba, which then fetches them`);
    announce(`Installing ${packages.join(', ')} from conda-forge into ${prefix}`);
    await rm(prefix, { recursive: true, force: true });
    const args = [
      'create',
      '--yes',
      '--quiet',
      '--prefix',
      prefix,
      '--override-channels',
      '--channel',
      'conda-forge',
      ...packages,
    ];
    await promisify(execFile)(micromamba, args).catch((error: unknown) => {
      throw new UserError(`${messageOf(error)}\nInstead, ${advice}`);
    });
    await writeFile(marker, '');
  }
  return join(prefix, 'bin');
}

/** Finds a whole toolset in KUBEBUILDER_ASSETS or on PATH, or else installs it in a cache. Returns each program's path. */
export async function findPrograms(
  toolset: Toolset,
  announce: (message: string) => void = () => undefined,
): Promise<(program: string) => string> {
  const searched = [process.env.KUBEBUILDER_ASSETS ?? '', ...(process.env.PATH ?? '').split(delimiter)].filter(Boolean);
  const folders = toolset.programs.every((program) => findIn(searched, program))
    ? searched
    : [await install(toolset, findIn(searched, 'micromamba'), announce)];
  return (program) => findIn(folders, program) ?? program;
}
