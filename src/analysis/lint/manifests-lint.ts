/** `check --manifests`: whether each pod that runs the bridge has the files and rights that its bridge.yaml needs. */
import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { type Config, listFiles } from '../../config/load.js';
import { type DeclaredFile, MissingFileError } from '../../files/read.js';
import { checkTls } from '../../fronts/tls-check.js';
import { isOptional, isWithin } from '../../setup/needed-files.js';
import { ExplainedError, UserError } from '../../support/errors.js';
import type { Findings } from '../../support/findings.js';
import { type Manifest, readManifests } from '../cluster/manifests.js';
import { looksLikeCedar, looksLikePolicy, SUBFOLDER_ADVICE } from './idle-policies.js';
import { PodLayout } from './pod-layout.js';
import { findControllersWithoutRights, lintPod } from './pod-lint.js';
import { findMount, listMounts } from './pod-mounts.js';
import { findBridgePods } from './pod-objects.js';

const MAX_PODS = 64;

export interface RenderedBridges {
  manifests: Manifest[];
  layouts: PodLayout[];
}

/** Each pod gets a folder of `scratch`, named by its place in the list. */
export async function findRenderedBridges(path: string, scratch: string): Promise<RenderedBridges> {
  let manifests: Manifest[] = [];
  for await (const ofFile of readManifests(path)) manifests = manifests.concat(ofFile);
  const pods = findBridgePods(manifests);
  const source = path === '-' ? 'standard input' : path;
  if (pods.length === 0) {
    throw new UserError(
      `${source}: has no pod with a container "bridge" that runs "serve --config"; give the output of helm template or kubectl kustomize, and see whether that command failed`,
    );
  }
  if (pods.length > MAX_PODS) throw new UserError(`${source}: has over ${MAX_PODS} bridges; check them in parts`);
  const layouts = pods.map((pod, index) => new PodLayout(join(scratch, `${index}`), pod, listMounts(pod, manifests)));
  return { manifests, layouts };
}

/** The files that this one names, as far as it can be read. `absent` is one that it cannot do without. */
async function findNamed(file: DeclaredFile, maxFileBytes: number): Promise<{ named: string[]; absent?: string }> {
  try {
    return { named: (await file.findNamed?.(maxFileBytes)) ?? [] };
  } catch (error) {
    if (error instanceof MissingFileError) return { named: [], absent: error.path };
    if (error instanceof ExplainedError) return { named: [] };
    throw error;
  }
}

/** Returns the container's paths of all that the bridge reads. */
async function checkFilesArePresent(layout: PodLayout, config: Config, findings: Findings): Promise<Set<string>> {
  const { pod, toPodPath } = layout;
  const read = new Set([pod.configPath]);
  const lookFor = (path: string, mayBeAbsent: boolean): boolean => {
    read.add(toPodPath(path));
    if (layout.holds(path) && existsSync(path)) return true;
    if (layout.isOpaque(path)) findings.leftOut.push(`${toPodPath(path)}, which the manifests do not hold`);
    else if (!mayBeAbsent || !layout.holds(path))
      findings.errors.push(
        `${toPodPath(path)}: the configuration names it, but the pods of ${pod.title} would not have it; correct the path, add it to the chart's files, or run init --update`,
      );
    return false;
  };
  for (const file of listFiles(config)) {
    if (!lookFor(file.path, isOptional(file))) continue;
    const { named, absent } = await findNamed(file, config.limits.file);
    for (const path of named) lookFor(path, true);
    if (absent) lookFor(absent, false);
  }
  return read;
}

function lintIdleFiles(layout: PodLayout, config: Config, read: ReadonlySet<string>, findings: Findings): void {
  const stores = listFiles(config).flatMap(({ kind, path }) => (kind === 'folder' ? [layout.toPodPath(path)] : []));
  for (const path of layout.files.keys()) {
    const mount = findMount(layout.mounts, path);
    if (read.has(path) && mount?.isFrozen)
      findings.warnings.push(
        `${path}: is mounted with a subPath, so no edit of it reaches a running pod; mount its folder`,
      );
    if (read.has(path) || mount?.isShared || !looksLikePolicy(path)) continue;
    const idle = `${path}: the pods have it, but bridge.yaml does not lead to it, so it is not in force`;
    // Helm shows nothing of a hook that passes, and such a file was surely meant to be read.
    if (looksLikeCedar(path) && !stores.includes(dirname(path)) && stores.some((store) => isWithin(store, path)))
      findings.errors.push(`${idle} (${SUBFOLDER_ADVICE}); move it up, or give its folder a store`);
    else findings.warnings.push(`${idle}; name it there, or remove it`);
  }
}

/** False if a file is missing, so that the policy cannot be judged. */
export async function checkRenderedPod(
  layout: PodLayout,
  manifests: readonly Manifest[],
  config: Config,
  findings: Findings,
): Promise<boolean> {
  const read = await checkFilesArePresent(layout, config, findings);
  const hasAllFiles = findings.errors.length === 0;
  lintIdleFiles(layout, config, read, findings);
  lintPod(layout, config, findings);
  for (const controller of await findControllersWithoutRights(layout.pod, manifests, config)) {
    findings.errors.push(
      `${layout.pod.title} runs the controller "${controller}", but the manifests give its account no rights for that; add ${controller} to the chart's controllers, or run init --update`,
    );
  }
  const tls = config.proxy?.tls;
  if (hasAllFiles && tls && existsSync(tls.cert) && existsSync(tls.key))
    await checkTls(tls, findings).catch(findings.collect);
  return hasAllFiles;
}
