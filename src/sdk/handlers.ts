import type { AuthorizeRequest } from '../../gen/kubeauth/plugin/v1/authorizer.js';
import type { UserInfo } from '../../gen/kubeauth/plugin/v1/user.js';
import type { Cancellation } from '../support/cancellation.js';
import { messageOf } from '../support/errors.js';
import { cleanText, DEFAULT_REASON_BYTES, redact } from '../support/text.js';
import {
  createCalls,
  ROLES,
  type CallOptions,
  type Calls,
  type RequestOf,
  type ResponseOf,
  type Role,
} from '../wire/calls.js';
import { PluginError } from '../wire/status.js';
import { toUserInfo } from './answers.js';
import type { ExceptionListener } from './exception-log.js';
import { demandVerdict, extraOf, pemOf, reasonOf, textOf, textsOf, userOf } from './fields.js';
import type { CallContext, Plugin } from './plugin.js';

/** What a handler sees of its call. */
class Context implements CallContext {
  readonly deadline: number;
  readonly traceparent: string;
  readonly #cancellation: Cancellation;

  constructor(options: CallOptions) {
    this.deadline = Date.now() + options.timeoutMs;
    this.traceparent = options.trace?.traceparent ?? '';
    this.#cancellation = options.cancellation;
  }

  get signal(): AbortSignal {
    return this.#cancellation.signal;
  }
}

export function toPluginError(error: unknown, token?: string): PluginError {
  const code = error instanceof PluginError ? error.code : 'INTERNAL';
  return new PluginError(code, cleanText(messageOf(error), DEFAULT_REASON_BYTES, token));
}

export function rolesOf(plugin: Plugin): Role[] {
  return ROLES.filter((role) => plugin[role]);
}

function hasUser(request: AuthorizeRequest): request is AuthorizeRequest & { user: UserInfo } {
  return request.user !== undefined;
}

const nobody = (): UserInfo => toUserInfo({ username: '' });

/** Runs a role's handler, and checks each field of its answer. `revision` is the plugin's, for an answer with none. */
type Runner<R extends Role> = (
  plugin: Plugin,
  request: RequestOf<R>,
  context: Context,
  revision: string,
) => Promise<ResponseOf<R>>;

const RUNNERS: { [R in Role]: Runner<R> } = {
  async authenticate(plugin, request, context, revision) {
    const answer = await plugin.authenticate?.(request, context);
    demandVerdict(answer, 'outcome', 'authenticated, abstain or reject');
    return {
      outcome: answer.outcome,
      user: answer.user ? userOf(answer.user) : undefined,
      audiences: textsOf('audiences', answer.audiences ?? []),
      reason: redact(reasonOf(answer.reason), request.token),
      cacheFor: answer.cacheFor,
      revision: textOf('revision', answer.revision ?? revision),
      groupsIncomplete: answer.groupsIncomplete,
      holderMessage: redact(textOf('holderMessage', answer.holderMessage ?? ''), request.token) || undefined,
    };
  },
  async enrich(plugin, request, context, revision) {
    const answer = await plugin.enrich?.({ ...request, user: request.user ?? nobody() }, context);
    demandVerdict(answer, 'outcome', 'enriched or rejectUser');
    return {
      outcome: answer.outcome,
      groups: textsOf('groups', answer.groups ?? []),
      extra: extraOf(answer.extra ?? {}),
      reason: reasonOf(answer.reason),
      cacheFor: answer.cacheFor,
      revision: textOf('revision', answer.revision ?? revision),
    };
  },
  async authorize(plugin, request, context, revision) {
    const answer = await plugin.authorize?.(hasUser(request) ? request : { ...request, user: nobody() }, context);
    demandVerdict(answer, 'decision', 'allow, deny or noOpinion');
    return {
      decision: answer.decision,
      reason: reasonOf(answer.reason),
      cacheFor: answer.cacheFor,
      revision: textOf('revision', answer.revision ?? revision),
    };
  },
  async sign(plugin, request, context) {
    const answer = await plugin.sign?.({ ...request, requester: request.requester ?? nobody() }, context);
    demandVerdict(answer, 'outcome', 'issued or refuse');
    return { outcome: answer.outcome, certificate: pemOf(answer.certificate), reason: reasonOf(answer.reason) };
  },
};

/**
 * A plugin's handlers as calls of the contract, for every transport. The revision is read before the handler runs: a
 * verdict that straddles a change then carries the old one, and is not cached.
 */
export function callsOf(plugin: Plugin, onException?: ExceptionListener): Calls {
  return createCalls((role) => async (request, options) => {
    try {
      if (!plugin[role]) throw new PluginError('UNIMPLEMENTED', `this plugin has no ${role} handler`);
      return await RUNNERS[role](plugin, request, new Context(options), plugin.state?.revision ?? '');
    } catch (error) {
      onException?.(error, request);
      throw toPluginError(error, 'token' in request ? request.token : undefined);
    }
  });
}
