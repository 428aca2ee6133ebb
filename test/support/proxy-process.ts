import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { inOwnProcess } from './bridge.js';
import { run } from './processes.js';
import { TestProxy } from './proxy.js';

export class ProxyProcess extends inOwnProcess(TestProxy) {
  /** A function that runs kubectl through the proxy. */
  async kubectl(program, token) {
    const base = ['--kubeconfig', await this.kubeconfig(token), '--cache-dir', join(this.dir, 'cache')];
    const argsOf = (args) => [...base, ...(Array.isArray(args) ? args : args.split(' '))];
    return Object.assign((args, options) => run(program, argsOf(args), options), { argsOf });
  }
}

/** A proxy before a real apiserver, as the service account of the shipped proxy-rbac.yaml. */
export async function startProxyBefore(cluster, config = {}, files = {}) {
  const proxy = await ProxyProcess.prepare();
  await cluster.kubectl(['apply', '-f', join(proxy.dir, 'proxy-rbac.yaml')]);
  const token = (await cluster.kubectl('create token proxy -n kube-auth-bridge')).trim();
  await proxy.write({ ...files, 'upstream.kubeconfig': readFileSync(await cluster.kubeconfig({ token }), 'utf8') });
  await proxy.configure(config);
  await proxy.start();
  await proxy.ready();
  return proxy;
}
