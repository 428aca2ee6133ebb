import { loadConfig } from '../../config/load.js';
import type { FrontOptions } from '../../fronts/front.js';
import { UserError } from '../../support/errors.js';
import { counted } from '../../support/text.js';
import { loadRbac } from '../rbac-file.js';
import { Simulation } from '../simulation.js';
import { readLines } from './log-lines.js';
import { type Change, Replay, type Unjudged } from './replay.js';

export interface DiffOptions extends FrontOptions {
  log: readonly string[];
  against?: string | undefined;
  rbac?: string | undefined;
  onProgress?: ((lines: number) => void) | undefined;
}

export interface DiffReport {
  requests: number;
  /** Requests, where `changes` groups them. */
  changed: number;
  changes: Change[];
  /** How many lines were not judged, or not wholly, by cause. */
  unjudged: Partial<Record<Unjudged, number>>;
  /** All that limits the report, in words. */
  notes: string[];
}

const UNJUDGED: Record<Unjudged, string> = {
  unreadable: 'could not be read',
  noDecision: 'had no authorization decision, as for a failed login or a refused --as',
  oddUrl: 'had a URL that could be read in two ways',
  inside: 'led to checks inside the request (bind, escalate, approve, admission), which no log line shows',
  login: 'recorded a login, which cannot be replayed without its token',
  recordedFailure: 'recorded a failure, so there is no result to compare with',
  oldLine:
    'had no uid, extra or API version, as in logs of release 0.1.0; a policy that reads those may decide otherwise',
  omittedExtras: 'lacked extras that decisionLog.omitExtras left out',
};

/** Those that let more through come first. */
export const GROUPS: { title: string; has(change: Change): boolean }[] = [
  { title: 'NEWLY ALLOWED', has: ({ after }) => after === 'allow' },
  {
    title: 'NO LONGER DENIED, so RBAC decides',
    has: ({ before, after, dependsOnRbac }) => dependsOnRbac && before === 'deny' && after === 'no_opinion',
  },
  { title: 'FAILING', has: ({ after }) => after === 'failure' },
  {
    title: 'NEWLY DENIED',
    has: ({ before, after, dependsOnRbac }) => after === 'deny' && (before === 'allow' || dependsOnRbac),
  },
  { title: 'NO LONGER ALLOWED', has: ({ before }) => before === 'allow' },
  { title: 'REFUSED AS BEFORE, on other grounds', has: () => true },
];

export function groupOf(change: Change): number {
  return GROUPS.findIndex((group) => group.has(change));
}

async function notesOn(replay: Replay, { front, engine, rbac }: Simulation, options: DiffOptions): Promise<string[]> {
  const notes = [...replay.unjudged].map(
    ([why, count]) =>
      `${counted(count, 'line')} ${UNJUDGED[why]}${why === 'unreadable' ? `, first at ${replay.unreadableAt.join(', ')}` : ''}`,
  );
  const { loggedResults } = replay;
  const hasOnlyRefusals = !loggedResults.has('allow') && !loggedResults.has('no_opinion');
  if (loggedResults.size > 0 && (hasOnlyRefusals || engine.config.decisionLog?.include === 'refusals')) {
    notes.push(
      'a decision log with "include: refusals" lacks the requests that were let through, so new denies of those do not show',
    );
  }
  notes.push(...front.describeGaps(loggedResults.size > 0 ? 'decision' : 'audit'));
  if ((await loadConfig(options.config)).authorization?.some(({ mode }) => mode === 'shadow')) {
    notes.push(
      'shadow entries change no result, so they were left out; remove "mode: shadow" in a copy to see what they would do',
    );
  }
  if ([...replay.changes.values()].some(({ dependsOnRbac }) => dependsOnRbac)) {
    notes.push('whether a change to or from no_opinion reaches a user depends on RBAC; pass --rbac to find out');
  }
  return [...notes, ...front.unjudged, ...(rbac?.warnings ?? [])];
}

async function replayLogs(replay: Replay, { log, onProgress }: DiffOptions): Promise<void> {
  let total = 0;
  for (const file of log) {
    let number = 0;
    const place = (): string => `${file}:${number}`;
    for await (const lines of readLines(file)) {
      for (const line of lines) {
        number++;
        const judging = replay.take(line, place);
        if (judging) await judging;
      }
      onProgress?.((total += lines.length));
    }
  }
  if (replay.readable > 0) return;
  throw new UserError(
    `${log.join(', ')}: no line is an audit event or a decision; the log must be JSON, one object to a line`,
  );
}

/** Replays recorded requests, and reports those whose result changes. */
export async function diff(options: DiffOptions): Promise<DiffReport> {
  const rbac = options.rbac === undefined ? undefined : await loadRbac(options.rbac);
  const simulation = await Simulation.start(options, rbac);
  const against =
    options.against === undefined
      ? undefined
      : await Simulation.start({ ...options, config: options.against }, rbac, simulation.clock);
  const replay = new Replay(simulation, against);
  try {
    await replayLogs(replay, options);
  } finally {
    for (const used of [simulation, against]) used?.engine.close();
  }
  const notes = await notesOn(replay, simulation, options);
  if (replay.requests === 0) throw new UserError(['no request could be replayed', ...notes].join('; '));
  const changes = [...replay.changes.values()].sort((a, b) => groupOf(a) - groupOf(b) || b.count - a.count);
  const changed = changes.reduce((sum, { count }) => sum + count, 0);
  return { requests: replay.requests, changed, changes, unjudged: Object.fromEntries(replay.unjudged), notes };
}
