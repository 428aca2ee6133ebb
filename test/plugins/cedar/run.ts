import { Decision } from '../../../gen/kubeauth/plugin/v1/authorizer.js';
import '../../support/allow-processes.js';
import { runBuiltin } from '../../support/builtin.js';

const WORDS = {
  [Decision.DECISION_ALLOW]: 'allow',
  [Decision.DECISION_DENY]: 'deny',
  [Decision.DECISION_NO_OPINION]: 'no_opinion',
};

export const PERMIT_ALL = 'permit (principal, action, resource);';
export const FORBID_ALL = 'forbid (principal, action, resource);';
export const forbidUser = (name) => `forbid (principal, action, resource) when { principal.name == "${name}" };`;

/** Adds `ask`, which gives allow, deny, no_opinion or "failure: why". */
export async function runCedar(files, { stores = [{ directory: 'p' }], ...options } = {}) {
  const plugin = await runBuiltin('cedar', { stores }, { files, ...options });
  const ask = (user = 'ann', attributes = { verb: 'get', resource: 'pods' }) =>
    plugin.authorize(user, attributes).then(
      ({ decision }) => WORDS[decision],
      (error) => `failure: ${error.message}`,
    );
  return { ...plugin, ask };
}

export const runPolicies = (...policies) => runCedar({ 'p/a.cedar': policies.join('\n') });
