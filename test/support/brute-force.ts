/** Compares `prove` and `diff` with the real engine's answer to every question of a small world. */
import assert from 'node:assert/strict';
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { loadCluster } from '../../src/analysis/cluster/cluster-model.js';
import { compareSides } from '../../src/analysis/proof/diff/rights-diff.js';
import { loadPolicy } from '../../src/analysis/proof/policy.js';
import { proveFor } from '../../src/analysis/proof/prove.js';
import { judgeRequest, Simulation } from '../../src/analysis/simulation.js';
import { NO_FRONT } from '../../src/fronts/catalog.js';
import { covers, namesUser, reaches } from '../../src/kubernetes/model/request-set.js';
import { Rbac } from '../../src/kubernetes/model/rbac.js';
import { parseProxyName, resourceAttributes } from '../../src/kubernetes/model/target.js';
import { createContext } from '../../src/review/context.js';
import { matchesPattern } from '../../src/support/text.js';
import { binding, clusterRole, save } from './policy-files.js';
import { saveChain } from './proofs.js';
import { NOW, person, universeOf } from './small-worlds.js';

const isBuiltIn = ({ username }) => /^system:(anonymous|serviceaccount:)/.test(username);

function loadGrants(dir, grants) {
  const items = grants.flatMap(({ subject, rule, namespace }, index) => [
    clusterRole(`r${index}`, rule),
    binding(`r${index}`, subject, namespace),
  ]);
  return loadCluster([save({ apiVersion: 'v1', kind: 'List', items }, 'rbac.json', dir)]);
}

/** Keeps one result for each person, request and time. The first two are told apart by identity. */
function remembering(compute) {
  const byUser = new WeakMap();
  return (user, request, at) => {
    if (!byUser.has(user)) byUser.set(user, new Map());
    const byRequest = byUser.get(user);
    if (!byRequest.has(request)) byRequest.set(request, new Map());
    const byTime = byRequest.get(request);
    if (!byTime.has(at)) byTime.set(at, compute(user, request, at));
    return byTime.get(at);
  };
}

/** The real engine behind its front. It does not see RBAC, so each question is put to it once for all clusters. */
async function startChain(dir, chain, frontName, cluster) {
  mkdirSync(dir);
  const config = saveChain(chain, frontName, dir);
  const real = await Simulation.start({ config }, undefined);
  const askEngine = async (question) =>
    (await real.engine.authorize(question, createContext({ purpose: 'offline', id: '' }))).verdict;
  const hear = remembering(async (user, request, at) => {
    // Behind the proxy, these log in at the apiserver itself.
    const front = frontName === 'proxy' && isBuiltIn(user) ? NO_FRONT : real.front;
    real.clock.at = at;
    // A front that only hands back what it has heard, so that it can be added up with any RBAC.
    const listener = Object.assign(Object.create(front), {
      addUp: (asked, rounds) => (rbac) => front.addUp(asked, rounds, rbac),
    });
    return judgeRequest(
      listener,
      undefined,
      { requestId: '', user, ...request },
      front === NO_FRONT ? silence : askEngine,
    );
  });
  return { real, hear, policy: await loadPolicy({ config }, cluster) };
}

const silence = async () => ({ result: 'no_opinion', plugin: '', reason: '' });

function sideOf({ real, hear, policy }, cluster) {
  const { roles, bindings } = cluster.objects;
  const ofGroups = [...bindings.values()].filter(({ subjects }) => subjects[0].kind === 'Group');
  const allowsWith =
    (rbac) =>
    async (...question) =>
      (await hear(...question))(rbac).result === 'allow';
  return {
    cluster,
    policy,
    simulation: new Simulation(real.engine, real.fronts, cluster.rbac, real.clock),
    allows: remembering(allowsWith(cluster.rbac)),
    allowsByGroups: allowsWith(new Rbac([...roles.values()], ofGroups)),
  };
}

function isAbout({ who, except, alsoIn }, user) {
  const own = user.groups.filter((group) => !group.startsWith('system:'));
  if (alsoIn && !own.every((group) => alsoIn.includes(group) || who?.groups?.includes(group))) return false;
  // A reserved name is in `who` only if that names it, or one of the groups that come with it.
  const named =
    isBuiltIn(user) && who
      ? { ...user, groups: user.groups.filter((group) => group !== 'system:authenticated') }
      : user;
  return namesUser({ ...who }, named) && namesUser({ except }, user);
}

async function breaks(guarantee, side, user, request, at) {
  const { never, always, who, alsoIn } = guarantee;
  if (!isAbout(guarantee, user) || !(never ? reaches(never, request) : covers(always, request))) return false;
  // With alsoIn, the bindings to users whom `who` does not name are left out.
  const hasOwnBindings = !alsoIn || !who || who.users?.includes(user.username) || isBuiltIn(user);
  return (await (hasOwnBindings ? side.allows : side.allowsByGroups)(user, request, at)) === Boolean(never);
}

function* questionsOf({ everyone, requests, times }) {
  for (const at of times) for (const user of everyone) for (const request of requests) yield [user, request, at];
}

async function checkProof(given, side, universe, tally) {
  const guarantees = given.map((guarantee, index) => ({ ...guarantee, name: `${index}`, place: '' }));
  const report = await proveFor({ guarantees, accept: [], workloads: [] }, side.cluster, side.policy, side.simulation, {
    at: NOW,
  });
  for (const [index, { result, reason, witnesses }] of report.guarantees.entries()) {
    const guarantee = guarantees[index];
    tally[result]++;
    if (result === 'unknown') assert.match(reason, /about nobody|no apiserver sends/);
    for (const { user, groups, uid, at, steps } of witnesses) {
      const request = { resource: resourceAttributes({ ...steps[0], apiVersion: 'v1' }) };
      const isTrue = await breaks(guarantee, side, { ...person(user, [], uid), groups }, request, Date.parse(at));
      assert(isTrue, `guarantee ${index} has a false witness: ${JSON.stringify([user, groups, at, steps])}`);
    }
    for (const question of result === 'broken' ? [] : questionsOf(universe)) {
      if (await breaks(guarantee, side, ...question))
        assert.fail(`guarantee ${index} is "${result}" in spite of ${JSON.stringify(question)}`);
    }
  }
}

function fitsLabel(label, value) {
  return label.startsWith('*') && label.length > 1 ? value.endsWith(label.slice(1)) : matchesPattern(label, value);
}

/** The row's subject as patterns of usernames or of groups, with the request's own values filled in. */
function patternsOf({ kind, name, namespace }, resource) {
  const text = kind === 'ServiceAccount' ? `system:serviceaccount:${namespace}:${name}` : name;
  // The name in a proxy request counts both with its port and without.
  const spellings =
    resource.subresource === 'proxy'
      ? [resource, { ...resource, name: parseProxyName(resource.name).name }]
      : [resource];
  return spellings.map((own) => text.replace(/\{(\w+)\}/g, (_, attribute) => own[attribute]));
}

function isInRow(row, user, request, at) {
  const { verb, resource, subresource, namespace, name } = request.resource;
  const { subject, alsoIn, except } = row;
  const who = new RegExp(`^(${patternsOf(subject, request.resource).join('|').replaceAll('*', '.*')})$`);
  const fits = (labels, value, excepted = []) =>
    labels.some((label) => label === value || (fitsLabel(label, value) && !excepted.includes(value)));
  const fitsResource = (label) => {
    const [parent, part = parent === '*' ? '*' : ''] = label.split('/');
    return fits([parent], resource, except.resources) && fits([part], subresource, except.subresources);
  };
  return (
    (subject.kind === 'Group' ? user.groups : [user.username]).some((text) => who.test(text)) &&
    alsoIn.every((group) => user.groups.includes(group)) &&
    (row.uid ?? user.uid) === user.uid &&
    Date.parse(row.from) <= at &&
    fits(row.verbs, verb, except.verbs) &&
    row.resources.some(fitsResource) &&
    fits(row.namespaces, namespace, except.namespaces) &&
    fits(row.resourceNames.length > 0 ? row.resourceNames : ['*'], name, except.resourceNames)
  );
}

function* requestsOf({ verbs, apiGroups, resources, namespaces, resourceNames }, ownName) {
  const fill = (label) => label.replaceAll('*', 'zz');
  const [resource, subresource = ''] = fill(resources[0]).split('/');
  const kind = { verb: fill(verbs[0]), apiGroup: fill(apiGroups[0]), apiVersion: 'v1', resource, subresource };
  // A label shows only one of the patterns that its names match, so these letters make it match the others.
  const names = ['zz', 'a', 'b', 'ab'].map((letters) => (resourceNames[0] ?? '*').replaceAll('*', letters));
  for (const name of [...names, ownName, ...(resourceNames.length > 0 ? [] : [''])]) {
    for (const namespace of namespaces[0] === '*' ? ['zz', ''] : [fill(namespaces[0])]) {
      yield resourceAttributes({ ...kind, namespace, name: (resource === 'namespaces' && namespace) || name });
    }
  }
}

/** Whether some person and request of the row really change. Its values may lie outside the universe. */
async function isRowTrue(row, changes) {
  const { subject, alsoIn, from, uid } = row;
  for (const resource of requestsOf(row, subject.kind === 'Group' ? 'zed' : subject.name.split(':').at(-1))) {
    for (const pattern of patternsOf(subject, resource)) {
      const named = pattern.replaceAll('*', 'zed');
      const groups = [...(subject.kind === 'Group' ? [named] : []), ...alsoIn];
      const ofAccounts = groups.find((group) => group.startsWith('system:serviceaccounts'));
      const member = ofAccounts ? `system:serviceaccount:${ofAccounts.split(':')[2] ?? 'zed'}:zed` : 'zed';
      const further = groups.filter((group) => !/^system:(authenticated|serviceaccounts)/.test(group));
      const user = person(subject.kind === 'Group' ? member : named, further, uid);
      if (await changes(user, { resource }, Date.parse(from))) return true;
    }
  }
  return false;
}

async function checkDiff(now, earlier, universe, tally) {
  const report = compareSides(now, earlier, NOW);
  assert.deepEqual(report.unknown, []);
  for (const [list, after, before] of [
    ['gained', now, earlier],
    ['lost', earlier, now],
  ]) {
    const changes = async (...question) => (await after.allows(...question)) && !(await before.allows(...question));
    tally[list] += report[list].length;
    for (const question of questionsOf(universe)) {
      if ((await changes(...question)) && !report[list].some((row) => isInRow(row, ...question)))
        assert.fail(`not among the ${list}: ${JSON.stringify(question)}`);
    }
    for (const row of report[list]) {
      if (!(await isRowTrue(row, changes))) assert.fail(`wrongly among the ${list}: ${JSON.stringify(row)}`);
    }
  }
}

function withoutFirstRule([{ rules, tiers, ...settings }, ...others]) {
  const fewer = rules ? { rules: rules.slice(1) } : { tiers: [['// none', ...tiers[0].slice(1)], ...tiers.slice(1)] };
  return [{ ...settings, ...fewer }, ...others];
}

/** Counts the results, so that a test can see that each kind came up. */
export const newTally = () => ({ clusters: 0, holds: 0, broken: 0, unknown: 0, gained: 0, lost: 0 });

/** Each cluster is compared with the one before it. The first is compared under the earlier policy. */
export async function checkWorld(given, tally) {
  const world = JSON.parse(JSON.stringify(given));
  const { front, chain, clusters, earlierGrants = clusters[0].grants } = world;
  const earlierChain = world.earlierChain === 'one rule less' ? withoutFirstRule(chain) : (world.earlierChain ?? chain);
  const universe = universeOf(world);
  const dir = mkdtempSync(join(tmpdir(), 'kab-world-'));
  const chains = [];
  try {
    const first = await loadGrants(dir, earlierGrants);
    chains.push(await startChain(join(dir, 'now'), chain, front, first));
    if (earlierChain !== chain) chains.push(await startChain(join(dir, 'earlier'), earlierChain, front, first));
    let earlier = sideOf(chains.at(-1), first);
    for (const [index, { grants, guarantees }] of clusters.entries()) {
      const now = sideOf(chains[0], await loadGrants(dir, grants));
      try {
        await checkProof(guarantees, now, universe, tally);
        await checkDiff(now, earlier, universe, tally);
      } catch (error) {
        throw new Error(`in cluster ${index}: ${JSON.stringify({ grants, guarantees })}`, { cause: error });
      }
      tally.clusters++;
      earlier = now;
    }
  } finally {
    for (const { real } of chains) real.close();
    rmSync(dir, { recursive: true });
  }
}
