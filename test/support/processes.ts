import { execFile } from 'node:child_process';
import { Child } from '../../src/dev/child.js';
import { packageFile } from '../../src/support/package-files.js';
import './allow-processes.js';
import { onCleanup } from './cleanup.js';

export const CLI = packageFile('dist/src/cli/main.js');

/** Runs a program to its end. It never throws for an exit status. */
export function run(program, args, { input = '', env = {}, cwd = undefined } = {}) {
  return new Promise((resolve) => {
    const child = execFile(
      program,
      args,
      { cwd, env: { ...process.env, ...env }, maxBuffer: 1 << 28 },
      (error, stdout, stderr) => resolve({ status: error ? error.code : 0, stdout, stderr }),
    );
    child.stdin.on('error', () => undefined).end(input);
    onCleanup(() => child.kill('SIGKILL'));
  });
}

export const runCli = (args, options) => run(process.execPath, [CLI, ...args], options);

/** Starts a program that is killed at clean-up. */
export function start(program, args, { env = {}, cwd = undefined } = {}) {
  const child = new Child(program, args, { cwd, env: { ...process.env, ...env } });
  onCleanup(() => child.stop());
  return child;
}

/** Starts a Node program and waits for it to say "listening". */
export async function startNode(args, options) {
  const child = start(process.execPath, args, options);
  await child.waitUntil(() => /listening/i.test(child.output));
  return child;
}
