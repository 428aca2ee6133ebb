/** What the proxy's manifests must hold for the bridge.yaml beside them. */
import { existsSync } from 'node:fs';
import { basename, join } from 'node:path';
import { loadConfig } from '../config/load.js';
import { UserError } from '../support/errors.js';
import { listPodControllers, loadControllerObjects } from './controllers.js';
import { assertMountable, listNeededFiles } from './needed-files.js';
import { readProxyFolder } from './proxy-folder.js';
import { CONTROLLER_OWNER, fitGracePeriod, type ProxyContents } from './proxy-manifests.js';
import { describeSecret } from './proxy-secret.js';

/** `derivedBefore` are the files that bridge.yaml needed last time. Any other that is listed was added by hand, and stays. */
export async function deriveProxyContents(
  dir: string,
  derivedBefore: readonly string[],
): Promise<ProxyContents & { derived: string[] }> {
  const configFile = join(dir, 'bridge.yaml');
  const config = await loadConfig(configFile);
  if (!config.proxy)
    throw new UserError(`${configFile}: has no proxy section, and this is the proxy's folder; add one`);
  const present = await readProxyFolder(dir);
  const { files, emptyFolders } = await listNeededFiles(dir, config, present.sources);
  const added = present.mounted.filter(
    ({ source, path }) =>
      !files.includes(path) &&
      !derivedBefore.includes(path) &&
      basename(path) !== '.keep' &&
      existsSync(join(dir, source)),
  );
  const mounted = [...files.map((path) => ({ source: path, path })), ...added];
  for (const { source } of mounted) await assertMountable(dir, source);

  const controllers: object[] = [];
  for (const name of await listPodControllers(config))
    controllers.push(...(await loadControllerObjects(name, CONTROLLER_OWNER)));
  return {
    secret: describeSecret(mounted, emptyFolders),
    controllers,
    graceSeconds: fitGracePeriod(config.proxy),
    present,
    derived: files,
  };
}
