import { join } from 'node:path';
import { BRIDGE_USER } from '../kubernetes/model/exemptions.js';
import { HttpClient } from '../net/http-client.js';
import { renderKubeconfig } from '../setup/kubeconfig.js';
import { PKI } from '../setup/pki-paths.js';
import { PROXY_RULES } from '../setup/proxy-manifests.js';
import { type Files, writeFiles } from '../setup/write-files.js';
import type { Cluster } from './cluster.js';
import { type Sample, sampleFiles } from './sample.js';

const RBAC = 'rbac.authorization.k8s.io';

async function grant(cluster: Cluster, name: string, subject: object, rules: object[]): Promise<void> {
  const client = new HttpClient({ tls: { ...cluster.admin, ca: cluster.ca.cert } });
  const create = async (plural: string, fields: object): Promise<void> => {
    const { status, text } = await client.send({
      url: `${cluster.url}/apis/${RBAC}/v1/${plural}`,
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify({ metadata: { name }, ...fields }),
      timeoutMs: 30_000,
      maxBytes: 1_000_000,
    });
    if (status !== 201) throw new Error(`cannot create ${plural}/${name}: ${text}`);
  };
  await create('clusterroles', { rules });
  await create('clusterrolebindings', { roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name }, subjects: [subject] });
  client.close();
}

/** Starts a cluster with only RBAC, writes the files of a proxy before it, and returns the developer's kubeconfig. */
export async function prepareProxy(sample: Sample, cluster: Cluster, kept: Files): Promise<string> {
  const { dir, port, token } = sample;
  await cluster.start(['--authorization-mode=RBAC']);
  await grant(cluster, 'proxy', { kind: 'User', name: BRIDGE_USER }, PROXY_RULES);
  const readAll = { apiGroups: [''], resources: ['*'], verbs: ['get', 'list', 'watch'] };
  await grant(cluster, 'developers', { kind: 'Group', name: 'developers' }, [readAll]);
  const kubeconfig = await cluster.kubeconfig({ username: BRIDGE_USER }, 'proxy');
  const front = `proxy:
  listen: 127.0.0.1:${port}
  tls: { cert: ${PKI.server.cert}, key: ${PKI.server.key} }
  kubeconfig: ${JSON.stringify(kubeconfig)}
  recheck: 2s`;
  await writeFiles(dir, {
    ...sampleFiles(sample, front),
    ...kept,
    'dev-user.kubeconfig': renderKubeconfig({
      server: `https://127.0.0.1:${port}`,
      caFile: join(dir, PKI.ca.cert),
      user: { token },
    }),
  });
  return join(dir, 'dev-user.kubeconfig');
}
