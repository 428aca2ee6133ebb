/** The way from the apiserver to the bridge, as the apiserver will take it. */
import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { Config } from '../../config/load.js';
import { FIRST_WITH_CACHE_SWITCHES, FIRST_WITH_V1, OLDEST_MINOR } from '../../kubernetes/model/versions.js';
import { hostOf, isLoopback, portOf } from '../../net/address.js';
import { readKubeconfig } from '../../net/kubeconfig.js';
import type { TlsPem } from '../../net/tls-files.js';
import { tryHandshake } from '../../net/trial-handshake.js';
import type { ApiserverFile } from '../../setup/apiserver-file.js';
import type { Findings } from '../../support/findings.js';
import { checkExpiry } from '../tls-check.js';

type Server = NonNullable<Config['server']>;

function checkAddress(file: string, url: URL, path: string, { listen }: Server, findings: Findings): void {
  const host = hostOf(url);
  const report = (problem: string): number =>
    findings.errors.push(`${file}: ${problem}; correct it, or run init --update`);
  if (url.protocol !== 'https:') report('its server must start with https://');
  if (url.pathname !== path) report(`its server has the path ${url.pathname}, and this webhook is at ${path}`);
  // Any other name may lead through a load balancer, which has a port of its own.
  if (isLoopback(host) && portOf(url) !== listen.port)
    report(`it calls port ${portOf(url)}, and server.listen has ${listen.port}`);
  if (!isLoopback(host) && isLoopback(listen.host)) {
    findings.warnings.push(`${file}: it calls ${host}, and the bridge listens only on ${listen.host}`);
  }
}

async function checkKubeconfig(
  file: string,
  path: string,
  server: Server,
  pem: TlsPem,
  findings: Findings,
): Promise<void> {
  const { server: url, tls, files } = await readKubeconfig(file, (warning) => findings.warnings.push(warning));
  checkAddress(file, url, path, server, findings);
  const certificateFile = files.find(
    (name) => /\.(crt|pem)$/.test(name) && name !== server.tls.clientCA && !/ca\.\w+$/.test(name),
  );
  checkExpiry(certificateFile ?? `${file}: its client certificate`, tls.cert, 'chain', findings);
  if (tls.ca !== pem.ca) checkExpiry(`${file}: its certificate-authority`, tls.ca, 'bundle', findings);
  if (!tls.cert) {
    findings.errors.push(`${file}: has no client certificate, and the bridge takes no call without one`);
    return;
  }
  const failure = await tryHandshake(pem, hostOf(url), tls);
  if (!failure) return;
  findings.errors.push(
    failure.refusedBy === 'client'
      ? `${file}: the apiserver would refuse ${server.tls.cert} (${failure.problem}); issue it from that CA and for that name, as with init --renew --host`
      : `${file}: the bridge would refuse the apiserver's client certificate (${failure.problem}); issue it from ${server.tls.clientCA}, as with init --renew`,
  );
}

/** `pem` is the content of the server's own files. */
export async function checkLink(
  {
    configFile,
    server,
    pem,
    apiserverFile,
  }: { configFile: string; server: Server; pem: TlsPem; apiserverFile: ApiserverFile | undefined },
  findings: Findings,
): Promise<void> {
  const named = apiserverFile?.webhook.connectionInfo?.kubeConfigFile;
  const dir = dirname(apiserverFile?.file ?? configFile);
  const kubeconfigs = [
    [join(dir, 'authn-webhook.kubeconfig'), '/authenticate'],
    [named ?? join(dir, 'authz-webhook.kubeconfig'), '/authorize'],
  ] as const;
  for (const [file, path] of kubeconfigs) {
    if (file === named || existsSync(file))
      await checkKubeconfig(file, path, server, pem, findings).catch(findings.collect);
    else findings.warnings.push(`${file}: no such file, so how the apiserver reaches ${path} was not checked`);
  }
}

/** An apiserver that cannot read its authorization file does not start. */
export function checkVersion(
  { file, apiVersion, webhook }: ApiserverFile,
  minor: number | undefined,
  findings: Findings,
): void {
  const hasSwitches = 'cacheAuthorizedRequests' in webhook || 'cacheUnauthorizedRequests' in webhook;
  const [needed, why] = hasSwitches
    ? [FIRST_WITH_CACHE_SWITCHES, 'cacheAuthorizedRequests']
    : [apiVersion.endsWith('/v1') ? FIRST_WITH_V1 : OLDEST_MINOR, `its apiVersion, ${apiVersion},`];
  if (minor === undefined || needed <= minor) return;
  findings.errors.push(
    `${file}: ${why} needs Kubernetes 1.${needed}, and init was given 1.${minor}, whose apiserver would not start; run init --update, with --kubernetes-version if that has changed`,
  );
}
