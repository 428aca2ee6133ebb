/** The asking side of `explain`. */
import { text } from 'node:stream/consumers';
import { create } from '@bufbuild/protobuf';
import { ExplainResponseSchema, type ExplainResponse } from '../../gen/es/kubeauth/admin/v1/admin_pb.js';
import type { UserInfo } from '../../gen/kubeauth/plugin/v1/user.js';
import { type ClusterModel, type ClusterOptions, loadCluster } from '../analysis/cluster/cluster-model.js';
import { explainUnsent } from '../analysis/lint/unsent.js';
import { judgeRequest } from '../analysis/simulation.js';
import { readText } from '../files/read.js';
import {
  describeAttributes,
  readTarget,
  type TargetOptions,
  toUser,
  type UserOptions,
} from '../kubernetes/model/can-i.js';
import type { Outcome } from '../kubernetes/model/cluster-request.js';
import { withImplicitGroups } from '../kubernetes/model/impersonation.js';
import { RESULTS } from '../review/results.js';
import { describeExplanation, explanationToJson } from './admin-reports.js';
import { type Block, shorten } from './document.js';
import { type Explainer, type ExplainerOptions, findAudiences, openExplainer } from './explainer.js';

export interface ExplainOptions extends ExplainerOptions, ClusterOptions, TargetOptions, Partial<UserOptions> {
  output: string;
  audience?: string[];
}

interface Target {
  verb: string;
  resource: string;
}

interface Explained {
  blocks: Block[];
  json: object;
}

const BYPASSES = {
  'system:masters': 'it allows system:masters everything',
  exempt: 'its authorization file exempts it',
  'narrowed out': 'no match fitted it at the last init --update --narrow',
};

function describeEnd({ result, reason }: Outcome): string {
  return `In the end, ${result === 'allow' ? 'ALLOWED' : 'REFUSED'}: ${reason}`;
}

async function explainRequest(
  explainer: Explainer,
  cluster: ClusterModel | undefined,
  options: ExplainOptions,
  user: UserInfo,
  target: Target,
): Promise<Explained> {
  const { attributes, notes: assumed } = readTarget(target.verb, target.resource, options, cluster?.resources);
  const front = await explainer.loadFront();
  // The questions of one request differ in their verb alone.
  const responses = new Map<string | undefined, ExplainResponse>();
  const own = { requestId: '', user, ...attributes };
  const { question: request, ...outcome } = await judgeRequest(front, cluster?.rbac, own, async (question) => {
    const response = await explainer.authorize(question);
    responses.set(question.resource?.verb, response);
    const { result, plugin = '', reason = '', cause } = response.verdict ?? {};
    return { result: RESULTS.authorize.find((name) => name === result) ?? 'failure', plugin, reason, cause };
  });
  const answer = responses.get(request.resource?.verb) ?? create(ExplainResponseSchema);
  const { verdict } = answer;
  const bypass = front.findBypass(request);
  const unsent = explainUnsent(attributes, cluster?.resources);
  const notes = [
    unsent && `Warning: ${unsent}.`,
    ...[...assumed, ...(cluster?.notes ?? []), ...(explainer.notes ?? [])].map((note) => `Hint: ${note}`),
    bypass && `The apiserver never asks this: ${BYPASSES[bypass]}.`,
    ...[...(bypass ? [] : front.unjudged)].map((reason) => `The apiserver may never ask this: ${reason}`),
    !front.canGrant && verdict?.result === 'allow' && `Behind the ${front.name} an allow grants nothing: RBAC decides.`,
  ].filter((note) => typeof note === 'string');
  const question = `May ${JSON.stringify(user.username)} in groups ${JSON.stringify(user.groups)} ${describeAttributes(request)}?`;
  const lines = [question, ...shorten(notes)];
  const end = cluster && outcome.by !== (verdict?.plugin || undefined) ? [describeEnd(outcome)] : [];
  return {
    blocks: [...(options.config === undefined ? [{ lines }] : describeExplanation(lines, answer)), { lines: end }],
    json: { ...explanationToJson(answer), outcome, notes },
  };
}

/** With a target, it goes on to ask about that for the user whom the token logs in. */
async function explainToken(
  explainer: Explainer,
  cluster: ClusterModel | undefined,
  options: ExplainOptions,
  file: string,
  target: Target | undefined,
): Promise<Explained> {
  const token = (await (file === '-' ? text(process.stdin) : readText(file))).trim();
  const answer = await explainer.authenticate(token, options.audience ?? (await findAudiences(options)));
  const login = { blocks: describeExplanation(['Who is this token?'], answer), json: explanationToJson(answer) };
  const found = answer.verdict?.user;
  if (!target) return login;
  if (!found)
    return {
      blocks: [...login.blocks, { lines: ['So the request was not asked.'] }],
      json: { authentication: login.json },
    };

  const user = withImplicitGroups({ ...found, extra: new Map(Object.entries(found.extra)) });
  const access = await explainRequest(explainer, cluster, options, user, target);
  return {
    blocks: [...login.blocks, ...access.blocks],
    json: { authentication: login.json, authorization: access.json },
  };
}

/** The options have a token file, or else a user and there is a target. */
export async function explainQuestion(options: ExplainOptions, target: Target | undefined): Promise<Explained> {
  const { tokenFile = '', as = '' } = options;
  const cluster = options.rbac && (await loadCluster(options.rbac, options));
  const explainer = await openExplainer(options, cluster);
  const explaining =
    target && !tokenFile
      ? explainRequest(explainer, cluster, options, toUser({ ...options, as }), target)
      : explainToken(explainer, cluster, options, tokenFile, target);
  return explaining.finally(() => explainer.close());
}
