/**
 * Does for a real apiserver's Deployments and Jobs what a kubelet and the controllers would. The pods share this
 * machine's network, so each one's bridge.yaml gets free loopback ports. Nothing else in their files is changed.
 */
import {
  chmodSync,
  chownSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { vi } from 'vitest';
import { freePort } from '../../src/net/listen.js';
import { tempDir } from './cleanup.js';
import { startContainer } from './container.js';

const ACCOUNT_PATH = '/var/run/secrets/kubernetes.io/serviceaccount';
const ACCOUNT_SOURCES = [{ serviceAccountToken: { path: 'token' } }, { configMap: { name: 'kube-root-ca.crt' } }];

/** The kubelet's atomic writer: a new folder, one rename of the link `..data`, and a link for each name at the top. */
function project(dir, files, { mode, gid }) {
  const version = mkdtempSync(join(dir, '..version'));
  chmodSync(version, 0o755);
  for (const [path, content] of files) {
    mkdirSync(dirname(join(version, path)), { recursive: true });
    writeFileSync(join(version, path), content, { mode });
    if (process.getuid() === 0) chownSync(join(version, path), 0, gid);
  }
  symlinkSync(basename(version), join(dir, '..data_tmp'));
  renameSync(join(dir, '..data_tmp'), join(dir, '..data'));
  const names = readdirSync(version);
  const before = readdirSync(dir, { withFileTypes: true });
  for (const name of names) {
    if (!before.some((entry) => entry.name === name)) symlinkSync(join('..data', name), join(dir, name));
  }
  for (const entry of before) {
    const isOldVersion = entry.name.startsWith('..version') && entry.name !== basename(version);
    const isOldLink = entry.isSymbolicLink() && entry.name !== '..data' && !names.includes(entry.name);
    if (isOldVersion || isOldLink) rmSync(join(dir, entry.name), { recursive: true });
  }
}

class Pod {
  folders = new Map();
  ports = new Map();

  constructor(kubelet, spec) {
    this.kubelet = kubelet;
    this.spec = spec;
    this.container = spec.containers[0];
    const hasAccount = spec.automountServiceAccountToken !== false;
    this.volumes = [
      ...spec.volumes,
      ...(hasAccount ? [{ name: 'auto', projected: { sources: ACCOUNT_SOURCES } }] : []),
    ];
    this.mounts = [...this.container.volumeMounts, ...(hasAccount ? [{ name: 'auto', mountPath: ACCOUNT_PATH }] : [])];
  }

  /** The free port that stands for one of the container's. */
  portOf(port) {
    return this.ports.get(this.container.ports.find(({ name }) => name === port)?.containerPort ?? port);
  }

  read(path) {
    return readFileSync(join(this.folders.get('config'), path), 'utf8');
  }

  async onLoopback(content) {
    let text = String(content);
    for (const [address, port] of text.matchAll(/(?:\[::\]|0\.0\.0\.0):(\d+)/g)) {
      if (!this.ports.has(Number(port))) this.ports.set(Number(port), await freePort());
      text = text.replace(address, `127.0.0.1:${this.ports.get(Number(port))}`);
    }
    return text;
  }

  /** Undefined if the object or one of its keys is missing. */
  async filesOf({ configMap, secret, serviceAccountToken }) {
    const { cluster, namespace } = this.kubelet;
    if (serviceAccountToken) {
      this.token ??= await cluster.kubectl(`create token ${this.spec.serviceAccountName} -n ${namespace}`);
      return [[serviceAccountToken.path, this.token]];
    }
    const { name, secretName = name, items } = configMap ?? secret;
    if (name === 'kube-root-ca.crt') return [['ca.crt', readFileSync(join(cluster.dir, 'pki/ca.crt'))]];
    const { data } = (await this.kubelet.get(`${secret ? 'secret' : 'configmap'}/${secretName}`)) ?? {};
    if (!data || items?.some(({ key }) => !Object.hasOwn(data, key))) return undefined;
    const files = [];
    for (const { key, path } of items ?? Object.keys(data).map((key) => ({ key, path: key }))) {
      const content = Buffer.from(data[key], secret ? 'base64' : 'utf8');
      files.push([path, path === 'bridge.yaml' ? await this.onLoopback(content) : content]);
    }
    return files;
  }

  /** Brings the volumes up to date. One that cannot be made stays as it is, and the result is then false. */
  async sync() {
    let isComplete = true;
    for (const volume of this.volumes) {
      if (!this.folders.has(volume.name)) this.folders.set(volume.name, tempDir());
      const dir = this.folders.get(volume.name);
      chmodSync(dir, volume.emptyDir ? 0o777 : 0o755);
      if (volume.emptyDir) continue;
      const parts = await Promise.all((volume.projected?.sources ?? [volume]).map((source) => this.filesOf(source)));
      const { defaultMode = 0o644 } = volume.configMap ?? volume.secret ?? volume.projected;
      if (parts.includes(undefined)) isComplete = false;
      else project(dir, parts.flat(), { mode: defaultMode, gid: this.spec.securityContext.fsGroup });
    }
    return isComplete;
  }

  async start() {
    if (!(await this.sync())) throw new Error('FailedMount: a volume names a missing object or key');
    const mounts = this.mounts.map(({ name, mountPath, readOnly }) => ({
      source: this.folders.get(name),
      path: mountPath,
      isWritable: !readOnly && this.volumes.some((volume) => volume.name === name && volume.emptyDir),
    }));
    const { hostname, port } = new URL(this.kubelet.cluster.url);
    const env = { KUBERNETES_SERVICE_HOST: hostname, KUBERNETES_SERVICE_PORT: port, AWS_EC2_METADATA_DISABLED: 'true' };
    this.child = startContainer(this.container, { uid: this.spec.securityContext.runAsUser, mounts, env });
    return this;
  }

  async isReady() {
    const { port, path } = this.container.readinessProbe.httpGet;
    return (await fetch(`http://127.0.0.1:${this.portOf(port)}${path}`)).ok;
  }
}

export class Kubelet {
  /** The pods that a Service would send requests to. */
  endpoints = [];
  /** What the last Job printed. */
  jobLog = '';

  constructor(cluster, namespace) {
    this.cluster = cluster;
    this.namespace = namespace;
  }

  async get(what) {
    const text = await this.cluster.kubectl(`get ${what} -n ${this.namespace} -o json --ignore-not-found`);
    return text ? JSON.parse(text) : undefined;
  }

  async syncVolumes() {
    for (const pod of this.endpoints) await pod.sync();
  }

  /** Replaces the pod if the Deployment's template has changed. The old one serves until the new one is ready. */
  async rollOut() {
    await this.syncVolumes();
    const { spec } = (await this.get('deployments')).items[0].spec.template;
    const [old] = this.endpoints;
    if (isDeepStrictEqual(old?.spec, spec)) return old;
    const pod = await new Pod(this, spec).start();
    await pod.child.waitUntil(() => pod.isReady(), 60_000);
    this.endpoints = [pod];
    old?.child.process.kill('SIGTERM');
    return pod;
  }

  async runJob({ metadata, spec }) {
    const { child } = await new Pod(this, spec.template.spec).start();
    const hasPassed = (await child.exited) === 0;
    this.jobLog = child.output;
    const now = new Date().toISOString();
    const types = hasPassed ? ['SuccessCriteriaMet', 'Complete'] : ['FailureTarget', 'Failed'];
    const conditions = types.map((type) => ({ type, status: 'True' }));
    const outcome = hasPassed ? { succeeded: 1, completionTime: now } : { failed: 1 };
    const patch = JSON.stringify({ status: { startTime: now, conditions, ...outcome } });
    await this.cluster.kubectl(
      `patch job ${metadata.name} -n ${this.namespace} --subresource=status --type=merge -p ${patch}`,
    );
  }

  /** Runs each new Job until the command ends, and gives the command's result. */
  async runJobsDuring(command) {
    let hasEnded = false;
    void command.finally(() => (hasEnded = true));
    const findNewJob = async () => (await this.get('jobs'))?.items.find(({ status }) => !status.conditions);
    while (!hasEnded) {
      const job = await vi.waitUntil(async () => hasEnded || findNewJob(), { timeout: 120_000, interval: 200 });
      if (job !== true) await this.runJob(job);
    }
    return command;
  }
}
