import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, vi } from 'vitest';
import { stringify } from 'yaml';
import { init } from '../../src/setup/init.js';
import { writeFiles } from '../../src/setup/write-files.js';
import { freePort } from '../../src/net/listen.js';
import { tempDir } from './cleanup.js';
import { CLI, run, runCli, startNode } from './processes.js';
import { apiserverTls, WebhookClient } from './webhook-client.js';

const jsonLines = (text) =>
  text
    .split('\n')
    .slice(0, -1)
    .filter((line) => line.startsWith('{'))
    .map((line) => JSON.parse(line));

/** `kube-auth-bridge serve` in a process of its own, on a folder that init wrote. */
export class TestBridge extends WebhookClient {
  /** `flags` are the apiserver's. */
  static async prepare(options = {}) {
    const [dir, port, probePort] = [tempDir(), await freePort(), await freePort()];
    const exempt = { namespaces: [], users: [] };
    const flags = await init({
      dir,
      port,
      probePort,
      hosts: ['127.0.0.1'],
      cacheTtlMs: 0,
      kubernetesMinor: 34,
      exempt,
      force: false,
      ...options,
    });
    return new TestBridge({ dir, port, probePort, flags });
  }

  /** On a folder that the `init` command of this program wrote. */
  static async initWith(cli, ...more) {
    const [dir, port, probePort] = [tempDir(), await freePort(), await freePort()];
    const args = ['init', '--dir', dir, '--port', `${port}`, '--probe-port', `${probePort}`, ...more];
    const { status, stdout, stderr } = await run(process.execPath, [cli, ...args]);
    expect(status, stderr).toBe(0);
    return new TestBridge({ dir, port, probePort, flags: stdout.match(/(?<=^ +)--\S+=\S+/gm) });
  }

  constructor({ dir, port, probePort, flags, tls = apiserverTls(dir) }) {
    super(`https://127.0.0.1:${port}`, tls);
    Object.assign(this, { dir, port, probePort, flags, configFile: join(dir, 'bridge.yaml') });
  }

  /** Replaces files in the bridge's folder. Anything but a string is written as YAML. */
  write(files) {
    return writeFiles(
      this.dir,
      Object.fromEntries(
        Object.entries(files).map(([name, content]) => [
          name,
          typeof content === 'string' ? content : stringify(content),
        ]),
      ),
    );
  }

  configure({ server, ...config }) {
    return this.write({
      'bridge.yaml': {
        version: 1,
        server: {
          listen: `127.0.0.1:${this.port}`,
          tls: { cert: 'pki/server.crt', key: 'pki/server.key', clientCA: 'pki/ca.crt' },
          ...server,
        },
        probes: { listen: `127.0.0.1:${this.probePort}` },
        admin: { socket: 'admin.sock' },
        log: { level: 'debug' },
        decisionLog: { file: 'decisions.jsonl' },
        ...config,
      },
    });
  }

  async start(env = {}) {
    this.child = await startNode([CLI, 'serve', '--config', this.configFile], { env });
  }

  /** Runs a command that takes --config. The bridge runs as the tests do, and not as the pod's user. */
  command(name, ...args) {
    const user = name === 'check' ? ['--user', `${process.getuid()}:${process.getgid()}`] : [];
    return runCli([name, '--config', this.configFile, ...user, ...args]);
  }

  async probe(path) {
    const response = await fetch(`http://127.0.0.1:${this.probePort}${path}`);
    return { code: response.status, text: await response.text() };
  }

  ready() {
    return vi.waitFor(async () => expect((await this.probe('/readyz')).text).toMatch(/^ready$/m), {
      timeout: 30_000,
      interval: 25,
    });
  }

  /** The sum of a metric's series that have these labels. The name comes without its prefix. It throws if there are none. */
  async metric(name, labels = {}) {
    const wanted = Object.entries(labels).map(([key, value]) => `${key}="${value}"`);
    const series = (await this.probe('/metrics')).text
      .split('\n')
      .filter(
        (line) => line.split(/[{ ]/)[0] === `kube_auth_bridge_${name}` && wanted.every((label) => line.includes(label)),
      );
    if (series.length === 0) throw new Error(`there is no series ${name}{${wanted}}`);
    return series.reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
  }

  get logs() {
    return jsonLines(this.child.output);
  }

  get decisions() {
    const file = join(this.dir, 'decisions.jsonl');
    return existsSync(file) ? jsonLines(readFileSync(file, 'utf8')) : [];
  }
}

export async function startBridge(config, { files = {}, env = {}, ready = true } = {}) {
  const bridge = await TestBridge.prepare();
  await bridge.write(files);
  await bridge.configure(config);
  await bridge.start(env);
  if (ready) await bridge.ready();
  return bridge;
}

/** A configuration in which one plugin has both roles. */
export const onePlugin = (plugin, more = {}) => ({
  plugins: { test: plugin },
  authentication: [{ plugin: 'test' }],
  authorization: [{ plugin: 'test' }],
  ...more,
});
