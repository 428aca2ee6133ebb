import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, vi } from 'vitest';
import { stringify } from 'yaml';
import { freePort } from '../../src/net/listen.js';
import { Bridge } from '../../src/runtime/bridge.js';
import { init } from '../../src/setup/init.js';
import { writeFiles } from '../../src/setup/write-files.js';
import { createLog } from '../../src/support/log.js';
import { families } from '../../src/support/metrics.js';
import { onCleanup, tempDir } from './cleanup.js';
import { apiserverTls, WebhookClient } from './webhook-client.js';

const jsonLines = (text) =>
  text
    .split('\n')
    .slice(0, -1)
    .filter((line) => line.startsWith('{'))
    .map((line) => JSON.parse(line));

/** A bridge on a folder that init wrote. */
export class LocalBridge extends WebhookClient {
  #output = '';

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
    return new this({ dir, port, probePort, flags });
  }

  static async launch(config, { files = {}, env = {}, ready = true } = {}) {
    const bridge = await this.prepare();
    await bridge.write(files);
    await bridge.configure(config);
    await bridge.start(env);
    if (ready) await bridge.ready();
    return bridge;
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

  /** Serves from the test's own process. Counters start at zero, though metrics belong to the whole process. */
  async start() {
    for (const { series } of families) for (const { data } of series.values()) data.value &&= 0;
    const running = await Bridge.start(
      this.configFile,
      createLog('debug', { write: (line) => (this.#output += line) }),
    );
    this.stop = () => running.close();
    onCleanup(() => {
      this.session?.destroy();
      return running.close();
    });
  }

  get output() {
    return this.#output;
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
    return jsonLines(this.output);
  }

  get decisions() {
    return this.linesOf('decisions.jsonl');
  }

  linesOf(name) {
    const file = join(this.dir, name);
    return existsSync(file) ? jsonLines(readFileSync(file, 'utf8')) : [];
  }
}

/** A configuration in which one plugin has both roles. */
export const onePlugin = (plugin, more = {}) => ({
  plugins: { test: plugin },
  authentication: [{ plugin: 'test' }],
  authorization: [{ plugin: 'test' }],
  ...more,
});
