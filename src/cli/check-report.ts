import type { CheckReport } from '../analysis/lint/check.js';
import { counted } from '../support/text.js';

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
