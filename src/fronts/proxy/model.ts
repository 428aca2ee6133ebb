import type { Config } from '../../config/load.js';
import { isControlPlane } from '../../kubernetes/model/exemptions.js';
import { parseServiceAccount } from '../../kubernetes/model/impersonation.js';
import { createLog } from '../../support/log.js';
import { StatusBoard } from '../../support/status-board.js';
import type { FrontCheck, FrontModel } from '../front.js';
import { checkTls } from '../tls-check.js';
import { connectUpstream } from './front.js';
import { PROXY_RULE } from './rule.js';

/** The service accounts of `init --proxy` and of the Helm chart. */
const OWN_ACCOUNT = /^system:serviceaccount:[^:]+:(.*-)?proxy$/;

/** The proxy forwards a login as its own account, so a service account is the caller only if its token was passed through. */
function isGoneRoundBy(username: string, { proxy }: Config): boolean {
  if (!parseServiceAccount(username)) return username === 'system:anonymous' || isControlPlane(username);
  return !proxy?.tokenPassthrough || isControlPlane(username) || OWN_ACCOUNT.test(username);
}

async function check({ config: { authorization, plugins, proxy }, offline, findings }: FrontCheck): Promise<void> {
  const mayAllow = (authorization ?? [])
    .filter(({ plugin, may }) => may.includes('allow') && !plugins.get(plugin)?.configured?.isLock)
    .map(({ plugin }) => plugin);
  if (mayAllow.length > 0) {
    findings.warnings.push(
      `behind the proxy an allow grants nothing, since RBAC decides, but it does end the chain; give ${mayAllow.join(', ')} "may: [deny]"`,
    );
  }
  if (!authorization)
    findings.warnings.push('there is no authorization section, so behind the proxy RBAC alone decides');
  if (offline || !proxy) return;
  await checkTls(proxy.tls, findings).catch(findings.collect);
  if (!proxy.kubeconfig) return;
  const lifetime = new AbortController();
  const board = new StatusBoard(createLog('silent'));
  await connectUpstream(proxy, { board, signal: lifetime.signal }).catch(findings.collect);
  findings.warnings.push(...board.warnings);
  lifetime.abort();
}

/** The proxy exempts nobody, but whoever can log in at the apiserver goes round it. */
export const PROXY_MODEL: FrontModel = {
  ...PROXY_RULE,
  name: 'proxy',
  canGrant: false,
  needsChain: false,
  hearsInnerChecks: false,
  bindsImpersonators: true,
  readsFilesInPlace: false,
  kubernetesMinor: undefined,
  selectorDoubt: undefined,
  unboundNamespaces: 'all',
  unjudged: [],
  reach: { exempts: () => false, exemptGroups: [], exemptNames: [] },
  findBypass: () => undefined,
  asSent: (question) => question,
  isOwnAccount: (username) => OWN_ACCOUNT.test(username),
  isGoneRoundBy,
  describeGaps: (log) =>
    log === 'audit'
      ? ['people are taken to come through the proxy, though whoever can log in at the apiserver goes round it']
      : [],
  check,
};
