import { loadConfig } from '../../config/load.js';
import { UserError } from '../../support/errors.js';
import { formatTable } from '../../support/table.js';
import { cleanText, counted } from '../../support/text.js';
import type { FrontOptions } from '../front-model.js';
import { loadRbac } from '../rbac-file.js';
import { Simulation } from '../simulation.js';
import { readLines } from './log-lines.js';
import { Replay, type Change, type Unjudged } from './replay.js';

const ROWS_PER_GROUP = 50;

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
const GROUPS: { title: string; has(change: Change): boolean }[] = [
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

function groupOf(change: Change): number {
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
  if (loggedResults.size > 0 && front.apiserverFile?.narrowedTo) {
    notes.push('a decision log lacks the requests that --narrow kept from the bridge; an audit log has them');
  }
  if (front.conditions && !front.apiserverFile) {
    notes.push(
      'there is no authorization-config.yaml beside the configuration, so the exemptions are taken to be those that init writes',
    );
  }
  if (front.name === 'proxy' && loggedResults.size === 0)
    notes.push('every request is taken to come through the proxy, though pods and the control plane go round it');
  if ((await loadConfig(options.config)).authorization?.some(({ mode }) => mode === 'shadow')) {
    notes.push(
      'shadow entries change no result, so they were left out; remove "mode: shadow" in a copy to see what they would do',
    );
  }
  if ([...replay.changes.values()].some(({ dependsOnRbac }) => dependsOnRbac)) {
    notes.push('whether a change to or from no_opinion reaches a user depends on RBAC; pass --rbac to find out');
  }
  return [...notes, ...(front.conditions?.unjudged ?? []), ...(rbac?.warnings ?? [])];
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

function toRow({
  count,
  user,
  verb,
  apiGroup,
  resource,
  subresource,
  namespace,
  path,
  before,
  after,
  dependsOnRbac,
  reason,
}: Change): string[] {
  const what = path ?? `${resource}${apiGroup && `.${apiGroup}`}${subresource && `/${subresource}`}`;
  return [
    `${count}`,
    user,
    verb,
    what,
    namespace,
    `${before} -> ${after}${dependsOnRbac ? ' (depends on RBAC)' : ''}`,
    reason,
  ];
}

export function formatDiff({ requests, changed, changes, notes }: DiffReport): string {
  const sections = GROUPS.flatMap(({ title }, index) => {
    const own = changes.filter((change) => groupOf(change) === index);
    if (own.length === 0) return [];
    const table = formatTable([
      ['COUNT', 'USER', 'VERB', 'RESOURCE', 'NAMESPACE', 'CHANGE', 'REASON'],
      ...own.slice(0, ROWS_PER_GROUP).map(toRow),
    ]);
    const more =
      own.length > ROWS_PER_GROUP
        ? `\nand ${counted(own.length - ROWS_PER_GROUP, 'more row')}, which --output json lists`
        : '';
    return [`${title}\n${table}${more}`];
  });
  const summary = `${changed.toLocaleString('en-US')} of ${counted(requests, 'request')} would change.`;
  return [...sections, [...notes.map((note) => `note: ${cleanText(note)}`), summary].join('\n')].join('\n\n');
}
