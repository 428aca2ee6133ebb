/** The asking side of `explain`. */
import { text } from 'node:stream/consumers';
import { create, fromBinary } from '@bufbuild/protobuf';
import { ExplainResponseSchema, type ExplainResponse } from '../../gen/es/kubeauth/admin/v1/admin_pb.js';
import { AuthorizeRequestSchema } from '../../gen/es/kubeauth/plugin/v1/authorizer_pb.js';
import { AuthorizeRequest } from '../../gen/kubeauth/plugin/v1/authorizer.js';
import type { UserInfo } from '../../gen/kubeauth/plugin/v1/user.js';
import { loadRbac } from '../analysis/rbac-file.js';
import { judgeRequest } from '../analysis/simulation.js';
import { peekYaml } from '../files/peek-yaml.js';
import { readText } from '../files/read.js';
import { callAdmin } from '../fronts/admin/client.js';
import { FRONTS, loadFronts } from '../fronts/catalog.js';
import type { FrontModel, FrontOptions } from '../fronts/front.js';
import {
  describeAttributes,
  hintOnSubresource,
  toAttributes,
  toAuthorizeRequest,
  type CanIOptions,
} from '../kubernetes/model/can-i.js';
import type { Question } from '../kubernetes/model/cluster-request.js';
import { withImplicitGroups } from '../kubernetes/model/impersonation.js';
import { RESULTS } from '../review/results.js';
import { explanationToJson, formatExplanation } from './admin-reports.js';

export interface ExplainOptions extends FrontOptions, Partial<CanIOptions> {
  socket?: string;
  output: string;
  tokenFile?: string;
  audience?: string[];
  rbac?: string;
}

interface Target {
  verb: string;
  resource: string;
}

interface Explained {
  text: string;
  json: object;
}

const BYPASSES = {
  'system:masters': 'it allows system:masters everything',
  exempt: 'its authorization file exempts it',
  'narrowed out': 'no match fitted it at the last init --update --narrow',
};

function print({ output }: ExplainOptions, { text, json }: Explained): string {
  return output === 'json' ? JSON.stringify(json, null, 2) : text;
}

/** The bridge may be running on an earlier version of a file that is broken now, so this reads as little of it as it can. */
async function loadFront(options: ExplainOptions): Promise<FrontModel> {
  const config = await readText(options.config);
  const has = (section: string): boolean => peekYaml(config, [section, 'tls', 'cert']) !== undefined;
  const isLegible = FRONTS.some(({ section }) => has(section));
  const [front] = await loadFronts((section) => !isLegible || has(section), options);
  return front;
}

async function explainRequest(options: ExplainOptions, own: Question): Promise<Explained> {
  const rbac = options.rbac === undefined ? undefined : await loadRbac(options.rbac);
  const front = await loadFront(options);
  // The questions of one request differ in their verb alone.
  const responses = new Map<string | undefined, ExplainResponse>();
  const { question: request, ...outcome } = await judgeRequest(front, rbac, own, async (question) => {
    const value = fromBinary(AuthorizeRequestSchema, AuthorizeRequest.encode(question).finish());
    const response = await callAdmin(options, (admin) => admin.explain({ question: { case: 'authorize', value } }));
    responses.set(question.resource?.verb, response);
    const { result, plugin = '', reason = '', cause } = response.verdict ?? {};
    return { result: RESULTS.authorize.find((name) => name === result) ?? 'failure', plugin, reason, cause };
  });
  const answer = responses.get(request.resource?.verb) ?? create(ExplainResponseSchema);
  const { verdict } = answer;
  const bypass = front.findBypass(request);
  const hint = hintOnSubresource(request);
  const notes = [
    hint && `Hint: ${hint}`,
    bypass && `The apiserver never asks this: ${BYPASSES[bypass]}.`,
    ...[...(bypass ? [] : front.unjudged)].map((reason) => `The apiserver may never ask this: ${reason}`),
    !front.canGrant && verdict?.result === 'allow' && `Behind the ${front.name} an allow grants nothing: RBAC decides.`,
  ].filter((note) => typeof note === 'string');
  const question = `May ${JSON.stringify(request.user?.username)} in groups ${JSON.stringify(request.user?.groups)} ${describeAttributes(request)}?`;
  const end =
    rbac && outcome.by !== (verdict?.plugin || undefined)
      ? `\nIn the end, ${outcome.result === 'allow' ? 'ALLOWED' : 'REFUSED'}: ${outcome.reason}`
      : '';
  return {
    text: formatExplanation([question, ...notes].join('\n'), answer) + end,
    json: { ...explanationToJson(answer), outcome, notes },
  };
}

export async function explainAccess(
  options: ExplainOptions & CanIOptions,
  { verb, resource }: Target,
): Promise<string> {
  return print(options, await explainRequest(options, toAuthorizeRequest(verb, resource, options)));
}

/** With a question, it goes on to ask that for the user whom the token logs in. */
export async function explainToken(
  options: ExplainOptions,
  file: string,
  question: Target | undefined,
): Promise<string> {
  const attributes = question && toAttributes(question.verb, question.resource, options);
  const token = (await (file === '-' ? text(process.stdin) : readText(file))).trim();
  const value = { token, audiences: options.audience ?? [] };
  const answer = await callAdmin(options, (admin) => admin.explain({ question: { case: 'authenticate', value } }));
  const login = { text: formatExplanation('Who is this token?', answer), json: explanationToJson(answer) };
  const found = answer.verdict?.user;
  if (!attributes) return print(options, login);
  if (!found)
    return print(options, {
      text: `${login.text}\nSo the request was not asked.`,
      json: { authentication: login.json },
    });

  const user: UserInfo = { ...found, extra: new Map(Object.entries(found.extra)) };
  const access = await explainRequest(options, { requestId: '', user: withImplicitGroups(user), ...attributes });
  return print(options, {
    text: `${login.text}\n\n${access.text}`,
    json: { authentication: login.json, authorization: access.json },
  });
}
