import { expect } from 'vitest';
import { freePort } from '../../src/net/listen.js';
import { tempDir } from './cleanup.js';
import { LocalBridge } from './local-bridge.js';
import { CLI, run, runCli, startNode } from './processes.js';

/** The same bridge, run by `kube-auth-bridge serve` in a process of its own. */
export const inOwnProcess = (Local) =>
  class extends Local {
    async start(env = {}) {
      this.child = await startNode([CLI, 'serve', '--config', this.configFile], { env });
    }

    /** Runs a command that takes --config. The bridge runs as the tests do, and not as the pod's user. */
    command(name, ...args) {
      const user = name === 'check' ? ['--user', `${process.getuid()}:${process.getgid()}`] : [];
      return runCli([name, '--config', this.configFile, ...user, ...args]);
    }

    get output() {
      return this.child.output;
    }
  };

export class TestBridge extends inOwnProcess(LocalBridge) {
  /** On a folder that the `init` command of this program wrote. */
  static async initWith(cli, ...more) {
    const [dir, port, probePort] = [tempDir(), await freePort(), await freePort()];
    const args = ['init', '--dir', dir, '--port', `${port}`, '--probe-port', `${probePort}`, ...more];
    const { status, stdout, stderr } = await run(process.execPath, [cli, ...args]);
    expect(status, stderr).toBe(0);
    return new TestBridge({ dir, port, probePort, flags: stdout.match(/(?<=^ +)--\S+=\S+/gm) });
  }
}

export const startBridge = (config, options) => TestBridge.launch(config, options);
