/** Locks and grants in the sample cluster. */
import { setTimeout } from 'node:timers/promises';
import { ACCESS_GROUP, APPROVALS, REQUESTS, ROLES } from '../kubernetes/model/access-objects.js';
import { shellWord } from '../setup/shell-word.js';
import { UserError } from '../support/errors.js';
import { packageFile } from '../support/package-files.js';
import { Child } from './child.js';
import type { Cluster } from './cluster.js';
import { grant, SAMPLE_ROLE } from './sample.js';

/** The plugin trusts no request from the admission policy's first five seconds. */
const SETTLING_MS = 5000;

export interface SampleKubeconfigs {
  admin: string;
  developer: string;
  colleague: string;
}

export async function installAccess(cluster: Cluster, admin: string): Promise<void> {
  const args = [
    '--kubeconfig',
    admin,
    '--cache-dir',
    `${cluster.dir}/cache`,
    'apply',
    '-k',
    packageFile('deploy/access'),
  ];
  const kubectl = new Child(cluster.program('kubectl'), args);
  if ((await kubectl.exited) !== 0) throw new UserError(`cannot install deploy/access: ${kubectl.output}`);
  const settled = setTimeout(SETTLING_MS);
  const apiGroups = [ACCESS_GROUP];
  const rulesFor = (verb: string): object[] => [
    { apiGroups, resources: [REQUESTS.plural, APPROVALS.plural], verbs: ['create', 'get', 'list', 'watch'] },
    { apiGroups, resources: [ROLES], resourceNames: [SAMPLE_ROLE], verbs: [verb] },
  ];
  await grant(cluster, 'requesters', { kind: 'Group', name: 'developers' }, rulesFor('request'));
  await grant(cluster, 'approvers', { kind: 'User', name: 'colleague' }, rulesFor('approve'));
  await settled;
}

export function accessSuggestions(
  kubectlProgram: string,
  { admin, developer, colleague }: SampleKubeconfigs,
): string[] {
  const join = (...words: string[]): string => words.map(shellWord).join(' ');
  const bridge = (words: string, kubeconfig: string): string =>
    join(process.execPath, packageFile('dist/src/cli/main.js'), ...words.split(' '), '--kubeconfig', kubeconfig);
  const kubectl = (words: string, kubeconfig: string): string =>
    join(kubectlProgram, '--kubeconfig', kubeconfig, ...words.split(' '));
  const newest = kubectl(`get ${REQUESTS.plural} --sort-by .metadata.creationTimestamp -o name`, colleague);
  return [
    ['Ask for access to secrets', bridge(`access request ${SAMPLE_ROLE} --for 10m --reason incident`, developer)],
    ['A colleague approves', `${bridge('access approve', colleague)} "$(${newest} | tail -1)"`],
    [
      'Now it works, though the apiserver may keep the old login for 10 s',
      `for try in 1 2 3 4 5 6 7 8; do ${kubectl('get secrets', developer)} && break; sleep 2; done`,
    ],
    ['Lock the developer out', bridge('lock add --user dev-user --for 10m --message leaving', admin)],
    ['Nothing works now', kubectl('get --raw /api', developer)],
    ['Remove the lock', bridge('lock remove --user dev-user', admin)],
  ].map(([title, command]) => `# ${title}\n${command}\n`);
}
