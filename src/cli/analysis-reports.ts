/** The reports of `check`, `diff` and `who-can`, as text. */
import type { CheckReport } from '../analysis/lint/check.js';
import { groupOf, GROUPS, type DiffReport } from '../analysis/replay/diff.js';
import type { Change } from '../analysis/replay/replay.js';
import type { WhoCanReport } from '../analysis/who-can.js';
import { formatTable } from '../support/table.js';
import { cleanText, counted } from '../support/text.js';

const ROWS_PER_GROUP = 50;

/** The last line gives the cause of a failure, so that passing cases are never taken for it. */
function summary({ ok, errors, warnings, unjudged, cases }: CheckReport): string {
  const run = cases.filter(({ leftOut }) => !leftOut);
  const failed = run.filter((result) => !result.ok).length;
  const skipped = run.length < cases.length ? `; ${counted(cases.length - run.length, 'case')} left out` : '';
  if (ok) {
    const isIncomplete = unjudged.length > 0 || (cases.length > 0 && run.length === 0);
    const outcome = isIncomplete ? 'INCOMPLETE (no error, but not all could be judged)' : 'OK';
    return `${outcome}${run.length > 0 ? `: ${run.length} of ${run.length} cases pass` : ''}${skipped}`;
  }
  const causes = [
    failed > 0 && `${failed} of ${run.length} cases fail`,
    errors.length > 0 && counted(errors.length, 'error'),
  ].filter(Boolean);
  return `FAILED: ${causes.join(', and ') || `${counted(warnings.length, 'warning')}, with --strict`}${skipped}`;
}

export function formatCheckReport(report: CheckReport): string {
  const { errors, warnings, leftOut, cases } = report;
  return [
    ...errors.map((error) => `error: ${error}`),
    ...warnings.map((warning) => `warning: ${warning}`),
    ...leftOut.map((what) => `left out: ${what}`),
    ...cases.map(({ name, place, problem, leftOut: isLeftOut }) =>
      problem ? `${isLeftOut ? 'skip' : 'FAIL'}  ${name} (${place}): ${problem}` : `ok    ${name}`,
    ),
    summary(report),
  ].join('\n');
}

function toRow(change: Change): string[] {
  const { count, user, verb, apiGroup, resource, subresource, namespace, path } = change;
  const { before, after, dependsOnRbac, reason } = change;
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

export function formatWhoCan({ question, subjects, notes }: WhoCanReport): string {
  const rows = subjects.map(({ kind, name, namespace, result, by, reason }) => [
    kind,
    namespace,
    name,
    result,
    by,
    reason,
  ]);
  const table = formatTable([['KIND', 'NAMESPACE', 'NAME', 'RESULT', 'BY', 'REASON'], ...rows]);
  return [`Who can ${question}?`, table, notes.map((note) => `note: ${note}`).join('\n')].join('\n\n');
}
