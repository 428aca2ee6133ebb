/** `check --offline` needs no file of a plugin that it cannot ask. Each such file that is there still has to load. */
import { access, constants } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { Config, PluginConfig } from '../../config/load.js';
import { type DeclaredFile, MissingFileError } from '../../files/read.js';
import { declareKubeconfig } from '../../net/kubeconfig.js';
import { readContext } from '../../net/kubeconfig-file.js';
import { loadTls, type TlsPaths } from '../../net/tls-files.js';
import { declareCertificates, declareKey, declareParsed } from '../../plugins/declared-files.js';
import { PluginPool } from '../../runtime/plugin-pool.js';
import type { Findings } from '../../support/findings.js';
import { createLog } from '../../support/log.js';

async function isReadable(path: string): Promise<boolean> {
  return access(path, constants.R_OK).then(
    () => true,
    () => false,
  );
}

/** Parses each file that is there, and returns the paths of the others. Undefined if one does not parse. */
async function parseEach(
  files: readonly DeclaredFile[],
  maxFileBytes: number,
  findings: Findings,
): Promise<string[] | undefined> {
  const absent: string[] = [];
  const errorsBefore = findings.errors.length;
  for (const file of files) {
    try {
      if (!(await isReadable(file.path))) throw new MissingFileError(file.path);
      await file.findNamed?.(maxFileBytes);
      await file.parse?.(maxFileBytes);
    } catch (error) {
      if (error instanceof MissingFileError && file.kind !== 'folder') absent.push(error.path);
      else if (file.kind === 'folder' && !(await isReadable(file.path))) absent.push(file.path);
      else findings.collect(error);
    }
  }
  return findings.errors.length > errorsBefore ? undefined : absent;
}

function declareTls({ ca, cert, key }: TlsPaths = {}): DeclaredFile[] {
  return [...declareCertificates(ca, cert), ...declareKey(key)];
}

/** Starts it as `serve` would, but with no network, and stops it again. */
async function tryStart(name: string, plugin: PluginConfig, config: Config, findings: Findings): Promise<void> {
  const { client, release } = await new PluginPool(createLog('silent'), { offline: true }).lease(name, plugin, config);
  const { problems, warnings } = client.status();
  release();
  findings.errors.push(...problems);
  findings.warnings.push(...warnings.map((warning) => `${name}: ${warning}`));
}

/** `unasked` are the plugins that the check does not start for their answers. */
export async function parsePresentFiles(
  config: Config,
  unasked: ReadonlySet<string>,
  findings: Findings,
): Promise<void> {
  const { server, proxy, kubernetes, plugins, limits } = config;
  for (const [name, plugin] of plugins) {
    if (!unasked.has(name)) continue;
    const absent = await parseEach(plugin.configured?.files ?? declareTls(plugin.tls), limits.file, findings);
    if (absent?.length === 0) await tryStart(name, plugin, config, findings).catch(findings.collect);
    findings.leftOut.push(
      absent?.length
        ? `plugin "${name}", since there is no ${absent.join(' or ')} to read`
        : `the answers of plugin "${name}", since it needs a key, a network or an endpoint`,
    );
  }
  for (const paths of [server && { ...server.tls, ca: server.tls.clientCA }, proxy?.tls]) {
    const absent = await parseEach(declareTls(paths), limits.file, findings);
    if (paths && absent?.length === 0) await loadTls(paths).catch(findings.collect);
  }
  await parseEach([proxy?.kubeconfig, kubernetes.kubeconfig].flatMap(declareKubeconfig), limits.file, findings);
}

/** The apiserver's own files, which lie beside bridge.yaml. The keys that they name are on its machine, and are not read. */
export async function parseWebhookKubeconfigs(configFile: string, config: Config, findings: Findings): Promise<void> {
  if (!config.server) return;
  const paths = ['authn-webhook.kubeconfig', 'authz-webhook.kubeconfig'].map((name) => join(dirname(configFile), name));
  const files = declareParsed(paths, (path) => readContext(path, (warning) => findings.warnings.push(warning)));
  await parseEach(files, config.limits.file, findings);
}
