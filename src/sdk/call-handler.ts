import { Outcome, type AuthenticateResponse } from '../../gen/kubeauth/plugin/v1/authenticator.js';
import {
  Decision,
  NonResourceAttributes,
  ResourceAttributes,
  type AuthorizeResponse,
} from '../../gen/kubeauth/plugin/v1/authorizer.js';
import { EnrichOutcome, type EnrichResponse } from '../../gen/kubeauth/plugin/v1/enricher.js';
import { SignOutcome, type SignResponse } from '../../gen/kubeauth/plugin/v1/signer.js';
import { Cancellation } from '../support/cancellation.js';
import type { Call } from '../wire/calls.js';
import { encode, methods, type Method } from '../wire/methods.js';
import { PluginError } from '../wire/status.js';
import { toUserInfo, type Identity } from './answers.js';
import { callsOf } from './handlers.js';
import type { AuthenticateRequest, Plugin, SignRequest } from './plugin.js';

/** Requests in which all that is left out is empty. */
export interface TestRequests {
  authenticate: Partial<AuthenticateRequest>;
  enrich: { cluster?: string; user?: Identity; lookup: string };
  authorize: {
    cluster?: string;
    user?: Identity;
    resource?: Partial<ResourceAttributes>;
    nonResource?: Partial<NonResourceAttributes>;
  };
  sign: Partial<Omit<SignRequest, 'requester'>> & { requester?: Identity };
}

/** Responses, with the verdict spelt as in the decision log and in cases. */
export interface TestResults {
  authenticate: AuthenticateResponse & { verdict: 'authenticated' | 'abstain' | 'rejected' };
  enrich: EnrichResponse & { verdict: 'enriched' | 'rejected' };
  authorize: AuthorizeResponse & { verdict: 'allow' | 'deny' | 'no_opinion' };
  sign: SignResponse & { verdict: 'issued' | 'refused' };
}

const DEFAULT_TIMEOUT_MS = 2000;
const NOBODY: Identity = { username: '' };

function named<Name>(value: number, names: Partial<Record<number, Name>>): Name {
  const name = names[value];
  if (name === undefined) throw new PluginError('INTERNAL', `${value} is not a verdict`);
  return name;
}

/** Both messages pass through their encoding, so that each side sees what it would over a socket. */
async function send<Request, Response>(
  method: Method<Request, Response>,
  call: Call<Request, Response>,
  fields: object,
  timeoutMs: number,
): Promise<Response> {
  const cancellation = new Cancellation();
  const request = method.request.decode(encode(method.request, filled(method.request, fields)));
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<never>((_, reject) => {
    timer = setTimeout(() => {
      reject(new PluginError('DEADLINE_EXCEEDED', `no answer within ${timeoutMs} ms`));
      cancellation.cancel();
    }, timeoutMs);
  });
  const answer = Promise.race([call(request, { timeoutMs, cancellation }), late]).finally(() => clearTimeout(timer));
  return method.response.decode(encode(method.response, await answer));
}

function filled<Message>(codec: { decode(bytes: Buffer): Message }, fields: object): Message {
  const given = Object.entries(fields).filter(([, value]) => value !== undefined);
  return { ...codec.decode(Buffer.alloc(0)), ...Object.fromEntries(given) };
}

const CALLERS: {
  [Role in keyof TestRequests]: (
    plugin: Plugin,
    request: TestRequests[Role],
    timeoutMs: number,
  ) => Promise<TestResults[Role]>;
} = {
  async authenticate(plugin, request, timeoutMs) {
    const response = await send(methods.authenticate, callsOf(plugin).authenticate, request, timeoutMs);
    const verdict = named(response.outcome, {
      [Outcome.OUTCOME_AUTHENTICATED]: 'authenticated',
      [Outcome.OUTCOME_ABSTAIN]: 'abstain',
      [Outcome.OUTCOME_REJECTED]: 'rejected',
    } as const);
    if (verdict === 'authenticated' && !response.user?.username)
      throw new PluginError('INTERNAL', 'the login has no username');
    return { ...response, verdict };
  },
  async enrich(plugin, { user, ...rest }, timeoutMs) {
    const request = { ...rest, user: toUserInfo(user ?? { username: rest.lookup }) };
    const response = await send(methods.enrich, callsOf(plugin).enrich, request, timeoutMs);
    const verdict = named(response.outcome, {
      [EnrichOutcome.ENRICH_OUTCOME_ENRICHED]: 'enriched',
      [EnrichOutcome.ENRICH_OUTCOME_REJECTED]: 'rejected',
    } as const);
    return { ...response, verdict };
  },
  async authorize(plugin, { cluster, user = NOBODY, resource, nonResource }, timeoutMs) {
    const request = {
      cluster,
      user: toUserInfo(user),
      resource: resource && filled(ResourceAttributes, resource),
      nonResource: nonResource && filled(NonResourceAttributes, nonResource),
    };
    const response = await send(methods.authorize, callsOf(plugin).authorize, request, timeoutMs);
    const verdict = named(response.decision, {
      [Decision.DECISION_ALLOW]: 'allow',
      [Decision.DECISION_DENY]: 'deny',
      [Decision.DECISION_NO_OPINION]: 'no_opinion',
    } as const);
    return { ...response, verdict };
  },
  async sign(plugin, { requester = NOBODY, ...rest }, timeoutMs) {
    const request = { ...rest, requester: toUserInfo(requester) };
    const response = await send(methods.sign, callsOf(plugin).sign, request, timeoutMs);
    const verdict = named(response.outcome, {
      [SignOutcome.SIGN_OUTCOME_ISSUED]: 'issued',
      [SignOutcome.SIGN_OUTCOME_REFUSED]: 'refused',
    } as const);
    return { ...response, verdict };
  },
};

/**
 * Calls a handler as the bridge would, with no socket, for a unit test. A failed call rejects with a PluginError.
 *
 * @example
 * const { verdict } = await callHandler(plugin, 'authorize', { user: { username: 'dev-user' }, resource: { verb: 'get' } });
 */
export function callHandler<Role extends keyof TestRequests>(
  plugin: Plugin,
  role: Role,
  request: TestRequests[Role],
  { timeoutMs = DEFAULT_TIMEOUT_MS }: { timeoutMs?: number } = {},
): Promise<TestResults[Role]> {
  return CALLERS[role](plugin, request, timeoutMs);
}
