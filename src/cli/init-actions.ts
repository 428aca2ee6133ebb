/** What each form of `init` does, and what it prints. */
import { join, resolve } from 'node:path';
import { loadConfig } from '../config/load.js';
import { renew } from '../setup/certificates.js';
import { init, initProxy } from '../setup/init.js';
import { PKI } from '../setup/pki-paths.js';
import { rotateCa, type RotationOptions } from '../setup/rotate-ca.js';
import { shellWord } from '../setup/shell-word.js';
import { update } from '../setup/update.js';
import { messageOf, UserError } from '../support/errors.js';
import { Findings } from '../support/findings.js';

export interface InitFlags {
  dir: string;
  host?: [string, ...string[]];
  port?: number;
  probePort?: number;
  cacheTtl?: number;
  kubernetesVersion?: number;
  exemptNamespace?: string[];
  exemptUser?: string[];
  image?: string;
  proxy?: true;
  force?: true;
  update?: true;
  narrow?: boolean;
  renew?: true;
  rotateCa?: 'begin' | 'switch' | 'finish';
}

const DEFAULT_CACHE_TTL_MS = 5000;

/** A client-side apply copies the Secret into an annotation, which holds only 256 KiB. */
const APPLY = 'kubectl apply --server-side --force-conflicts -k';

const KEEP_BY_PATCH = 'If you had set one of these yourself, set it again with a patch in kustomization.yaml.';

/** What each derived file needs before it takes effect. */
const NEXT_STEPS: [RegExp, string][] = [
  [/^authorization-config/, 'kube-apiserver reads authorization-config.yaml again by itself, within a minute.'],
  [
    /kubeconfig$/,
    'Restart kube-apiserver, which reads the kubeconfigs only when it starts. Change server.listen in bridge.yaml, or run init --renew --host, to fit them.',
  ],
  [/^static-pod/, "Copy static-pod.yaml to the kubelet's manifests, with any change that you had made there."],
  [/^(proxy-|kustomization)/, `Apply the folder again with ${APPLY}.`],
];

const exemptionsOf = (flags: InitFlags): { namespaces: string[]; users: string[] } => ({
  namespaces: flags.exemptNamespace ?? [],
  users: flags.exemptUser ?? [],
});

/** Some mistakes are in bridge.yaml, which an update never touches. It throws if they keep the pods from working. */
async function reviewManifests(dir: string, replacedValues: readonly string[]): Promise<string[]> {
  const { compareWithFolder } = await import('../analysis/lint/folder-lint.js');
  const configFile = join(dir, 'bridge.yaml');
  const findings = new Findings();
  await compareWithFolder({ config: configFile }, await loadConfig(configFile), findings);
  // No later run could tell of these, so they are shown even with an error.
  const replaced = replacedValues.length > 0 ? [...replacedValues, KEEP_BY_PATCH] : [];
  if (findings.errors.length > 0) {
    const lines = [...findings.errors, ...replaced];
    throw new UserError(`the manifests in ${dir} are written, but do not apply them yet:\n${lines.join('\n')}`);
  }
  return [...replaced, ...[...findings.warnings, ...findings.unjudged].map((warning) => `warning: ${warning}`)];
}

async function runUpdate(dir: string, flags: InitFlags): Promise<string> {
  const { port, probePort, image, narrow } = flags;
  const changes = {
    host: flags.host?.[0],
    port,
    probePort,
    image,
    narrow,
    cacheTtlMs: flags.cacheTtl,
    kubernetesMinor: flags.kubernetesVersion,
  };
  const { isProxy, changedFiles, replacedValues, newFlags } = await update(dir, {
    ...changes,
    exempt: exemptionsOf(flags),
  });
  const remarks = isProxy ? await reviewManifests(dir, replacedValues) : [];
  if (changedFiles.length === 0) return [...remarks, `${dir} is up to date.`].join('\n');
  return [
    ...remarks,
    `Updated ${changedFiles.join(', ')} in ${dir}.`,
    ...NEXT_STEPS.filter(([pattern]) => changedFiles.some((name) => pattern.test(name))).map(([, step]) => step),
    ...(newFlags ? [`Give kube-apiserver these flags:\n\n  ${newFlags.join('\n  ')}`] : []),
  ].join('\n');
}

async function readLastReview(dir: string): ReturnType<RotationOptions['readLastReview']> {
  const { callAdmin } = await import('../fronts/admin/client.js');
  try {
    return await callAdmin({ config: join(dir, 'bridge.yaml') }, (admin) => admin.status({}));
  } catch (error) {
    throw new UserError(
      `cannot tell whether the apiserver uses its new certificate: ${messageOf(error)}; or pass --force`,
    );
  }
}

async function runFirst(dir: string, flags: InitFlags): Promise<string> {
  const port = flags.port ?? (flags.proxy ? 8443 : 9443);
  const common = {
    dir,
    hosts: flags.host ?? (['127.0.0.1'] as const),
    port,
    probePort: flags.probePort ?? (port === 65535 ? port - 1 : port + 1),
    image: flags.image,
    force: flags.force ?? false,
  };
  if (flags.proxy) {
    await initProxy(common);
    return `Wrote ${dir}. Add your plugins to bridge.yaml, and start the proxy in the cluster with:

  kube-auth-bridge init --update --dir ${shellWord(dir)}
  ${APPLY} ${shellWord(dir)}

Its users need ${PKI.ca.cert}, and must reach it as ${common.hosts.join(' or ')}.`;
  }
  const settings = {
    cacheTtlMs: flags.cacheTtl ?? DEFAULT_CACHE_TTL_MS,
    kubernetesMinor: flags.kubernetesVersion,
    exempt: exemptionsOf(flags),
  };
  return `Wrote ${dir}. Copy static-pod.yaml to the kubelet's manifests, or start the bridge with:

  kube-auth-bridge serve --config ${shellWord(join(dir, 'bridge.yaml'))}

Then give kube-apiserver these flags, and remove its --authorization-mode (kubeadm/ has them too):

  ${(await init({ ...common, ...settings })).join('\n  ')}`;
}

export async function runInit(flags: InitFlags): Promise<string> {
  const dir = resolve(flags.dir);
  if (flags.renew) return `Renewed the certificates in ${dir}/pki until ${await renew(dir, flags.host)}.`;
  if (flags.rotateCa)
    return rotateCa(flags.rotateCa, { dir, force: flags.force ?? false, readLastReview: () => readLastReview(dir) });
  return flags.update ? runUpdate(dir, flags) : runFirst(dir, flags);
}
