import { join } from 'node:path';
import { BRIDGE_USER } from '../kubernetes/model/exemptions.js';
import { freePort } from '../net/listen.js';
import { Bridge } from '../runtime/bridge.js';
import { init } from '../setup/init.js';
import { writeFiles } from '../setup/write-files.js';
import { createLog } from '../support/log.js';
import { packageFile } from '../support/package-files.js';
import { Child } from './child.js';
import { Cluster } from './cluster.js';
import { openFolder } from './folder.js';
import { findPrograms, KUBERNETES } from './programs.js';
import {
  curlSuggestions,
  kubectlSuggestions,
  type OwnPlugin,
  prepareProxy,
  type Sample,
  sampleFiles,
} from './sample.js';
import { accessSuggestions, installAccess } from './sample-access.js';

export interface DevOptions {
  cluster?: boolean;
  /** Run the proxy before the cluster, in place of the webhooks. */
  proxy?: boolean;
  own?: OwnPlugin | undefined;
  /** Where to keep the files. */
  dir?: string;
}

/** Starts a bridge to try out. All of it but a chosen folder goes when the process exits. */
export async function startDev(options: DevOptions, print: (text: string) => void): Promise<void> {
  const program = options.cluster || options.proxy ? await findPrograms(KUBERNETES, print) : undefined;
  const { dir, token, kept } = await openFolder(options.dir);
  const sample: Sample = { dir, token, own: options.own, port: await freePort(), probePort: await freePort() };
  const exempt = { namespaces: [], users: [] };
  const flags = await init({
    ...sample,
    hosts: ['127.0.0.1'],
    cacheTtlMs: 0,
    kubernetesMinor: 34,
    exempt,
    force: true,
  });
  if (program) print('Starting etcd and kube-apiserver...');
  const cluster = program && (await Cluster.prepare(join(dir, 'cluster'), program));
  sample.kubeconfig = await cluster?.kubeconfig({ username: BRIDGE_USER }, 'bridge');
  await writeFiles(dir, { ...sampleFiles(sample), ...kept });
  const proxyKubeconfig = cluster && options.proxy ? await prepareProxy(sample, cluster, kept) : undefined;

  const serveStatic = ['plugin', 'serve', 'static', '--config', 'static.yaml', '--listen', 'unix:static.sock'];
  const plugin = new Child(process.execPath, [packageFile('dist/src/cli/main.js'), ...serveStatic], { cwd: dir });
  await plugin.waitUntil(() => plugin.output.includes('"listening"'));
  plugin.process.stderr?.pipe(process.stderr);
  let suggestions = curlSuggestions(sample);
  // With the cluster up first, the bridge has no failed watch to report. The apiserver asks it nothing about itself.
  if (cluster) {
    if (!proxyKubeconfig) await cluster.start(flags);
    const admin = await cluster.kubeconfig({ username: 'admin', groups: ['system:masters'] }, 'admin');
    const developer = proxyKubeconfig ?? (await cluster.kubeconfig({ token: sample.token }, 'dev-user'));
    const colleague = await cluster.kubeconfig({ username: 'colleague' }, 'colleague');
    await installAccess(cluster, admin);
    const kubectl = cluster.program('kubectl');
    suggestions = [
      ...kubectlSuggestions(kubectl, developer),
      ...accessSuggestions(kubectl, { admin, developer, colleague }),
    ];
  }
  const bridge = await Bridge.start(join(dir, 'bridge.yaml'), createLog());
  await plugin.waitUntil(() => bridge.ready);
  if (options.own) print(`\nYour plugin, "mine", is asked to ${options.own.roles.join(' and ')}.`);
  print(
    `\nThe bridge is running, with the static plugin in a second process. In another terminal, try:\n\n${suggestions.join('\n')}`,
  );
  print(
    `Edits to rules.yaml and tokens.csv in ${dir} apply at once; decisions.jsonl there logs each review.\nPress Ctrl-C to stop.`,
  );
}
