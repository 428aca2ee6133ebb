import { generateKeyPairSync } from 'node:crypto';
import { join } from 'node:path';
import { HttpClient } from '../net/http-client.js';
import { freePort } from '../net/listen.js';
import { keyPairFiles } from '../setup/init.js';
import { type KubeconfigOptions, renderKubeconfig } from '../setup/kubeconfig.js';
import { createCa, issueLeaf, type KeyPair } from '../setup/pki.js';
import { writeFiles } from '../setup/write-files.js';
import { Child } from './child.js';

export type ClusterUser = { token: string } | { username: string; groups?: readonly string[] };

async function answers(client: HttpClient, url: string): Promise<boolean> {
  return (await client.send({ url, timeoutMs: 5000, maxBytes: 1_000_000, repeatable: false })).status === 200;
}

/** A real etcd and kube-apiserver on loopback, with their files in one folder. The cluster's CA is `pki/ca.{crt,key}`. */
export class Cluster {
  apiserver: Child | undefined;
  private etcd: { child: Child; url: string } | undefined;
  private kubeconfigs = 0;

  private constructor(
    readonly dir: string,
    readonly program: (name: string) => string,
    readonly port: number,
    readonly ca: KeyPair,
    /** A client certificate in system:masters. */
    readonly admin: KeyPair,
  ) {}

  /** Writes the files and picks the port, so that kubeconfigs can exist before the server does. */
  static async prepare(dir: string, program: (name: string) => string): Promise<Cluster> {
    const ca = await createCa('kubernetes');
    const admin = await issueLeaf(ca, { commonName: 'admin', organizations: ['system:masters'] });
    const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
    await writeFiles(dir, {
      ...keyPairFiles('ca', ca),
      ...keyPairFiles(
        'serving',
        await issueLeaf(ca, { commonName: 'kube-apiserver', hosts: ['127.0.0.1', 'localhost'] }),
      ),
      'pki/service-account.key': privateKey.export({ type: 'sec1', format: 'pem' }).toString(),
    });
    return new Cluster(dir, program, await freePort(), ca, admin);
  }

  get url(): string {
    return `https://127.0.0.1:${this.port}`;
  }

  /** Writes a kubeconfig with a token, or with a new client certificate, and returns its path. */
  async kubeconfig(user: ClusterUser, name: string = `user-${++this.kubeconfigs}`): Promise<string> {
    const pki = (file: string): string => join(this.dir, 'pki', file);
    const credentials: KubeconfigOptions['user'] =
      'token' in user ? user : { certFile: pki(`${name}.crt`), keyFile: pki(`${name}.key`) };
    await writeFiles(this.dir, {
      ...('username' in user &&
        keyPairFiles(name, await issueLeaf(this.ca, { commonName: user.username, organizations: user.groups }))),
      [`${name}.kubeconfig`]: renderKubeconfig({ server: this.url, caFile: pki('ca.crt'), user: credentials }),
    });
    return join(this.dir, `${name}.kubeconfig`);
  }

  /** Starts the apiserver with these further flags, and waits until it is ready. A restart keeps the data. */
  async start(flags: readonly string[]): Promise<void> {
    await this.apiserver?.stop();
    this.etcd ??= await this.startEtcd();
    const pki = (file: string): string => join(this.dir, 'pki', file);
    this.apiserver = new Child(this.program('kube-apiserver'), [
      `--etcd-servers=${this.etcd.url}`,
      '--bind-address=127.0.0.1',
      '--advertise-address=127.0.0.1',
      `--secure-port=${this.port}`,
      '--endpoint-reconciler-type=none',
      `--tls-cert-file=${pki('serving.crt')}`,
      `--tls-private-key-file=${pki('serving.key')}`,
      `--client-ca-file=${pki('ca.crt')}`,
      `--service-account-key-file=${pki('service-account.key')}`,
      `--service-account-signing-key-file=${pki('service-account.key')}`,
      '--service-account-issuer=https://kubernetes.default.svc',
      '--service-cluster-ip-range=127.77.0.0/24',
      ...flags,
    ]);
    const client = new HttpClient({ tls: { ...this.admin, ca: this.ca.cert } });
    await this.apiserver
      .waitUntil(
        async () =>
          (await answers(client, `${this.url}/readyz`)) && answers(client, `${this.url}/api/v1/namespaces/default`),
      )
      .finally(() => client.close());
  }

  async stop(): Promise<void> {
    await Promise.all([this.apiserver?.stop(), this.etcd?.child.stop()]);
    this.etcd = undefined;
  }

  private async startEtcd(): Promise<{ child: Child; url: string }> {
    const url = `http://127.0.0.1:${await freePort()}`;
    const peerUrl = `http://127.0.0.1:${await freePort()}`;
    const child = new Child(this.program('etcd'), [
      `--data-dir=${join(this.dir, 'etcd')}`,
      `--listen-client-urls=${url}`,
      `--advertise-client-urls=${url}`,
      `--listen-peer-urls=${peerUrl}`,
      `--initial-advertise-peer-urls=${peerUrl}`,
      `--initial-cluster=default=${peerUrl}`,
    ]);
    this.etcd = { child, url };
    const client = new HttpClient();
    await child.waitUntil(() => answers(client, `${url}/health`)).finally(() => client.close());
    return this.etcd;
  }
}
