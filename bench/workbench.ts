import { execFile } from 'node:child_process';
import { readFileSync, rmSync } from 'node:fs';
import { mkdtemp } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import ts from 'typescript';
import { findPrograms } from '../src/dev/programs.js';
import { init } from '../src/setup/init.js';
import { writeFiles } from '../src/setup/write-files.js';
import { freePort } from '../src/net/listen.js';
import { packageFile } from '../src/support/package-files.js';

export const run = promisify(execFile);
export const RULES = `rules:
  - { effect: allow, groups: [developers], verbs: [get, list], apiGroups: [""], resources: [pods], reason: developers read pods }
  - { effect: deny, groups: [developers], verbs: ["*"], apiGroups: [""], resources: [secrets], reason: no secrets }
`;
export const PROGRAMS = packageFile('build/bench/programs.js');

export function tokenOf(user: number): string {
  return `token-${String(user).padStart(32, '0')}`;
}

export function tokenFile(users: number): string {
  return Array.from({ length: users }, (_, user) => `${tokenOf(user)},user-${user},${user},"developers,oncall"\n`).join(
    '',
  );
}

export interface Load {
  count: number;
  perSecond: number;
  p50Ms: number;
  p99Ms: number;
}

/** A scratch folder with certificates, data and the compiled programs. */
export interface Workbench {
  dir: string;
  /** The port that `apiserverFlags` point at. */
  webhookPort: number;
  apiserverFlags: string[];
  rounds: number;
  /** Runs the load generator, which exits on the first wrong answer. */
  load(url: string, flags: Record<string, string | number | boolean>): Promise<Load>;
}

export async function createWorkbench(rounds: number): Promise<Workbench> {
  const dir = await mkdtemp(join(tmpdir(), 'kab-bench-'));
  process.on('exit', () => rmSync(dir, { recursive: true, force: true, maxRetries: 5 }));
  const port = await freePort();
  const exempt = { namespaces: [], users: [] };
  const apiserverFlags = await init({
    dir,
    port,
    probePort: port + 1,
    hosts: ['127.0.0.1'],
    cacheTtlMs: 0,
    kubernetesMinor: 34,
    exempt,
    force: false,
  });
  await writeFiles(dir, { 'tokens.csv': tokenFile(1000), 'rules.yaml': RULES });

  const compilerOptions = { module: ts.ModuleKind.ESNext, target: ts.ScriptTarget.ES2023 };
  await writeFiles('/', {
    [PROGRAMS]: ts.transpile(readFileSync(packageFile('bench/programs.ts'), 'utf8'), compilerOptions),
  });
  const go = (await findPrograms({ programs: ['go'], packages: ['go-nocgo=1.26.3'] }, console.error))('go');
  for (const name of ['baseline', 'load', 'proxy'])
    await run(go, ['build', '-o', join(dir, name), packageFile('bench', name, 'main.go')]);

  const load: Workbench['load'] = async (url, flags) => {
    const args = Object.entries({ url, ...flags }).map(([name, value]) => `-${name}=${value}`);
    return JSON.parse((await run(join(dir, 'load'), args, { cwd: dir })).stdout);
  };
  return { dir, webhookPort: port, apiserverFlags, rounds, load };
}
