/** How soon a lock and an approval act behind the proxy, and what many of them cost a review. */
import { once } from 'node:events';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { Session } from '../src/access/session.js';
import { loadConfig } from '../src/config/load.js';
import { Child } from '../src/dev/child.js';
import { Cluster } from '../src/dev/cluster.js';
import { findPrograms, KUBERNETES } from '../src/dev/programs.js';
import { installAccess } from '../src/dev/sample-access.js';
import { grant, SAMPLE_ROLE } from '../src/dev/sample.js';
import type { Engine } from '../src/engine/engine.js';
import { APPROVALS, LOCKS, REQUESTS } from '../src/kubernetes/model/access-objects.js';
import { resourceAttributes } from '../src/kubernetes/model/target.js';
import { Connection } from '../src/kubernetes/client/connection.js';
import { freePort } from '../src/net/listen.js';
import { createContext } from '../src/review/context.js';
import { buildEngine } from '../src/runtime/build-engine.js';
import { PluginPool } from '../src/runtime/plugin-pool.js';
import { renderKubeconfig } from '../src/setup/kubeconfig.js';
import { writeFiles } from '../src/setup/write-files.js';
import { createLog } from '../src/support/log.js';
import { packageFile } from '../src/support/package-files.js';
import { format, markdownTable, ratios, spread } from './figures.js';
import { tokenOf, type Workbench } from './workbench.js';

const STREAMS = 500;
const OBJECTS = 10_000;
const USERS = 1000;
const REVIEWS_PER_ROUND = 50_000;
const GROUP = 'granted';

function configOf(port: number, kubeconfig: string): string {
  const roles = { [SAMPLE_ROLE]: { group: GROUP, maxDuration: '2h', approvals: 1 } };
  return JSON.stringify({
    version: 1,
    proxy: { listen: `127.0.0.1:${port}`, tls: { cert: 'pki/server.crt', key: 'pki/server.key' }, kubeconfig },
    kubernetes: { kubeconfig },
    plugins: {
      local: { builtin: 'static', config: { tokens: 'tokens.csv', rules: 'rules.yaml' } },
      locks: { builtin: 'locks' },
      grants: { builtin: 'grants', config: { roles } },
    },
    authentication: [{ plugin: 'local', enrich: [{ plugin: 'grants' }] }],
    authorization: [{ plugin: 'locks' }, { plugin: 'local' }],
  });
}

interface Scene {
  admin: Session;
  colleague: Session;
  /** Through the proxy, as user-0. */
  user: Session;
  streams: Connection;
}

/** When the user's requests start to succeed, or to fail. */
async function whenListing(user: Session, succeeds: boolean): Promise<number> {
  const resource = { apiVersion: 'v1', kind: 'ConfigMap', plural: 'configmaps', namespace: 'default' };
  while ((await user.list(resource).then(Boolean, () => false)) !== succeeds) await setTimeout(1);
  return performance.now();
}

/** Each time counts from just before the object is sent to the apiserver. */
async function timeRound({ admin, colleague, user, streams }: Scene): Promise<number[]> {
  const { metadata } = await user.create(REQUESTS, ['bench'], {
    user: 'user-0',
    role: SAMPLE_ROLE,
    duration: '1h',
    reason: 'bench',
  });
  const about = { request: metadata.name, requestUID: metadata.uid, role: SAMPLE_ROLE };
  const approvedAt = performance.now();
  await colleague.create(APPROVALS, ['bench'], { ...about, approver: 'colleague', decision: 'approve' });
  const worksAt = await whenListing(user, true);

  const watch = {
    path: '/api/v1/namespaces/default/configmaps',
    query: { watch: '1', resourceVersion: '0' },
    timeoutMs: 120_000,
  };
  const closings: Promise<unknown>[] = [];
  for (let count = 0; count < STREAMS; count++) closings.push(once((await streams.open(watch)).resume(), 'close'));
  // The proxy rests after the approval's change, and this measures a change that comes alone.
  await setTimeout(1000);
  const lockedAt = performance.now();
  const lock = await admin.create(LOCKS, ['bench'], { user: 'user-0' });
  const [refusedAt, endedAt] = await Promise.all([
    whenListing(user, false),
    Promise.all(closings).then(() => performance.now()),
  ]);

  await admin.remove(LOCKS, lock.metadata.name);
  await whenListing(user, true);
  await admin.remove(REQUESTS, metadata.name);
  await whenListing(user, false);
  return [refusedAt - lockedAt, endedAt - lockedAt, worksAt - approvedAt];
}

async function measureDelays({ dir, rounds }: Workbench): Promise<number[][]> {
  const cluster = await Cluster.prepare(join(dir, 'access'), await findPrograms(KUBERNETES, console.error));
  await cluster.start(['--authorization-mode=RBAC']);
  const ofAdmin = await cluster.kubeconfig({ username: 'admin', groups: ['system:masters'] });
  const ofColleague = await cluster.kubeconfig({ username: 'colleague' });
  await installAccess(cluster, ofAdmin);
  await grant(cluster, GROUP, { kind: 'Group', name: GROUP }, [
    { apiGroups: [''], resources: ['configmaps'], verbs: ['list', 'watch'] },
  ]);
  const port = await freePort();
  const kubeconfig = join(dir, 'access.kubeconfig');
  await writeFiles(dir, {
    'access.yaml': configOf(port, ofAdmin),
    'access.kubeconfig': renderKubeconfig({
      server: `https://127.0.0.1:${port}`,
      caFile: 'pki/ca.crt',
      user: { token: tokenOf(0) },
    }),
  });
  const proxy = new Child(process.execPath, [packageFile('dist/src/cli/main.js'), 'serve', '--config', 'access.yaml'], {
    cwd: dir,
  });
  const lifetime = new AbortController();
  const log = createLog('silent');
  const streams = new Connection({ kubeconfig, controller: 'bench', log, board: undefined, signal: lifetime.signal });
  const scene = {
    admin: new Session({ kubeconfig: ofAdmin }),
    colleague: new Session({ kubeconfig: ofColleague }),
    user: new Session({ kubeconfig }),
    streams,
  };
  await proxy.waitUntil(() => scene.user.whoAmI().then(Boolean));
  const times: number[][] = [];
  for (let round = 0; round < rounds; round++) times.push(await timeRound(scene));
  lifetime.abort();
  for (const session of [scene.admin, scene.colleague, scene.user]) session.close();
  await Promise.all([proxy.stop(), cluster.stop()]);
  return times;
}

/** Half of the locks are on users and half on groups, and every request is in force. None is about those who ask. */
function makeObjects(count: number): object[] {
  const object = ({ apiVersion, kind }: typeof LOCKS, name: string, spec: object): object => ({
    apiVersion,
    kind,
    metadata: { name, uid: name },
    spec,
  });
  return Array.from({ length: count }, (_, index) => `other-${index}`).flatMap((name, index) => [
    object(LOCKS, name, index % 2 ? { user: name } : { group: name }),
    object(REQUESTS, name, { user: name, role: SAMPLE_ROLE, duration: '2h', reason: 'bench' }),
    object(APPROVALS, name, {
      request: name,
      requestUID: name,
      role: SAMPLE_ROLE,
      approver: 'colleague',
      decision: 'approve',
    }),
  ]);
}

async function startEngine(dir: string, objects: readonly object[]): Promise<Engine> {
  const config = await loadConfig(join(dir, 'access.yaml'));
  for (const plugin of config.plugins.values())
    plugin.configured = (await plugin.configured?.withObjects?.(objects)) ?? plugin.configured;
  return buildEngine(config, new PluginPool(createLog('silent')));
}

/** Microseconds for a login and an access review, with no HTTP around them to hide a difference. */
async function timeReviews(engine: Engine): Promise<number> {
  const resource = resourceAttributes({ verb: 'get', resource: 'pods' });
  const started = performance.now();
  for (let count = 0; count < REVIEWS_PER_ROUND; count++) {
    const context = createContext({ purpose: 'review', id: 'bench' });
    const { verdict } = await engine.authenticate(
      { requestId: 'bench', token: tokenOf(count % USERS), audiences: [] },
      context,
    );
    const user = verdict.result === 'authenticated' ? verdict.user : undefined;
    const { result } = (await engine.authorize({ requestId: 'bench', user, resource }, context)).verdict;
    if (result !== 'allow') throw new Error(`wrong verdict: ${result}`);
  }
  return ((performance.now() - started) * 1000) / REVIEWS_PER_ROUND;
}

export async function measureAccess(bench: Workbench): Promise<string> {
  const times = await measureDelays(bench);
  const sides = [await startEngine(bench.dir, []), await startEngine(bench.dir, makeObjects(OBJECTS))].map(
    (engine) => ({ engine, costs: Array<number>() }),
  );
  for (let round = 0; round <= 2 * bench.rounds; round++) {
    for (const { engine, costs } of round % 2 ? sides.toReversed() : sides) {
      const cost = await timeReviews(engine);
      // The first round is the warm-up.
      if (round > 0) costs.push(cost);
    }
  }
  for (const { engine } of sides) engine.close();
  const [none = [], many = []] = sides.map(({ costs }) => costs);
  const delays = [
    'From a lock to the first 403',
    `From a lock to the end of ${STREAMS} watches`,
    'From an approval to the first success',
  ];
  return markdownTable(
    ['Measure', 'Median (range)'],
    [
      ...delays.map((name, index) => [`${name}, ms`, spread(times.map((own) => own[index] ?? NaN))]),
      ['A login and a review with no lock or request, µs', spread(none, 1)],
      [`With ${format(OBJECTS)} of each, as a ratio to that`, spread(ratios(many, none), 2)],
    ],
  );
}
