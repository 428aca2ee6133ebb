/** The part of `check` that is about this machine: certificates, kubeconfigs and who may read what. */
import { dirname } from 'node:path';
import type { Config } from '../../config/load.js';
import type { ProxySettings } from '../../config/schema.js';
import { checkTls } from '../../fronts/webhook/link-check.js';
import { readSettings, recoverSettings } from '../../setup/settings.js';
import type { Findings } from '../../support/findings.js';
import { createLog } from '../../support/log.js';
import { StatusBoard } from '../../support/status-board.js';
import type { FrontModel } from '../front-model.js';
import type { Account } from './file-access.js';

export async function checkProxyFiles(proxy: ProxySettings, now: number, findings: Findings): Promise<void> {
  await checkTls(proxy.tls, now, findings).catch(findings.collect);
  if (!proxy.kubeconfig) return;
  const { connectUpstream } = await import('../../fronts/proxy/front.js');
  const lifetime = new AbortController();
  const board = new StatusBoard(createLog('silent'));
  await connectUpstream(proxy, { board, signal: lifetime.signal }).catch(findings.collect);
  findings.warnings.push(...board.warnings);
  lifetime.abort();
}

/** Whom the bridge runs as: the pod's user that `init` chose, or else whoever runs the check. */
export async function findAccount(
  configFile: string,
  { server }: Config,
  front: FrontModel,
  findings: Findings,
): Promise<Account | undefined> {
  const dir = dirname(configFile);
  const { apiserverFile } = front;
  const settings =
    (await readSettings(dir)) ?? (apiserverFile && (await recoverSettings(dir, apiserverFile).catch(() => undefined)));
  const own = { uid: process.getuid?.() ?? 0, gid: process.getgid?.() ?? 0 };
  // The proxy's files reach its pods in a Secret, with owners of its own.
  if (settings && !settings.proxy) return settings.uid === own.uid ? own : { uid: settings.uid, gid: settings.uid };
  if (own.uid === 0 && server)
    findings.warnings.push(
      'file access was judged for root; pass --user to judge it for the user that the bridge runs as',
    );
  return settings ? undefined : own;
}
