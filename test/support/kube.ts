import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { BRIDGE_NAMESPACE, BRIDGE_USER } from '../../src/kubernetes/model/exemptions.js';
import { packageFile } from '../../src/support/package-files.js';
import { onCleanup, tempDir } from './cleanup.js';

/** Applies the namespace, the base user's RBAC and these further files of deploy/base, and waits for any CRD. */
export async function applyShipped(cluster, ...names) {
  const files = ['namespace', 'bridge-rbac', ...names].map((name) => packageFile('deploy/base', `${name}.yaml`));
  await cluster.kubectl(['apply', ...files.flatMap((file) => ['-f', file])]);
  if (names.some((name) => name.endsWith('-crd'))) await cluster.kubectl('wait --for=condition=Established crd --all');
}

/** The `kubernetes` section for the bridge's base user, going through `relay` if given. */
export async function bridgeSettings(cluster, relay = undefined) {
  const kubeconfig = await cluster.kubeconfig({ username: BRIDGE_USER });
  if (relay) writeFileSync(kubeconfig, readFileSync(kubeconfig, 'utf8').replace(cluster.url, relay.url));
  return { kubeconfig, serviceAccountNamespace: BRIDGE_NAMESPACE };
}

/** The apiserver's `flags` for an audit log, and its `entries()` for requests by the bridge. */
export function auditLog() {
  const dir = tempDir();
  const [policy, log] = [join(dir, 'policy.yaml'), join(dir, 'audit.log')];
  writeFileSync(
    policy,
    stringify({
      apiVersion: 'audit.k8s.io/v1',
      kind: 'Policy',
      rules: [{ level: 'Metadata', omitStages: ['RequestReceived'] }],
    }),
  );
  return {
    flags: [`--audit-policy-file=${policy}`, `--audit-log-path=${log}`],
    entries: () =>
      readFileSync(log, 'utf8')
        .split('\n')
        .slice(0, -1)
        .filter((line) => line.includes('"userAgent":"kube-auth-bridge/'))
        .map((line) => JSON.parse(line)),
  };
}

/** A TCP relay to the cluster's apiserver, which a test can break. */
export async function startRelay(cluster) {
  const sockets = new Set();
  let open = true;
  const server = createServer((near) => {
    if (!open) return near.destroy();
    const far = connect(cluster.port, '127.0.0.1');
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      sockets.add(from);
      from.on('error', () => undefined).on('close', () => sockets.delete(from) && to.destroy());
      from.pipe(to);
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const frozen = [];
  const cut = () => {
    open = false;
    for (const socket of [...sockets, ...frozen]) socket.destroy();
  };
  onCleanup(() => {
    cut();
    server.close();
  });
  return {
    url: `https://127.0.0.1:${server.address().port}`,
    /** Drops every connection, and refuses new ones. */
    cut,
    mend: () => void (open = true),
    /** The present connections stay open, and carry nothing more. */
    freeze() {
      for (const socket of sockets) frozen.push(socket.unpipe());
      sockets.clear();
    },
  };
}
