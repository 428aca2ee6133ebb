import { expect } from 'vitest';
import { Outcome } from '../../../gen/kubeauth/plugin/v1/authenticator.js';
import { runBuiltin } from '../../support/builtin.js';
import { authenticationConfig } from '../../support/oidc-provider.js';

/** Adds `ask`, which gives a token's user, "rejected: why", "abstain" or "failure: why". */
export async function runOidc(config, files, { ready = true, offline = false } = {}) {
  const plugin = await runBuiltin('oidc', config, { files, offline });
  if (ready) await expect.poll(() => plugin.state.ready).toBe(true);
  const ask = (token) =>
    plugin.authenticate(token).then(
      ({ outcome, user, reason }) => {
        // A rejection may name a user too, for the log.
        if (outcome === Outcome.OUTCOME_AUTHENTICATED) return user;
        return outcome === Outcome.OUTCOME_ABSTAIN ? 'abstain' : `rejected: ${reason}`;
      },
      (error) => `failure: ${error.message}`,
    );
  const rewrite = (...entries) => plugin.write({ 'authn.yaml': authenticationConfig(...entries) });
  return { ...plugin, ask, rewrite };
}

export const runIssuers = (entries, { keyRefresh = undefined, ...options } = {}) =>
  runOidc({ file: 'authn.yaml', keyRefresh }, { 'authn.yaml': authenticationConfig(...[entries].flat()) }, options);
