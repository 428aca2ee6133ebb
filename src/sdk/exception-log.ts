import { inspect } from 'node:util';
import { createThrottledWarning, type Log } from '../support/log.js';
import { redact } from '../support/text.js';
import { PluginError } from '../wire/status.js';

const MAX_CHARACTERS = 8192;
const MAX_CAUSES = 4;

export type ExceptionListener = (error: unknown, request: { requestId: string; token?: string }) => void;

/** Only stacks: an error's other fields often hold a whole HTTP request, with its credentials. */
function stackOf(error: unknown, depth: number = 0): string {
  if (!(error instanceof Error)) return typeof error === 'string' ? error : inspect(error, { depth: -1 });
  const cause = error.cause !== undefined && depth < MAX_CAUSES ? `\ncaused by ${stackOf(error.cause, depth + 1)}` : '';
  return `${error.stack ?? error.message}${cause}`;
}

/** Parsers quote the piece of their input at which they stopped, so pieces go too. */
function withoutToken(text: string, token: string = ''): string {
  return redact(text, token)
    .slice(0, MAX_CHARACTERS)
    .replace(/[\w+-]{8,}/g, (word) => (token.includes(word) ? '[token]' : word));
}

/** Logs what a handler threw by accident. A PluginError is meant, and the bridge logs it. */
export function logExceptions(log: Log): ExceptionListener {
  const warn = createThrottledWarning(log);
  return (error, { requestId, token }) => {
    if (!(error instanceof PluginError))
      warn({ requestId, stack: withoutToken(stackOf(error), token) }, 'a handler failed');
  };
}
