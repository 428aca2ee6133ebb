/** The asking side of `explain`. */
import { text } from 'node:stream/consumers';
import { fromBinary } from '@bufbuild/protobuf';
import type { ExplainResponse } from '../../gen/es/kubeauth/admin/v1/admin_pb.js';
import { AuthorizeRequestSchema } from '../../gen/es/kubeauth/plugin/v1/authorizer_pb.js';
import { AuthorizeRequest } from '../../gen/kubeauth/plugin/v1/authorizer.js';
import type { UserInfo } from '../../gen/kubeauth/plugin/v1/user.js';
import { FrontModel, type FrontOptions } from '../analysis/front-model.js';
import { loadRbac } from '../analysis/rbac-file.js';
import { concludeFrom } from '../analysis/simulation.js';
import { peekYaml } from '../files/peek-yaml.js';
import { readText } from '../files/read.js';
import { callAdmin } from '../fronts/admin/client.js';
import {
  describeAttributes,
  hintOnSubresource,
  toAttributes,
  toAuthorizeRequest,
  type CanIOptions,
} from '../kubernetes/model/can-i.js';
import { withImplicitGroups } from '../kubernetes/model/impersonation.js';
import { withImpliedChecks } from '../kubernetes/model/target.js';
import { RESULTS } from '../review/results.js';
import { explanationToJson, formatExplanation } from './admin-reports.js';

export interface ExplainOptions extends FrontOptions, Partial<CanIOptions> {
  socket?: string;
  output: string;
  tokenFile?: string;
  audience?: string[];
  rbac?: string;
}

interface Question {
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
  return FrontModel.load({ server: has('server') || !has('proxy'), proxy: has('proxy') }, options);
}

/** The proxy asks about more than the request itself. The first of those questions that is refused is the one to show. */
async function askBridge(
  options: ExplainOptions,
  front: FrontModel,
  own: AuthorizeRequest,
): Promise<[AuthorizeRequest, ExplainResponse]> {
  const ask = (request: AuthorizeRequest): Promise<ExplainResponse> => {
    const value = fromBinary(AuthorizeRequestSchema, AuthorizeRequest.encode(front.asSent(request)).finish());
    return callAdmin(options, (admin) => admin.explain({ question: { case: 'authorize', value } }));
  };
  const isRefused = ({ verdict }: ExplainResponse): boolean =>
    verdict?.result === 'deny' || verdict?.result === 'failure';
  const answer = await ask(own);
  for (const { resource } of front.name === 'proxy' && !isRefused(answer)
    ? withImpliedChecks(own, false).slice(1)
    : []) {
    const implied = await ask({ ...own, resource });
    if (isRefused(implied)) return [{ ...own, resource }, implied];
  }
  return [own, answer];
}

async function explainRequest(options: ExplainOptions, own: AuthorizeRequest): Promise<Explained> {
  const rbac = options.rbac === undefined ? undefined : await loadRbac(options.rbac);
  const front = await loadFront(options);
  const [request, answer] = await askBridge(options, front, own);
  const { verdict } = answer;
  const isUnasked = front.name === 'proxy' && verdict?.cause === 'not_configured';
  const result = isUnasked ? 'no_opinion' : (RESULTS.authorize.find((name) => name === verdict?.result) ?? 'failure');
  const outcome = concludeFrom(front, rbac, request, {
    result,
    by: verdict?.plugin ?? '',
    reason: verdict?.reason ?? '',
  });
  const bypass = front.findBypass(request);
  const hint = hintOnSubresource(request);
  const notes = [
    hint && `Hint: ${hint}`,
    bypass && `The apiserver never asks this: ${BYPASSES[bypass]}.`,
    ...[...(bypass ? [] : (front.conditions?.unjudged ?? []))].map(
      (reason) => `The apiserver may never ask this: ${reason}`,
    ),
    front.name === 'proxy' && result === 'allow' && 'Behind the proxy an allow grants nothing: RBAC decides.',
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
  { verb, resource }: Question,
): Promise<string> {
  return print(options, await explainRequest(options, toAuthorizeRequest(verb, resource, options)));
}

/** With a question, it goes on to ask that for the user whom the token logs in. */
export async function explainToken(
  options: ExplainOptions,
  file: string,
  question: Question | undefined,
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
