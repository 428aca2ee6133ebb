import { type Logger, pino } from 'pino';
import { LineSink, standardDescriptor } from './line-sink.js';

export type Log = Logger;
export const LOG_LEVELS = ['debug', 'info', 'warn', 'error', 'silent'] as const;
export type LogLevel = (typeof LOG_LEVELS)[number];

let standardError: LineSink | undefined;

/** JSON lines, on standard error by default. A stalled reader loses lines and blocks nothing. */
export function createLog(
  level: LogLevel = 'info',
  sink: { write(line: string): void } = (standardError ??= new LineSink(standardDescriptor('stderr'))),
): Log {
  return pino(
    { level, base: null, timestamp: pino.stdTimeFunctions.isoTime, formatters: { level: (name) => ({ level: name }) } },
    sink,
  );
}

/** Call it before the process exits. */
export async function closeLog(): Promise<void> {
  await standardError?.close();
}

const LINES_PER_SECOND = 20;

/** Warns about events whose rate outsiders control. The next line that is written counts those left out. */
export function createThrottledWarning(log: Log): (fields: object, message: string) => void {
  let second = 0;
  let written = 0;
  let suppressed = 0;
  return (fields, message) => {
    const now = Math.floor(performance.now() / 1000);
    if (now !== second) {
      second = now;
      written = 0;
    }
    if (written++ >= LINES_PER_SECOND) {
      suppressed++;
      return;
    }
    log.warn(suppressed ? { ...fields, suppressed } : fields, message);
    suppressed = 0;
  };
}
