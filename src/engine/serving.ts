/** Whether a bridge is of use to anyone, which is less than being ready for everyone. */
import type { AuthenticationEntry } from '../config/schema.js';
import type { Engine } from './engine.js';

function isReady({ plugins }: Engine, name: string): boolean {
  return plugins.get(name)?.client.status().ready ?? false;
}

function canLogIn(engine: Engine, { plugin, enrich }: AuthenticationEntry): boolean {
  const status = engine.plugins.get(plugin)?.client.status();
  const knowsSomeone = status !== undefined && (status.ready || status.partlyReady);
  return knowsSomeone && enrich.every((enricher) => isReady(engine, enricher.plugin));
}

/** A plugin that runs still abstains on other systems' tokens. One that is down has no transport, and fails them too. */
function failsEveryToken({ plugins }: Engine, { plugin, match }: AuthenticationEntry): boolean {
  return !match && !plugins.get(plugin)?.client.status().transport;
}

function findLoginObstacle(engine: Engine): string | undefined {
  const { authentication, proxy } = engine.config;
  const entries = authentication?.filter(({ mode }) => mode === 'enforce') ?? [];
  const inUse = entries.filter(({ plugin }) => !engine.plugins.get(plugin)?.client.status().knowsNobody);
  // `init` writes a login with no tokens, which must not pass for one that works once there are others.
  for (const entry of inUse.length > 0 ? inUse : entries) {
    if (canLogIn(engine, entry)) return undefined;
    if (entry.onFailure === 'error' && failsEveryToken(engine, entry)) {
      return `${entry.plugin} is down, and every token goes to it first; give its entry a match`;
    }
  }
  // A token is passed through only if no plugin failed on it, even one that was skipped.
  const passesThrough = proxy?.tokenPassthrough && !entries.some((entry) => failsEveryToken(engine, entry));
  const needsNoLogin = !authentication && !proxy;
  return passesThrough || needsNoLogin ? undefined : 'no plugin can log anyone in';
}

/** Undefined if the authorization chain is ready and someone can log in. */
export function findServingObstacle(engine: Engine): string | undefined {
  const required = engine.config.authorization?.filter(
    ({ mode, onFailure }) => mode === 'enforce' && onFailure === 'error',
  );
  const waiting = required?.find(({ plugin }) => !isReady(engine, plugin));
  return waiting ? `the authorizer ${waiting.plugin} is not ready` : findLoginObstacle(engine);
}
