/** The asking side of `explain`. */
import { text } from 'node:stream/consumers';
import { fromBinary } from '@bufbuild/protobuf';
import { AuthorizeRequestSchema } from '../../gen/es/kubeauth/plugin/v1/authorizer_pb.js';
import { AuthorizeRequest } from '../../gen/kubeauth/plugin/v1/authorizer.js';
import { defaultAuthorizationConfig, loadMatchConditions } from '../offline/match-conditions.js';
import { readText } from '../files/read.js';
import { describeRequest, toAuthorizeRequest, type CanIOptions } from '../offline/can-i.js';
import { callAdmin } from './admin-client.js';
import { formatExplanation } from './admin-reports.js';

interface Where {
  config: string;
  socket?: string;
  json: boolean;
}

export async function explainToken(where: Where, file: string, audiences: string[]): Promise<string> {
  const token = (await (file === '-' ? text(process.stdin) : readText(file))).trim();
  const answer = await callAdmin(where, (admin) =>
    admin.explain({ question: { case: 'authenticate', value: { token, audiences } } }),
  );
  return formatExplanation('Who is this token?', answer, where.json);
}

async function bypassNote(configFile: string, request: AuthorizeRequest): Promise<string> {
  if (request.user?.groups.includes('system:masters'))
    return '\nThe apiserver never asks this: it allows system:masters everything.';
  const file = defaultAuthorizationConfig(configFile);
  const conditions = file === undefined ? undefined : await loadMatchConditions(file);
  if (conditions?.exempts(request)) return `\nThe apiserver never asks this: ${file} exempts it.`;
  return [...(conditions?.unjudged ?? [])].map((reason) => `\nThe apiserver may never ask this: ${reason}`).join('');
}

export async function explainAccess(where: Where, verb: string, target: string, options: CanIOptions): Promise<string> {
  const request = toAuthorizeRequest(verb, target, options);
  const value = fromBinary(AuthorizeRequestSchema, AuthorizeRequest.encode(request).finish());
  const answer = await callAdmin(where, (admin) => admin.explain({ question: { case: 'authorize', value } }));
  return formatExplanation(describeRequest(request) + (await bypassNote(where.config, request)), answer, where.json);
}
