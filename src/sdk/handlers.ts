import type { AuthorizeRequest } from '../../gen/kubeauth/plugin/v1/authorizer.js';
import type { UserInfo } from '../../gen/kubeauth/plugin/v1/user.js';
import type { Cancellation } from '../support/cancellation.js';
import { messageOf } from '../support/errors.js';
import { cleanText, DEFAULT_REASON_BYTES, redact } from '../support/text.js';
import type { CallOptions, Calls, Role } from '../wire/calls.js';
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

function hasUser(request: AuthorizeRequest): request is AuthorizeRequest & { user: UserInfo } {
  return request.user !== undefined;
}

function unimplemented(role: Role): PluginError {
  return new PluginError('UNIMPLEMENTED', `this plugin has no ${role} handler`);
}

/**
 * A plugin's handlers as calls of the contract, for every transport. The revision is read before the handler runs: a
 * verdict that straddles a change then carries the old one, and is not cached.
 */
export function callsOf(plugin: Plugin, onException?: ExceptionListener): Calls {
  return {
    async authenticate(request, options) {
      try {
        if (!plugin.authenticate) throw unimplemented('authenticate');
        const revision = plugin.state?.revision ?? '';
        const answer = await plugin.authenticate(request, new Context(options));
        demandVerdict(answer, 'outcome', 'authenticated, abstain or reject');
        return {
          outcome: answer.outcome,
          user: answer.user ? userOf(answer.user) : undefined,
          audiences: textsOf('audiences', answer.audiences ?? []),
          reason: redact(reasonOf(answer.reason), request.token),
          cacheFor: answer.cacheFor,
          revision: textOf('revision', answer.revision ?? revision),
          groupsIncomplete: answer.groupsIncomplete,
        };
      } catch (error) {
        onException?.(error, request);
        throw toPluginError(error, request.token);
      }
    },
    async enrich(request, options) {
      try {
        if (!plugin.enrich) throw unimplemented('enrich');
        const revision = plugin.state?.revision ?? '';
        const user = request.user ?? toUserInfo({ username: '' });
        const answer = await plugin.enrich({ ...request, user }, new Context(options));
        demandVerdict(answer, 'outcome', 'enriched or rejectUser');
        return {
          outcome: answer.outcome,
          groups: textsOf('groups', answer.groups ?? []),
          extra: extraOf(answer.extra ?? {}),
          reason: reasonOf(answer.reason),
          cacheFor: answer.cacheFor,
          revision: textOf('revision', answer.revision ?? revision),
        };
      } catch (error) {
        onException?.(error, request);
        throw toPluginError(error);
      }
    },
    async authorize(request, options) {
      try {
        if (!plugin.authorize) throw unimplemented('authorize');
        const revision = plugin.state?.revision ?? '';
        const whole = hasUser(request) ? request : { ...request, user: toUserInfo({ username: '' }) };
        const answer = await plugin.authorize(whole, new Context(options));
        demandVerdict(answer, 'decision', 'allow, deny or noOpinion');
        return {
          decision: answer.decision,
          reason: reasonOf(answer.reason),
          cacheFor: answer.cacheFor,
          revision: textOf('revision', answer.revision ?? revision),
        };
      } catch (error) {
        onException?.(error, request);
        throw toPluginError(error);
      }
    },
    async sign(request, options) {
      try {
        if (!plugin.sign) throw unimplemented('sign');
        const requester = request.requester ?? toUserInfo({ username: '' });
        const answer = await plugin.sign({ ...request, requester }, new Context(options));
        demandVerdict(answer, 'outcome', 'issued or refuse');
        return { outcome: answer.outcome, certificate: pemOf(answer.certificate), reason: reasonOf(answer.reason) };
      } catch (error) {
        onException?.(error, request);
        throw toPluginError(error);
      }
    },
  };
}
