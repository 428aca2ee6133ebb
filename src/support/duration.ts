import type { Duration } from '../../gen/google/protobuf/duration.js';

const UNIT_MS = new Map<string, number>([
  ['ns', 1e-6],
  ['us', 1e-3],
  ['µs', 1e-3],
  ['ms', 1],
  ['s', 1000],
  ['m', 60_000],
  ['h', 3_600_000],
]);
export const DAY_MS = 86_400_000;
const MAX_DURATION_LENGTH = 64;

/** Reads a Go duration such as `1.5s` or `1h30m`. Undefined if the text is none. */
export function parseDurationMs(text: string): number | undefined {
  if (text === '0') return 0;
  if (text === '' || text.length > MAX_DURATION_LENGTH) return undefined;
  const term = /(\d+(?:\.\d*)?|\.\d+)([a-zµ]+)/y;
  let total = 0;
  while (term.lastIndex < text.length) {
    const match = term.exec(text);
    const unitMs = UNIT_MS.get(match?.[2] ?? '');
    if (!match || unitMs === undefined) return undefined;
    total += Number(match[1]) * unitMs;
  }
  return total;
}

export function formatDuration(ms: number): string {
  return ms % 1000 === 0 ? `${ms / 1000}s` : `${ms}ms`;
}

/** For people: in the largest unit that fits it exactly. */
export function describeDuration(ms: number): string {
  const [unit = 'ms', unitMs = 1] = [...UNIT_MS].findLast(([, each]) => ms % each === 0) ?? [];
  return `${ms / unitMs}${unit}`;
}

export function toDuration(ms: number): Duration {
  return { seconds: Math.floor(ms / 1000), nanos: Math.floor((ms % 1000) * 1e6) };
}

export function durationToMs(duration: Duration | undefined): number {
  return duration ? duration.seconds * 1000 + duration.nanos / 1e6 : 0;
}
