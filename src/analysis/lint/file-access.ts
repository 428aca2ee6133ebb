/** Whether the user that the bridge runs as can use the files that `check`, often as root, could. Only modes are read, not ACLs. */
import { existsSync } from 'node:fs';
import { realpath, stat } from 'node:fs/promises';
import { dirname, join, resolve, sep } from 'node:path';
import { type Config, listFiles } from '../../config/load.js';
import type { FrontModel } from '../../fronts/front.js';
import { isWithin } from '../../setup/needed-files.js';
import { readSettings, recoverSettings } from '../../setup/settings.js';
import type { Findings } from '../../support/findings.js';

const READ = 4;
const WRITE = 2;
const ENTER = 1;

export interface Account {
  uid: number;
  gid: number;
}

/** Whom the bridge runs as: the pod's user that `init` chose, or else whoever runs the check. */
export async function findAccount(
  configFile: string,
  fronts: readonly FrontModel[],
  findings: Findings,
): Promise<Account | undefined> {
  const dir = dirname(configFile);
  const settings = (await readSettings(dir)) ?? (await recoverSettings(dir).catch(() => undefined));
  const own = { uid: process.getuid?.() ?? 0, gid: process.getgid?.() ?? 0 };
  if (!fronts.some(({ readsFilesInPlace }) => readsFilesInPlace)) return settings ? undefined : own;
  if (settings) return settings.uid === own.uid ? own : { uid: settings.uid, gid: settings.uid };
  if (own.uid === 0)
    findings.warnings.push(
      'file access was judged for root; pass --user to judge it for the user that the bridge runs as',
    );
  return own;
}

async function may({ uid, gid }: Account, wanted: number, path: string): Promise<boolean> {
  const info = await stat(path);
  const granted = info.uid === uid ? info.mode >> 6 : info.gid === gid ? info.mode >> 3 : info.mode;
  return uid === 0 || (granted & wanted) === wanted;
}

/** The file, or the folder on the way to it, that stops the account. A pod mounts `home`, so what is above that does not count. */
async function findObstacle(account: Account, wanted: number, path: string, home: string): Promise<string | undefined> {
  const real = await realpath(path);
  if (!(await may(account, wanted, real))) return real;
  // The way to a link counts as well as the way to its target.
  for (const parent of [dirname(real), await realpath(dirname(path))]) {
    for (let dir = parent; dir !== sep && !`${home}${sep}`.startsWith(`${dir}${sep}`); dir = dirname(dir)) {
      if (!(await may(account, ENTER, dir))) return dir;
    }
  }
  return undefined;
}

async function describeWriteProblem(account: Account, file: string, home: string): Promise<string | undefined> {
  const exists = await stat(file).then(
    (info) => !info.isSocket(),
    () => false,
  );
  try {
    const obstacle = await (exists
      ? findObstacle(account, WRITE, file, home)
      : findObstacle(account, WRITE | ENTER, dirname(file), home));
    return (
      obstacle &&
      `uid ${account.uid}, as which the bridge runs, cannot write ${file} because of ${obstacle}; put it in run/, or chown that`
    );
  } catch {
    return `the folder of ${file} does not exist; create it`;
  }
}

/** What the bridge must be allowed on each file that it reads. Other checks report a file that cannot be loaded. */
async function findWantedAccess(configFile: string, config: Config): Promise<Map<string, number>> {
  const wanted = new Map([[resolve(configFile), READ]]);
  for (const file of listFiles(config)) {
    wanted.set(file.path, file.kind === 'folder' ? READ | ENTER : READ);
    const named = await file.findNamed?.(config.limits.file).catch(() => undefined);
    for (const path of named ?? []) wanted.set(resolve(path), READ);
  }
  return wanted;
}

export async function checkFileAccess(
  account: Account,
  configFile: string,
  config: Config,
  findings: Findings,
): Promise<void> {
  const { decisionLog, proxy, admin } = config;
  const home = await realpath(dirname(configFile));
  const who = `uid ${account.uid}, as which the bridge runs,`;
  if (!(await may(account, ENTER, home)))
    findings.warnings.push(`${home}: ${who} cannot enter this folder; run chmod 755 on it`);
  const hasStaticPod = existsSync(join(home, 'static-pod.yaml'));
  for (const [path, wanted] of await findWantedAccess(configFile, config)) {
    const real = await realpath(path).catch(() => undefined);
    // Under systemd such a file is fine, so this is no warning.
    if (hasStaticPod && real && !isWithin(home, real))
      findings.leftOut.push(`whether the bridge sees ${real}; the static pod of init mounts only ${home}`);
    const obstacle = await findObstacle(account, wanted, path, home).catch(() => undefined);
    if (obstacle) findings.errors.push(`${path}: ${who} cannot read it; run: chown ${account.uid} ${obstacle}`);
  }
  for (const [key, log] of Object.entries({ decisionLog, 'proxy.auditLog': proxy?.auditLog })) {
    const problem = log && log.file !== '-' && (await describeWriteProblem(account, log.file, home));
    if (problem) findings.errors.push(`${key}.file: ${problem}`);
  }
  const socketProblem = admin && (await describeWriteProblem(account, admin.socket.path, home));
  if (socketProblem) findings.warnings.push(`admin.socket: ${socketProblem}`);
}
