import { spawn, type ChildProcess, type SpawnOptions } from 'node:child_process';
import { basename } from 'node:path';
import { UserError } from '../support/errors.js';
import { waitUntil } from '../support/retry.js';

const KEPT_OUTPUT_CHARACTERS = 1024 * 1024;

const running = new Set<ChildProcess>();
process.on('exit', () => running.forEach((child) => child.kill('SIGKILL')));

/** A program that ends when this process does, with the last of its output kept. */
export class Child {
  output = '';
  readonly process: ChildProcess;
  /** The exit status, or null after a signal. */
  readonly exited: Promise<number | null>;
  private readonly name: string;

  constructor(program: string, args: readonly string[], options: Pick<SpawnOptions, 'env' | 'cwd'> = {}) {
    this.name = basename(program);
    const child = (this.process = spawn(program, args, { ...options, stdio: ['ignore', 'pipe', 'pipe'] }));
    running.add(child);
    const keep = (text: string): void => {
      this.output += text;
      if (this.output.length > 2 * KEPT_OUTPUT_CHARACTERS) this.output = this.output.slice(-KEPT_OUTPUT_CHARACTERS);
    };
    for (const stream of [child.stdout, child.stderr]) stream.setEncoding('utf8').on('data', keep);
    child.on('error', (error) => keep(error.message));
    this.exited = new Promise((resolve) => {
      child.on('close', (status) => {
        running.delete(child);
        resolve(status);
      });
    });
  }

  /** Waits until `isReady` says so without throwing. Fails, with the program's last words, if it ends first. */
  async waitUntil(isReady: () => boolean | Promise<boolean>, timeoutMs: number = 120_000): Promise<void> {
    let ready = false;
    await waitUntil(async () => {
      ready = await Promise.resolve()
        .then(isReady)
        .catch(() => false);
      return ready || !running.has(this.process);
    }, timeoutMs);
    if (!ready) throw new UserError(`${this.name} did not become ready. It last said:\n${this.output.slice(-2000)}`);
  }

  stop(signal: NodeJS.Signals = 'SIGKILL'): Promise<number | null> {
    this.process.kill(signal);
    return this.exited;
  }
}
