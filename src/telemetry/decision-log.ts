import { constants, open } from 'node:fs';
import { promisify } from 'node:util';
import type { ConfigFile } from '../config/schema.js';
import { messageOf, UserError } from '../support/errors.js';
import { LineSink } from '../support/line-sink.js';
import { createThrottledWarning, type Log } from '../support/log.js';
import { defineCounter } from '../support/metrics.js';
import { type Decision } from '../engine/decision.js';
import { isNotable, toLine } from './decision-line.js';

type Settings = NonNullable<ConfigFile['decisionLog']>;

const dropped = defineCounter(
  'decision_log_dropped_total',
  'Decision log lines dropped because the file was slow or full.',
).with({});

const BATCH_LENGTH = 32 * 1024;
const STANDARD_OUTPUT = 1;

/** One JSON line for each review. Writing never waits: past the buffer, lines are dropped and counted. */
export class DecisionLog {
  private readonly sink: LineSink;
  private stamp = { at: 0, prefix: '' };

  private constructor(
    fd: number,
    readonly include: Settings['include'],
    log: Log,
  ) {
    const warn = createThrottledWarning(log);
    this.sink = new LineSink(fd, {
      batchLength: BATCH_LENGTH,
      onDrop: (lines) => (dropped.value += lines),
      onError: (error) => warn({ problem: messageOf(error) }, 'cannot write the decision log'),
    });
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

  record(decision: Decision, durationMs: number): void {
    if (this.include === 'refusals' && !isNotable(decision)) return;
    const fields = toLine(decision, durationMs);
    const now = Date.now();
    if (now !== this.stamp.at) this.stamp = { at: now, prefix: `{"time":"${new Date(now).toISOString()}",` };
    this.sink.write(`${this.stamp.prefix}${JSON.stringify(fields).slice(1)}\n`);
  }

  close(): Promise<void> {
    return this.sink.close();
  }
}
