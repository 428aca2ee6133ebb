/** Decisions per second and memory of the cedar built-in, with half of the policies per user and half per group. */
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { Decision } from '../gen/kubeauth/plugin/v1/authorizer.js';
import { compile } from '../src/plugins/cedar/compile.js';
import { decide } from '../src/plugins/cedar/decide.js';
import { Queues } from '../src/plugins/cedar/evaluation.js';
import { Tier } from '../src/plugins/cedar/tier.js';
import { toUserInfo } from '../src/sdk/answers.js';
import type { AuthorizeRequest } from '../src/sdk/plugin.js';
import { median } from './figures.js';

const SIZES = [10, 1000, 10_000];
const DECISIONS = 1000;
const ROUNDS = 5;
const MAX_RATIO = 3;
/** A prime, so that requests reach policies far from the order of loading. */
const STRIDE = 7919;

type Kind = 'user' | 'group';

function policyOf(kind: Kind, number: number): string {
  const [scope, condition] =
    kind === 'user'
      ? ['principal is k8s::User', `principal.name == "user-${number}" && `]
      : [`principal in k8s::Group::"group-${number}"`, ''];
  return `permit (${scope}, action in [k8s::Action::"get", k8s::Action::"list"], resource is k8s::Resource)
    when { ${condition}resource.resource == "pods" && resource has namespace && resource.namespace == "team-${number}" }
    unless { resource has subresource || resource has name && resource.name like "*-admin" };\n`;
}

let requestCount = 0;

function requestOf(kind: Kind, number: number): AuthorizeRequest {
  const username = kind === 'user' ? `user-${number}` : 'member';
  const user = toUserInfo({
    username,
    groups: ['system:authenticated', kind === 'group' ? `group-${number}` : 'staff'],
  });
  const name = `web-${requestCount++}`;
  const what = { verb: 'get', apiGroup: '', apiVersion: 'v1', resource: 'pods', subresource: '', name };
  return {
    requestId: '',
    user,
    resource: { ...what, namespace: `team-${number}`, fieldSelector: [], labelSelector: [] },
  };
}

interface Loaded {
  size: number;
  tier: Tier;
  seconds: number;
  longestPauseMs: number;
  megabytes: number;
}

/** Smaller sets stay loaded, so the memory is that of all sets so far. */
async function load(size: number): Promise<Loaded> {
  const text = Array.from({ length: size / 2 }, (_, n) => policyOf('user', n) + policyOf('group', n)).join('');
  const tier = new Tier('bench', new AbortController().signal, () => undefined);
  const delays = monitorEventLoopDelay({ resolution: 1 });
  delays.enable();
  const started = performance.now();
  await tier.replace([await compile(text, { origin: 'bench', label: 'bench' })]);
  const seconds = (performance.now() - started) / 1000;
  delays.disable();
  return { size, tier, seconds, longestPauseMs: delays.max / 1e6, megabytes: process.memoryUsage.rss() / 1e6 };
}

/** Every request is one that a policy allows, and has a new name, which the policy reads. So each reaches Cedar. */
async function rate({ size, tier }: Loaded, kind: Kind, round: number): Promise<number> {
  const [call, shared] = [
    new AbortController(),
    { queues: new Queues(), clock: Date.now, onPermitError: console.error, inProcess: true },
  ];
  const requests = Array.from({ length: DECISIONS }, (_, n) =>
    requestOf(kind, ((round * DECISIONS + n) * STRIDE) % (size / 2)),
  );
  const started = performance.now();
  for (const request of requests) {
    if ((await decide([tier], request, call, shared)).decision !== Decision.DECISION_ALLOW)
      throw new Error('a request was not allowed');
  }
  return (DECISIONS * 1000) / (performance.now() - started);
}

const sets: Loaded[] = [];
for (const size of SIZES) sets.push(await load(size));
// A load ends by parsing its policies in idle moments, and the timed loop would leave it none.
for (const { tier } of sets) for (const set of tier.current.sets.values()) set.prepare();
const rounds: Record<Kind, number>[][] = [];
for (let round = 0; round <= ROUNDS; round++) {
  const rates: Record<Kind, number>[] = [];
  for (const set of sets) rates.push({ user: await rate(set, 'user', round), group: await rate(set, 'group', round) });
  // The first round warms up.
  if (round > 0) rounds.push(rates);
}

console.log(
  '| Policies | Per user, decisions/s | Cost ratio | Per group, decisions/s | Cost ratio | Load, s | Longest pause, ms | Resident MB |',
);
console.log('|---|---|---|---|---|---|---|---|');
for (const [index, { size, seconds, longestPauseMs, megabytes }] of sets.entries()) {
  const cells = (['user', 'group'] as const).flatMap((kind) => {
    const ratio = median(rounds.map((round) => (round[0]?.[kind] ?? NaN) / (round[index]?.[kind] ?? NaN)));
    if (!(ratio <= MAX_RATIO)) process.exitCode = 1;
    return [median(rounds.map((round) => round[index]?.[kind] ?? NaN)).toFixed(0), ratio.toFixed(2)];
  });
  console.log(
    `| ${[size, ...cells, seconds.toFixed(1), longestPauseMs.toFixed(0), megabytes.toFixed(0)].join(' | ')} |`,
  );
}
if (process.exitCode) console.error(`a ratio is over ${MAX_RATIO}`);
