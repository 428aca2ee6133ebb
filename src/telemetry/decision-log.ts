import { constants, open } from 'node:fs';
import { promisify } from 'node:util';
import sonicBoom, { type SonicBoom } from 'sonic-boom';
import type { ConfigFile } from '../config/schema.js';
import { messageOf, UserError } from '../support/errors.js';
import { createThrottledWarning, type Log } from '../support/log.js';
import { defineCounter } from '../support/metrics.js';

type Settings = NonNullable<ConfigFile['decisionLog']>;

const dropped = defineCounter(
  'decision_log_dropped_total',
  'Decision log lines dropped because the file was slow or full.',
).with({});

const MAX_BUFFERED_BYTES = 8 * 1024 * 1024;
const WRITE_BYTES = 8 * 1024;
const FLUSH_MS = 100;
const CLOSE_GRACE_MS = 1000;
const STANDARD_OUTPUT = 1;

/** One JSON line for each review. Writing never waits: past the buffer, lines are dropped and counted. */
export class DecisionLog {
  private readonly sink: SonicBoom;
  private stamp = { at: 0, prefix: '' };

  private constructor(
    fd: number,
    readonly include: Settings['include'],
    log: Log,
  ) {
    const warn = createThrottledWarning(log);
    this.sink = new sonicBoom.SonicBoom({
      fd,
      minLength: WRITE_BYTES,
      maxWrite: 8 * WRITE_BYTES,
      maxLength: MAX_BUFFERED_BYTES,
      periodicFlush: FLUSH_MS,
    });
    this.sink.on('drop', () => dropped.value++);
    this.sink.on('error', (error: unknown) => warn({ problem: messageOf(error) }, 'cannot write the decision log'));
  }

  static async open({ file, include }: Settings, log: Log): Promise<DecisionLog> {
    const flags = constants.O_WRONLY | constants.O_CREAT | constants.O_APPEND | constants.O_NONBLOCK;
    try {
      return new DecisionLog(file === '-' ? STANDARD_OUTPUT : await promisify(open)(file, flags, 0o600), include, log);
    } catch (error) {
      throw new UserError(
        `decisionLog.file: cannot open ${file} (${messageOf(error)}); create its folder or correct the path`,
      );
    }
  }

  write(fields: object): void {
    const now = Date.now();
    if (now !== this.stamp.at) this.stamp = { at: now, prefix: `{"time":"${new Date(now).toISOString()}",` };
    this.sink.write(`${this.stamp.prefix}${JSON.stringify(fields).slice(1)}\n`);
  }

  /** Writes what is left, unless the file stalls. */
  async close(): Promise<void> {
    await new Promise<void>((resolve) => {
      const timer = setTimeout(resolve, CLOSE_GRACE_MS);
      this.sink.on('close', () => resolve(clearTimeout(timer)));
      this.sink.end();
    });
    this.sink.destroy();
  }
}
