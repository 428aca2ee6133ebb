import { cleanText, counted } from '../support/text.js';

export interface CaseResult {
  /** Stable, such as `authorize.wildcards`. The author's own are `cases.1` and so on. */
  id: string;
  /** The rule of the contract, or the name of the author's case. */
  rule: string;
  /** `warned` is for what the contract allows, but is dangerous. A strict run makes it `failed`. */
  status: 'passed' | 'warned' | 'failed' | 'skipped';
  /** What was sent, what came back and what to change; or why it was skipped. */
  detail?: string;
  durationMs: number;
}

export interface Latency {
  /** Such as `authorize unary`. */
  call: string;
  p50Ms: number;
  p99Ms: number;
}

export interface ConformanceReport {
  /** True when no case failed. */
  ok: boolean;
  address: string;
  roles: string[];
  cases: CaseResult[];
  /** One call at a time, as the kit saw it. */
  latency: Latency[];
}

function count({ cases }: ConformanceReport, status: CaseResult['status']): number {
  return cases.filter((result) => result.status === status).length;
}

function formatCase({ id, rule, status, detail = '' }: CaseResult): string {
  if (status === 'passed') return `ok    ${id}`;
  // The cases of a role that the plugin lacks fold into one line.
  const [role] = id.split('.');
  if (detail === `the plugin does not ${role}`) return `skip  ${role}.*: ${detail}`;
  return status === 'skipped'
    ? `skip  ${id}: ${detail}`
    : `${status === 'warned' ? 'WARN' : 'FAIL'}  ${id}\n${`rule:     ${rule}\n${detail}`.replace(/^/gm, '        ')}`;
}

/** The report for people. */
export function formatReport(report: ConformanceReport): string {
  const warned = count(report, 'warned');
  return [
    `${report.address} can ${report.roles.join(' and ')}\n`,
    ...new Set(report.cases.map(formatCase)),
    '',
    ...report.latency.map(({ call, p50Ms, p99Ms }) => `${call}: p50 ${p50Ms} ms, p99 ${p99Ms} ms`),
    `${report.ok ? 'OK' : 'FAILED'} (${count(report, 'passed')} passed, ${count(report, 'failed')} failed, ${count(report, 'skipped')} skipped)${warned ? `, with ${counted(warned, 'warning')} that --strict would fail` : ''}`,
  ].join('\n');
}

function xml(text: string): string {
  const lines = text.split('\n').map((line) => cleanText(line, 4096).replace(/[\ufffe\uffff]/g, ''));
  return lines.join('\n').replace(/[<>&"\n]/g, (character) => `&#${character.charCodeAt(0)};`);
}

/** The report as JUnit XML. */
export function formatJunit(report: ConformanceReport): string {
  const cases = report.cases.map(({ id, rule, status, detail = '', durationMs }) => {
    const body = {
      passed: '',
      warned: `<system-out>${xml(`warning: ${rule}\n${detail}`)}</system-out>`,
      skipped: `<skipped message="${xml(detail)}"/>`,
      failed: `<failure message="${xml(rule)}">${xml(detail)}</failure>`,
    }[status];
    return `  <testcase classname="kubeauth.plugin.v1" name="${xml(id)}" time="${durationMs / 1000}">${body}</testcase>\n`;
  });
  const totals = `tests="${cases.length}" failures="${count(report, 'failed')}" skipped="${count(report, 'skipped')}"`;
  return `<?xml version="1.0" encoding="UTF-8"?>\n<testsuite name="${xml(report.address)}" ${totals}>\n${cases.join('')}</testsuite>\n`;
}
