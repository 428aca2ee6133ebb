/** From what a back end found to a verdict. */
import { authenticated, enriched, reject, rejectUser, type Identity } from '../../sdk/answers.js';
import type { AuthenticateAnswer, EnrichAnswer } from '../../sdk/plugin.js';
import { Rejection } from '../rejection.js';
import type { BackendSettings } from './settings.js';

export interface Login extends Identity {
  /** When the token ends, as `Date.now()` counts. */
  expiresAt?: number | undefined;
}

function reasonOf(error: unknown): string {
  if (error instanceof Rejection) return error.message;
  throw error;
}

export function toLoginAnswer(found: Promise<Login>, { cacheFor }: BackendSettings): Promise<AuthenticateAnswer> {
  return found.then(
    (login) => authenticated(login, { cacheForMs: Math.min(cacheFor, (login.expiresAt ?? Infinity) - Date.now()) }),
    (error: unknown) => reject(reasonOf(error)),
  );
}

export function toEnrichAnswer(found: Promise<string[]>, { cacheFor }: BackendSettings): Promise<EnrichAnswer> {
  return found.then(
    (groups) => enriched({ groups }, { cacheForMs: cacheFor }),
    (error: unknown) => rejectUser(reasonOf(error)),
  );
}
