/** Compares the bridge.yaml of `init --proxy` with the manifests beside it, which decide what its pods get. */
import { existsSync, statSync } from 'node:fs';
import { basename, dirname, join, normalize, relative, resolve } from 'node:path';
import { type Config, listFiles } from '../../config/load.js';
import { readOptionalText, readText } from '../../files/read.js';
import { isLoopback } from '../../net/address.js';
import { isWithin, listNeededFiles, type NeededFiles } from '../../setup/needed-files.js';
import { DEPLOYMENT_FILE, KUSTOMIZATION_FILE, type ProxyFolder, readProxyFolder } from '../../setup/proxy-folder.js';
import { MOUNT, RBAC_FILE } from '../../setup/proxy-manifests.js';
import { ExplainedError } from '../../support/errors.js';
import { Findings } from '../../support/findings.js';
import { type Manifest, parseManifests } from '../cluster/manifests.js';
import { findStrayCedarFiles, looksLikeCedar, looksLikePolicy, SUBFOLDER_ADVICE } from './idle-policies.js';
import { findAbsolutePaths } from './pod-layout.js';
import { type DeployedPod, findControllersWithoutRights, lintPod } from './pod-lint.js';
import { assertFitsObject, findMount, listMounts } from './pod-mounts.js';
import { findBridgePods } from './pod-objects.js';

const PATCHING_KEYS = ['patches', 'patchesStrategicMerge', 'patchesJson6902', 'components', 'transformers'];
const MAX_FILES_SHOWN = 10;
const UPDATE = 'run init --update';
const CHECK_RENDERED = 'give the output of kubectl kustomize to check --manifests';

async function readOwnManifests(dir: string): Promise<Manifest[]> {
  const manifests: Manifest[] = [];
  for (const file of [RBAC_FILE, DEPLOYMENT_FILE].map((name) => join(dir, name)))
    manifests.push(...parseManifests(file, (await readOptionalText(file)) ?? ''));
  return manifests;
}

function* findListFaults(dir: string, folder: ProxyFolder, { files, emptyFolders }: NeededFiles): Generator<string> {
  const sourceByPath = new Map(folder.mounted.map(({ source, path }) => [path, source]));
  const lacking = [
    ...files.filter((path) => sourceByPath.get(path) !== path),
    ...emptyFolders.filter((path) => !folder.mounted.some((file) => isWithin(path, file.path))),
  ];
  for (const path of lacking.slice(0, MAX_FILES_SHOWN))
    yield `${join(dir, path)}: bridge.yaml needs it, but the manifests do not give it to the pods; ${UPDATE}`;
  if (lacking.length > MAX_FILES_SHOWN) yield `and ${lacking.length - MAX_FILES_SHOWN} more files that the pods lack`;
  const gone = folder.sources.find((source) => !files.includes(source) && !existsSync(join(dir, source)));
  if (gone) yield `${join(dir, KUSTOMIZATION_FILE)}: lists ${gone}, which is gone; ${UPDATE}`;
  if (!folder.kustomization.resources.some((path) => normalize(path) === DEPLOYMENT_FILE))
    yield `${join(dir, KUSTOMIZATION_FILE)}: its resources lack ${DEPLOYMENT_FILE}, so no new file reaches the pods; ${UPDATE}`;
  if (folder.hasDanglingMount)
    yield `${join(dir, DEPLOYMENT_FILE)}: mounts a file that ${KUSTOMIZATION_FILE} does not list; ${UPDATE}`;
}

/** An absolute path into the folder works on this machine, and leads nowhere in a pod. */
async function findLocalPaths(dir: string, config: Config): Promise<string[]> {
  const declared = listFiles(config).filter(({ path }) => isWithin(dir, path));
  const naming = declared.filter((file) => file.findNamed && file.kind !== 'folder').map(({ path }) => path);
  const faults: string[] = [];
  for (const file of dir === MOUNT ? [] : [join(dir, 'bridge.yaml'), ...naming.filter((path) => existsSync(path))]) {
    for (const { path } of findAbsolutePaths(await readText(file))) {
      if (isWithin(dir, path))
        faults.push(`${file}: the pods have no ${path}; write ${relative(dirname(file), path) || '.'} in its place`);
    }
  }
  return faults;
}

/** What a patch could have changed. */
async function lintPatchable(
  deployed: DeployedPod,
  manifests: readonly Manifest[],
  config: Config,
  { outside }: NeededFiles,
): Promise<Findings> {
  const findings = new Findings();
  lintPod(deployed, config, findings);
  for (const path of outside) {
    if (findMount(deployed.mounts, path)?.isOpaque) findings.leftOut.push(`whether the pods have ${path}`);
    else findings.errors.push(`${path}: is outside the folder, so the pods do not get it; move it in, or mount it`);
  }
  for (const controller of await findControllersWithoutRights(deployed.pod, manifests, config))
    findings.errors.push(`${RBAC_FILE} lacks the rights of the controller "${controller}"; ${UPDATE}`);
  return findings;
}

/** A repository of policy may rightly lack the keys and tokens, and yet cannot be applied without them. */
function describeAbsentSources(dir: string, { sources }: ProxyFolder, { files }: NeededFiles): string[] {
  return sources
    .filter((source) => files.includes(source) && !existsSync(join(dir, source)))
    .slice(0, MAX_FILES_SHOWN)
    .map(
      (source) =>
        `${join(dir, source)}: is not there, so kubectl cannot apply the folder; restore it or correct bridge.yaml, or for tokens write an empty file to revoke them all`,
    );
}

/** `isShared` says that a sidecar mounts the same files, and may be what reads one. */
async function describeIdleFiles(
  dir: string,
  { mounted }: ProxyFolder,
  { files }: NeededFiles,
  isShared: boolean,
): Promise<string[]> {
  const unread = isShared ? [] : mounted.filter(({ path }) => !files.includes(path) && looksLikePolicy(path));
  const used = [...files, ...mounted.map(({ source }) => source)].map((path) => join(dir, path));
  const idle = [
    ...unread.map(({ source }) => join(dir, source)).filter((file) => existsSync(file)),
    ...(await findStrayCedarFiles(dir, used)),
  ];
  const lines = idle.slice(0, MAX_FILES_SHOWN).map((file) => {
    const why = looksLikeCedar(file) ? ` (${SUBFOLDER_ADVICE})` : '';
    return `${file}: bridge.yaml does not lead to it, so it is not in force${why}; name it there, or move it`;
  });
  return idle.length > lines.length
    ? [...lines, `and ${idle.length - lines.length} more files that are not in force`]
    : lines;
}

async function compare(dir: string, config: Config, offline: boolean, findings: Findings): Promise<void> {
  const folder = await readProxyFolder(dir);
  const needed = await listNeededFiles(dir, config, folder.sources).catch((error: unknown) => {
    if (!(error instanceof ExplainedError)) throw error;
    findings.unjudged.push(`whether the pods get every file could not be judged: ${error.message}`);
  });
  if (!needed) return;
  findings.errors.push(...findListFaults(dir, folder, needed), ...(await findLocalPaths(dir, config)));
  if (!offline) findings.warnings.push(...describeAbsentSources(dir, folder, needed));

  const manifests = await readOwnManifests(dir);
  const [pod] = findBridgePods(manifests);
  if (!pod) {
    findings.errors.push(`${join(dir, DEPLOYMENT_FILE)}: has no pod that runs the bridge; ${UPDATE}`);
    return;
  }
  // The folder's own Secret is not among the manifests, and yet all that it holds is known.
  const mounts = listMounts(pod, manifests).map((mount) => ({
    ...mount,
    isOpaque: mount.isOpaque && mount.path !== MOUNT,
  }));
  findings.warnings.push(
    ...(await describeIdleFiles(dir, folder, needed, findMount(mounts, MOUNT)?.isShared ?? false)),
  );
  const hidden = needed.files.find((path) => findMount(mounts, join(MOUNT, path))?.path !== MOUNT);
  if (hidden)
    findings.unjudged.push(`${join(dir, hidden)}: the pods have another volume in its place; ${CHECK_RENDERED}`);
  const toPodPath = (path: string): string => (isWithin(dir, path) ? join(MOUNT, relative(dir, path)) : path);
  const { errors, warnings, leftOut } = await lintPatchable({ pod, mounts, toPodPath }, manifests, config, needed);
  findings.leftOut.push(...leftOut);
  if (PATCHING_KEYS.some((key) => Object.hasOwn(folder.kustomization, key))) {
    findings.leftOut.push(`the patches in ${KUSTOMIZATION_FILE}; ${CHECK_RENDERED}`);
    findings.unjudged.push(...[...errors, ...warnings].map((fault) => `unless a patch mends it: ${fault}`));
  } else {
    findings.errors.push(...errors);
    findings.warnings.push(...warnings);
  }
  const sizes = folder.sources.map((source) => statSync(join(dir, source), { throwIfNoEntry: false })?.size ?? 0);
  assertFitsObject(
    `the Secret of ${join(dir, KUSTOMIZATION_FILE)}`,
    sizes.reduce((sum, size) => sum + size, 0),
  );
}

/** False if there is nothing to compare, since this is no such folder or its proxy runs outside a pod. */
export async function compareWithFolder(
  { config: configFile, offline = false }: { config: string; offline?: boolean },
  config: Config,
  findings: Findings,
): Promise<boolean> {
  const dir = dirname(resolve(configFile));
  const { proxy } = config;
  if (!proxy || !existsSync(join(dir, DEPLOYMENT_FILE))) return false;
  if (!existsSync(join(dir, KUSTOMIZATION_FILE)) || basename(configFile) !== 'bridge.yaml') {
    findings.leftOut.push(`the manifests, which are compared only with a bridge.yaml beside ${KUSTOMIZATION_FILE}`);
    return false;
  }
  if (proxy.kubeconfig && isLoopback(proxy.listen.host)) {
    findings.leftOut.push('the manifests, since a proxy on loopback with a kubeconfig runs in no pod');
    return false;
  }
  const own = new Findings();
  await compare(dir, config, offline, own).catch(own.collect);
  // A proxy with a kubeconfig may be one that runs outside the cluster, and has no use for the manifests.
  findings[proxy.kubeconfig ? 'warnings' : 'errors'].push(...own.errors);
  findings.warnings.push(...own.warnings);
  findings.unjudged.push(...own.unjudged);
  findings.leftOut.push(...own.leftOut);
  return true;
}
