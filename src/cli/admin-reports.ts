import { X509Certificate } from 'node:crypto';
import { toJson, toJsonString } from '@bufbuild/protobuf';
import {
  ExplainResponseSchema,
  StatusResponseSchema,
  type ExplainResponse,
  type PluginStatus,
  type StatusResponse,
  type Verdict,
} from '../../gen/es/kubeauth/admin/v1/admin_pb.js';
import { formatTable } from '../support/table.js';
import type { Block } from './document.js';

const MAX_WARNINGS_SHOWN = 20;
const JSON_OPTIONS = { prettySpaces: 2, alwaysEmitImplicit: true };

function pluginRows(plugin: PluginStatus): string[][] {
  const { name, ready, reason, transport, revision, calls, addresses } = plugin;
  const latency = [plugin.latencyP50Ms, plugin.latencyP99Ms].map((ms) => (calls > 0 ? `<${ms}ms` : ''));
  const state = (isReady: boolean): string => (isReady ? 'ready' : 'NOT READY');
  const replicas = addresses.length > 1 ? addresses : [];
  return [
    [name, state(ready), transport, revision, `${calls}`, ...latency, `${plugin.shadowDisagreements}`, reason],
    ...replicas.map((replica) => [
      `  ${replica.address}`,
      state(replica.ready),
      '',
      '',
      '',
      '',
      '',
      '',
      replica.reason,
    ]),
  ];
}

function describeProxy({ sections, replica, ready, serving }: StatusResponse): string {
  if (!sections.includes('proxy')) return '';
  const state = ready
    ? 'the apiserver takes its credential'
    : serving
      ? 'it serves only some users'
      : 'it is NOT SERVING';
  return `\nThis is the proxy's replica ${replica}, and ${state}`;
}

function describeCaller({ sections, lastReviewTime, clientCertificate }: StatusResponse): string {
  if (sections.includes('proxy') && !sections.includes('server')) return '';
  if (!lastReviewTime) return '\nNo review has come to its webhooks yet';
  const { validTo } = new X509Certificate(clientCertificate);
  return `\nThe last review came at ${lastReviewTime}, with a client certificate that is valid until ${new Date(validTo).toISOString()}`;
}

export function formatStatus(status: StatusResponse, json: boolean): string {
  if (json) return toJsonString(StatusResponseSchema, status, JSON_OPTIONS);
  const { ready, version, plugins, problems, warnings, faults, policyHash } = status;
  const head = ['PLUGIN', 'STATE', 'TRANSPORT', 'REVISION', 'CALLS', 'P50', 'P99', 'DISAGREED', 'MESSAGE'];
  return [
    `kube-auth-bridge ${version} is ${ready ? 'ready' : 'NOT READY'}, with policy ${policyHash}${describeProxy(status)}${describeCaller(status)}`,
    formatTable([head, ...plugins.flatMap(pluginRows)]),
    ...problems.map((problem) => `NOT IN FORCE: ${problem}`),
    ...faults.map((fault) => `FAULT: ${fault}`),
    ...warnings.slice(0, MAX_WARNINGS_SHOWN).map((warning) => `warning: ${warning}`),
    ...(warnings.length > MAX_WARNINGS_SHOWN ? [`--output json lists all ${warnings.length} warnings`] : []),
  ].join('\n\n');
}

function reasonOf({ cause, reason }: Verdict): string {
  return cause ? `${cause}: ${reason}` : reason;
}

function conclusion(verdict: Verdict): string {
  const { result, plugin, user } = verdict;
  if (result === 'no_opinion') return "NO OPINION: the apiserver's next authorizer, usually RBAC, decides";
  if (result === 'abstain') return 'NOT AUTHENTICATED: no plugin knows this token';
  const who = user ? `as ${JSON.stringify(user.username)} in groups ${JSON.stringify(user.groups)}` : '';
  const reason = reasonOf(verdict);
  return [result.toUpperCase(), who, plugin && `by ${plugin}`].filter(Boolean).join(' ') + (reason && `: ${reason}`);
}

export function explanationToJson(answer: ExplainResponse): object {
  const json = toJson(ExplainResponseSchema, answer, JSON_OPTIONS);
  return json instanceof Object ? json : {};
}

export function describeExplanation(question: readonly string[], answer: ExplainResponse): Block[] {
  const { verdict, steps } = answer;
  const rows = steps.map(({ plugin, effect, verdict: said }) => [
    plugin,
    said?.result ?? '',
    effect,
    said ? `${said.durationMs.toFixed(1)}ms` : '',
    said?.revision ?? '',
    said ? reasonOf(said) : '',
  ]);
  const head = ['PLUGIN', 'SAID', 'EFFECT', 'TIME', 'REVISION', 'REASON'];
  return [{ lines: question }, { head, rows }, { lines: verdict ? [conclusion(verdict)] : [] }];
}
