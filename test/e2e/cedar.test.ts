import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { packageFile } from '../../src/support/package-files.js';
import { forbidUser } from '../plugins/cedar/run.js';
import { TestBridge } from '../support/bridge.js';
import { prepareCluster } from '../support/cluster.js';
import { applyShipped, bridgeSettings } from '../support/kube.js';

const policy = (name, content) => ({
  apiVersion: 'cedar.k8s.aws/v1alpha1',
  kind: 'Policy',
  metadata: { name },
  spec: { content },
});
const object = (kind, name, namespace = undefined, more = {}) => ({
  apiVersion: 'v1',
  kind,
  ...more,
  metadata: { name, namespace, ...more.metadata },
});
const pod = (name, nodeName = undefined) =>
  object('Pod', name, 'production', { spec: { nodeName, containers: [{ name: 'c', image: 'none' }] } });

describe('cedar behind a real kube-apiserver', () => {
  let bridge, cluster, ann, beforeCrd;
  const statusOf = async (name) => JSON.parse(await cluster.kubectl(`get policy ${name} -o json`)).status;
  const annsError = async () => (await ann('get configmaps')).stderr;

  // The test that restarts the bridge comes last, since its clean-up ends the new process.
  beforeAll(async () => {
    [bridge, cluster] = [await TestBridge.prepare(), await prepareCluster()];
    cpSync(packageFile('examples/cedar/policies'), join(bridge.dir, 'policies'), { recursive: true });
    await bridge.configure({
      kubernetes: await bridgeSettings(cluster),
      plugins: { policy: { builtin: 'cedar', config: { stores: [{ directory: 'policies' }, { crd: true }] } } },
      authentication: [],
      authorization: [{ plugin: 'policy' }],
    });
    await bridge.start();
    await cluster.start(bridge.flags);
    beforeCrd = [(await bridge.probe('/readyz')).code, await bridge.decide('ann')];
    await applyShipped(cluster, 'policy-crd', 'cedar-rbac');
    await cluster.kubectl('create clusterrolebinding admins --clusterrole=cluster-admin --group=admins');
    await cluster.apply(
      ...['production', 'monitoring'].map((name) => object('Namespace', name)),
      object('ServiceAccount', 'default', 'production'),
      object('ServiceAccount', 'node-agent', 'monitoring'),
      object('Node', 'node-1'),
      ...['a', 'b'].map((team) => object('Secret', team, 'default', { metadata: { labels: { team } } })),
      pod('web'),
      pod('near', 'node-1'),
      pod('far', 'node-2'),
    );
    ann = await cluster.as({ username: 'ann', groups: ['admins'] });
    await bridge.ready();
  });

  test('fails until the Policy objects have loaded', () => {
    expect(beforeCrd).toEqual([503, 'failure']);
  });

  test("a forbid overrides RBAC and stops kubectl exec, with its reason in kubectl's error", async () => {
    const exec = 'exec -n production web -- true';
    expect((await ann(exec)).stderr).toMatch(/Forbidden.*production pods take no exec.*no-exec-in-production/s);
    // The pod has no node, so an exec that is authorized ends at the apiserver.
    const responder = await cluster.as({ username: 'bob', groups: ['admins', 'break-glass'] });
    expect((await responder(exec)).stderr).toContain('does not have a host assigned');
  });

  test('secrets can be listed with the label selector, and not without', async () => {
    const member = await cluster.as({ username: 'cy', groups: ['team-a'] });
    expect((await member('get secrets -l team=a -o name')).stdout).toBe('secret/a\n');
    expect((await member('get secrets')).stderr).toContain('Forbidden');
  });

  test("a node agent's real token sees only its own node's pods", async () => {
    const token = await cluster.kubectl(
      'create token -n monitoring node-agent --bound-object-kind=Node --bound-object-name=node-1',
    );
    const agent = await cluster.as({ token: token.trim() });
    const list = (node) => agent(`get pods -A -o name --field-selector spec.nodeName=${node}`);
    expect((await list('node-1')).stdout).toBe('pod/near\n');
    expect((await list('node-2')).stderr).toContain('must select its own node');
  });

  test('a cluster-admin cannot become another identity', async () => {
    for (const command of [
      'get pods --as system:kube-scheduler',
      'get pods --as x --as-group system:masters',
      'create token -n kube-auth-bridge cedar',
      'get secrets -A',
      'get pods --as bob',
      'get pods --as system:serviceaccount:monitoring:node-agent',
      'create token -n monitoring node-agent',
    ])
      expect((await ann(command)).stderr).toContain('exempt from policy');
  });

  test('a Policy takes effect when applied, and ends when deleted', async () => {
    await cluster.apply(policy('live', `@reason("not today") ${forbidUser('ann')}`));
    await expect.poll(annsError).toContain('not today (policy Policy/live:1)');
    await cluster.kubectl('delete policy live');
    await expect.poll(annsError).toContain('No resources found');
  });

  test('a broken edit leaves the old forbid in force, also after a restart; a Policy that never loaded locks nobody out', async () => {
    const good = forbidUser('ann');
    await cluster.apply(policy('edited', good));
    await expect
      .poll(() => statusOf('edited'))
      .toEqual({ observedGeneration: 1, lastGoodGeneration: 1, lastGoodContent: good });
    await cluster.apply(
      policy('edited', '\nforbid (principal'),
      policy('never', 'forbid (principal, action, resource)'),
    );
    await expect
      .poll(() => statusOf('edited'))
      .toEqual({
        observedGeneration: 2,
        lastGoodGeneration: 1,
        lastGoodContent: good,
        error: expect.stringMatching(/^Policy\/edited:2:18: /),
      });
    await expect
      .poll(() => statusOf('never'))
      .toEqual({ observedGeneration: 1, error: expect.stringContaining('Policy/never:1:37') });
    expect(await annsError()).toContain('forbidden by policy Policy/edited:1');

    await bridge.child.stop();
    await bridge.start();
    await bridge.ready();
    await expect.poll(annsError).toContain('forbidden by policy Policy/edited:1');
    expect(await bridge.decide('bob')).toBe('no_opinion');
    const { stdout } = await bridge.command('status');
    expect(stdout).toMatch(/Policy\/edited:2:18.*last good policies stay in force/);
    expect(stdout).toMatch(/Policy\/never:1:37.*not enforced/);

    await cluster.apply(policy('edited', '// lifted'));
    await expect
      .poll(() => statusOf('edited'))
      .toEqual({ observedGeneration: 3, lastGoodGeneration: 3, lastGoodContent: '// lifted' });
    expect(await annsError()).toContain('No resources found');
  });
});
