import { fork, spawn, type ChildProcess } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { freePort } from '../../src/net/listen.js';
import { init } from '../../src/setup/init.js';
import { writeFiles } from '../../src/setup/write-files.js';
import { packageFile } from '../../src/support/package-files.js';

const SAMPLE_MS = 20;

function readProc(path: string): string {
  try {
    return readFileSync(`/proc/${path}`, 'utf8');
  } catch {
    // A worker can end between two reads.
    return '';
  }
}

function megabytes(pid: number | string, field: string): number {
  return (Number(new RegExp(`${field}:\\s*(\\d+)`).exec(readProc(`${pid}/status`))?.[1] ?? 0) * 1024) / 1e6;
}

/** A running bridge under measurement, with a bystander that keeps asking it. */
export class Subject {
  /** With its workers, less the program's own pages, which they share. */
  peakMb = 0;
  private readonly lines = new EventEmitter();
  private readonly sampler = setInterval(() => this.sample(), SAMPLE_MS);
  private bystander: ChildProcess | undefined;

  private constructor(
    readonly dir: string,
    readonly port: number,
    readonly bridge: ChildProcess,
  ) {
    process.on('exit', this.stop);
    for (const input of [bridge.stdout, bridge.stderr])
      if (input) createInterface({ input }).on('line', (line) => this.lines.emit('line', line));
  }

  static async start(main: string, config: object, files: Record<string, string>): Promise<Subject> {
    const [dir, port] = [mkdtempSync(join(tmpdir(), 'kab-stalls-')), await freePort()];
    const exempt = { namespaces: [], users: [] };
    const hosts = ['127.0.0.1'] as const;
    await init({ dir, port, probePort: port + 1, hosts, cacheTtlMs: 0, kubernetesMinor: 34, exempt, force: false });
    const tls = { cert: 'pki/server.crt', key: 'pki/server.key', clientCA: 'pki/ca.crt' };
    const server = { listen: `127.0.0.1:${port}`, tls };
    await writeFiles(dir, { ...files, 'bridge.yaml': JSON.stringify({ version: 1, server, ...config }) });
    // The heap that Node chooses in a pod limited to 1Gi.
    const args = ['--max-old-space-size=512', main, 'serve', '--config', join(dir, 'bridge.yaml')];
    const env = { ...process.env, AWS_EC2_METADATA_DISABLED: 'true' };
    const subject = new Subject(dir, port, spawn(process.execPath, args, { env }));
    await subject.logged(/"listening"/);
    subject.bystander = fork(packageFile('bench/stalls/bystander.ts'), [dir, String(port)]);
    await subject.heardFromBystander();
    return subject;
  }

  /** The next log line that matches. */
  logged(pattern: RegExp): Promise<string> {
    return new Promise((resolve, reject) => {
      const onExit = (): void => reject(new Error('the bridge ended'));
      const onLine = (line: string): void => {
        if (!pattern.test(line)) return;
        this.lines.off('line', onLine);
        this.bridge.off('exit', onExit);
        resolve(line);
      };
      this.lines.on('line', onLine);
      this.bridge.on('exit', onExit);
    });
  }

  /** Since the last call. */
  longestWaitMs(): Promise<number> {
    this.bystander?.send('report', () => undefined);
    return this.heardFromBystander();
  }

  stopBystander(): void {
    this.bystander?.kill();
    this.bystander = undefined;
  }

  readonly stop = (): void => {
    process.off('exit', this.stop);
    clearInterval(this.sampler);
    this.stopBystander();
    this.bridge.kill('SIGKILL');
    rmSync(this.dir, { recursive: true, force: true, maxRetries: 5 });
  };

  /** Infinite if a review of the bystander's failed. */
  private async heardFromBystander(): Promise<number> {
    const { bystander } = this;
    if (!bystander) return 0;
    if (bystander.exitCode !== null) return Infinity;
    const [waitMs] = await Promise.race([once(bystander, 'message'), once(bystander, 'exit').then(() => [Infinity])]);
    return Number(waitMs);
  }

  private sample(): void {
    const { pid = 0 } = this.bridge;
    const workers = readProc(`${pid}/task/${pid}/children`).match(/\d+/g) ?? [];
    // Until it has started Node, a new child still shows its parent's pages.
    const started = workers.filter((worker) => readProc(`${worker}/cmdline`).includes('worker-main'));
    const total = started.reduce((sum, worker) => sum + megabytes(worker, 'RssAnon'), megabytes(pid, 'VmRSS'));
    this.peakMb = Math.max(this.peakMb, total);
  }
}
