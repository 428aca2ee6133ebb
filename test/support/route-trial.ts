/** Compares `prove` with the reference for routes, on small clusters. */
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { loadCluster } from '../../src/analysis/cluster/cluster-model.js';
import { acceptanceSchema } from '../../src/analysis/proof/accepted.js';
import { loadPolicy } from '../../src/analysis/proof/policy.js';
import { proveFor } from '../../src/analysis/proof/prove.js';
import { judgeRequest, Simulation } from '../../src/analysis/simulation.js';
import { NO_FRONT } from '../../src/fronts/catalog.js';
import { createContext } from '../../src/review/context.js';
import { save } from './policy-files.js';
import { saveChain } from './proofs.js';
import { findWay } from './route-reference.js';
import { drawWorld, manifestsOf } from './route-worlds.js';

/** A few worlds would otherwise take longer than all the rest. */
const WORK_LIMIT = 60_000;

const silence = async () => ({ result: 'no_opinion', plugin: '', reason: '' });

/** The engine does not see RBAC, so each question is put to it once for all clusters. */
function judgeOf({ engine, front }) {
  const known = new Map();
  const askEngine = async (question) => {
    const { user, resource: asked } = question;
    const key = `${user.username} ${user.groups.join()} ${asked.verb} ${asked.apiGroup} ${asked.resource}/${asked.subresource} ${asked.namespace}/${asked.name}`;
    if (!known.has(key))
      known.set(key, await engine.authorize(question, createContext({ purpose: 'offline', id: '' })));
    return known.get(key).verdict;
  };
  return async (request, rbac, goesRound) =>
    (await judgeRequest(goesRound ? NO_FRONT : front, rbac, request, goesRound ? silence : askEngine)).result ===
    'allow';
}

class Trial {
  constructor(dir, config, real) {
    Object.assign(this, { dir, config, real, allows: judgeOf(real) });
  }

  findWay(world) {
    const { verbs, resources } = world.goal;
    const manifests = manifestsOf(world);
    return findWay({
      ...world,
      allows: this.allows,
      goal: { verb: verbs[0], apiVersion: 'v1', resource: resources[0], namespace: 'prod', name: 'db' },
      roles: manifests.filter(({ kind }) => kind.endsWith('Role')),
      bindings: manifests.filter(({ kind }) => kind.endsWith('Binding')),
    });
  }

  async prove(world) {
    const { dir, config, real } = this;
    const items = manifestsOf(world);
    const cluster = await loadCluster([save({ apiVersion: 'v1', kind: 'List', items }, 'rbac.json', dir)]);
    this.policy ??= await loadPolicy({ config }, cluster);
    const file = {
      guarantees: [{ ...world.guarantee, name: 'it', place: '' }],
      accept: world.accept.map((entry) => acceptanceSchema.parse({ ...entry, reason: 'drawn' })),
      workloads: [],
    };
    const simulation = new Simulation(real.engine, real.fronts, cluster.rbac, real.clock);
    const [{ result, reason }] = (await proveFor(file, cluster, this.policy, simulation, { workLimit: WORK_LIMIT }))
      .guarantees;
    return { result: result === 'unknown' && reason.includes('narrow it') ? 'outOfWork' : result, reason };
  }

  /** The world with no grant that its way can do without, so that no second way hides a fault. */
  async pare(given) {
    let world = given;
    for (const grant of given.grants) {
      const less = { ...world, grants: world.grants.filter((other) => other !== grant) };
      if (less.grants.length > 0 && (await this.findWay(less))) world = less;
    }
    return world;
  }

  async judge(world, tally) {
    const way = await this.findWay(world);
    // The trial of direct requests has those.
    if (way?.length === 1) return undefined;
    const { result } = await this.prove(world);
    tally[way ? 'open' : 'closed'][result]++;
    if (way) tally.lengths[way.length] = (tally.lengths[way.length] ?? 0) + 1;
    if (way && result === 'holds') tally.faults.push({ ...world, way });
    return way;
  }
}

export const newTally = () => ({
  /** What `prove` said, by whether the reference found a way. */
  open: { holds: 0, broken: 0, unknown: 0, outOfWork: 0 },
  closed: { holds: 0, broken: 0, unknown: 0, outOfWork: 0 },
  /** The open worlds, by the number of requests that have to follow one another. */
  lengths: {},
  faults: [],
});

export async function trySeed(seed, tally) {
  const world = { seed, ...drawWorld(seed) };
  const dir = mkdtempSync(join(tmpdir(), 'kab-routes-'));
  let real;
  try {
    const config = saveChain([{ rules: world.rules }], world.front, dir);
    real = await Simulation.start({ config }, undefined);
    const trial = new Trial(dir, config, real);
    if (!(await trial.judge(world, tally))) return;
    const pared = await trial.pare(world);
    if (pared !== world) await trial.judge(pared, tally);
  } finally {
    real?.close();
    rmSync(dir, { recursive: true });
  }
}
