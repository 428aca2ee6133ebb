import { type ChildProcess, fork } from 'node:child_process';
import { TemporaryError, UserError } from '../support/errors.js';
import { packageFile } from '../support/package-files.js';
import type { Job, JobReply, JobRequest } from './job.js';

/** Always the built file, so that it also starts when a test runner has loaded this module from its source. */
const ENTRY_POINT = packageFile('dist/src/runtime/worker-main.js');
const MAX_SILENCE_SECONDS = 300;
export const DEFAULT_HEAP_MIB = 384;

export interface RunOptions<Item> {
  /** What errors call the input, such as its path. */
  subject: string;
  /** Of the jobs that wait, the cheapest goes first. */
  cost: number;
  heapMib?: number;
  /** Takes the job out of the queue, or ends its process. */
  signal?: AbortSignal | undefined;
  take(items: Item[]): void | Promise<void>;
}

/**
 * Runs jobs one at a time in a child process, which exists only while there is work. It is no thread, because V8 aborts
 * the whole process when one large allocation passes a thread's heap limit.
 */
export class WorkerProcess {
  private running: { child: ChildProcess; heapMib: number } | undefined;
  private readonly waiting = new Set<{ cost: number; start: () => void }>();
  private isBusy = false;
  private idleTimer: NodeJS.Timeout | undefined;

  constructor(private readonly idleMs: number) {}

  async run<Input, Item>(job: Job<Input, Item>, input: Input, options: RunOptions<Item>): Promise<void> {
    const { subject, signal, heapMib = DEFAULT_HEAP_MIB } = options;
    await this.waitForTurn(options);
    const stop = (): void => this.stop();
    signal?.addEventListener('abort', stop);
    let isMidJob = true;
    try {
      signal?.throwIfAborted();
      let next = this.ask<Item>({ job: job.name, input }, heapMib);
      while (isMidJob) {
        const reply = await next;
        signal?.throwIfAborted();
        isMidJob = reply.kind !== 'refused' && !(reply.kind === 'items' && reply.isLast);
        if (reply.kind === 'refused') throw new UserError(reply.message);
        if (reply.kind === 'too costly') throw new UserError(`${subject}: ${reply.message}; make it smaller`);
        if (reply.kind === 'failed') throw new TemporaryError(`${subject}: its worker failed (${reply.message})`);
        // The worker makes the next batch while this one is taken in.
        if (isMidJob) next = this.ask('next', heapMib);
        await options.take(reply.items);
      }
    } finally {
      signal?.removeEventListener('abort', stop);
      if (isMidJob) this.stop();
      this.startNext();
    }
  }

  private async waitForTurn({ cost, signal }: Pick<RunOptions<never>, 'cost' | 'signal'>): Promise<void> {
    signal?.throwIfAborted();
    clearTimeout(this.idleTimer);
    if (!this.isBusy) {
      this.isBusy = true;
      return;
    }
    await new Promise<void>((resolve, reject) => {
      const leave = (): void => {
        this.waiting.delete(waiter);
        reject(new Error('the job was cancelled'));
      };
      const start = (): void => {
        this.waiting.delete(waiter);
        signal?.removeEventListener('abort', leave);
        resolve();
      };
      const waiter = { cost, start };
      this.waiting.add(waiter);
      signal?.addEventListener('abort', leave);
    });
  }

  private startNext(): void {
    if (this.waiting.size > 0) return [...this.waiting].reduce((a, b) => (b.cost < a.cost ? b : a)).start();
    this.isBusy = false;
    this.idleTimer = setTimeout(() => this.stop(), this.idleMs).unref();
  }

  /** Never rejects. Its timer is what keeps the bridge's process alive during a job. */
  private ask<Item>(request: JobRequest, heapMib: number): Promise<JobReply<Item>> {
    return new Promise((resolve) => {
      const child = this.obtainChild(heapMib);
      const end = (reply: JobReply<Item>): void => {
        clearTimeout(timer);
        child.off('message', end).off('exit', onExit).off('error', onError);
        resolve(reply);
      };
      const onError = ({ message }: Error): void => end({ kind: 'failed', message });
      const onExit = (code: number | null, signal: string | null): void =>
        end(
          // V8 ends a process with one of these when its heap is full.
          signal === 'SIGABRT' || signal === 'SIGTRAP'
            ? { kind: 'too costly', message: `it needs over ${heapMib} MiB of memory to process` }
            : { kind: 'failed', message: `it ended with ${signal ?? `status ${code}`}` },
        );
      const overdue = { kind: 'too costly', message: `it made no progress for ${MAX_SILENCE_SECONDS} s` } as const;
      const timer = setTimeout(end, MAX_SILENCE_SECONDS * 1000, overdue);
      child.on('message', end).on('exit', onExit).on('error', onError);
      // If sending fails, "exit" or "error" follows with the real cause.
      if (child.connected) child.send(request, () => undefined);
    });
  }

  private obtainChild(heapMib: number): ChildProcess {
    if (this.running?.heapMib === heapMib) return this.running.child;
    this.stop();
    const child = fork(ENTRY_POINT, {
      // A young generation that starts at full size needs far fewer collections.
      execArgv: [`--max-old-space-size=${heapMib}`, '--min-semi-space-size=16'],
      // Options such as --inspect and preloaded agents are meant for the bridge.
      env: { ...process.env, NODE_OPTIONS: undefined, NODE_EXTRA_CA_CERTS: undefined },
      serialization: 'advanced',
      stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
    });
    const forget = (): void => {
      if (this.running?.child === child) this.running = undefined;
    };
    child.on('exit', forget).on('error', forget).unref();
    child.channel?.unref();
    this.running = { child, heapMib };
    return child;
  }

  private stop(): void {
    this.running?.child.kill('SIGKILL');
    this.running = undefined;
  }
}
