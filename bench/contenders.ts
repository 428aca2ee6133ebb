import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { Child } from '../src/dev/child.js';
import { writeFiles } from '../src/setup/write-files.js';
import { freePort } from '../src/net/listen.js';
import { packageFile } from '../src/support/package-files.js';
import { PROGRAMS, type Workbench } from './workbench.js';

export const CONTENDERS = {
  go: 'Go baseline',
  floor: 'Bare node:http2',
  stream: 'SDK plugin, stream',
  unary: 'SDK plugin, unary',
  builtin: 'Built-in `static`',
  cached: 'Cache hits',
  traced: 'Stream, 1% traced',
  logged: 'Stream, decision log',
};
export type ContenderName = keyof typeof CONTENDERS;

/** Node reads the file that this variable names at start-up, which would hide part of any difference. */
export const QUIET_ENV = { ...process.env, NODE_EXTRA_CA_CERTS: undefined };
const TICK_MICROSECONDS = 10_000;

export class Contender<Name extends string = ContenderName> {
  constructor(
    readonly name: Name,
    readonly url: string,
    /** The server first, then what it depends on. */
    readonly processes: Child[],
    readonly readyMs: number,
  ) {}

  /** Over all of its processes. */
  get cpuMicroseconds(): number {
    const ticks = this.processes.flatMap(({ process: { pid } }) =>
      readFileSync(`/proc/${pid}/stat`, 'utf8').split(' ').slice(13, 15),
    );
    return ticks.reduce((sum, count) => sum + Number(count), 0) * TICK_MICROSECONDS;
  }

  /** Of the server alone. `VmHWM` is the peak. */
  memoryMb(field: 'VmRSS' | 'VmHWM' | 'VmData'): number {
    const status = readFileSync(`/proc/${this.processes[0]?.process.pid}/status`, 'utf8');
    return (Number(new RegExp(`${field}:\\s*(\\d+)`).exec(status)?.[1]) * 1024) / 1e6;
  }

  /** A contender that waits for its turn is stopped, so that it takes nothing from the others. */
  signal(name: 'SIGSTOP' | 'SIGCONT'): void {
    for (const child of this.processes) child.process.kill(name);
  }

  async stop(): Promise<void> {
    await Promise.all(this.processes.map((child) => child.stop()));
  }
}

/** Resolves once the port accepts and, if a path is given, answers it with 200. */
export async function waitFor(child: Child, port: number, path?: string): Promise<void> {
  for (; child.process.exitCode === null; await setTimeout(3)) {
    const socket = connect(port, '127.0.0.1');
    try {
      await once(socket, 'connect');
      if (!path) return;
      socket.write(`GET ${path} HTTP/1.0\r\n\r\n`);
      if (String(await once(socket, 'data')).startsWith('HTTP/1.1 200')) return;
    } catch {
      // Not listening yet.
    } finally {
      socket.destroy();
    }
  }
  throw new Error(child.output);
}

async function startPlugin(dir: string, endpoint: string, cached: boolean): Promise<Child> {
  const plugin = new Child(process.execPath, [PROGRAMS, 'plugin', endpoint, ...(cached ? ['cache'] : [])], {
    cwd: dir,
  });
  await plugin.waitUntil(() => plugin.output.includes('listening'));
  return plugin;
}

export function configForPorts(port: number, probePort: number): object {
  return {
    version: 1,
    server: {
      listen: `127.0.0.1:${port}`,
      tls: { cert: 'pki/server.crt', key: 'pki/server.key', clientCA: 'pki/ca.crt' },
    },
    probes: { listen: `127.0.0.1:${probePort}` },
    admin: { socket: `${port}-admin.sock` },
  };
}

export interface StartOptions {
  port?: number;
  /** Another build's dist/src/cli/main.js. */
  main?: string;
}

export async function startContender(
  { dir }: Workbench,
  name: ContenderName,
  options: StartOptions = {},
): Promise<Contender> {
  const { port = await freePort(), main = packageFile('dist/src/cli/main.js') } = options;
  const launch = async (
    program: string,
    args: string[],
    others: Child[],
    env: object,
    probePort?: number,
  ): Promise<Contender> => {
    const started = performance.now();
    const child = new Child(program, args, { cwd: dir, env: { ...QUIET_ENV, ...env } });
    await (probePort ? waitFor(child, probePort, '/readyz') : waitFor(child, port));
    return new Contender(name, `https://127.0.0.1:${port}`, [child, ...others], performance.now() - started);
  };
  if (name === 'go') return launch(join(dir, 'baseline'), [`${port}`], [], {});
  if (name === 'floor') return launch(process.execPath, [PROGRAMS, 'floor', `${port}`], [], {});

  const [endpoint, probePort, collectorPort] = [`unix:${port}.sock`, await freePort(), await freePort()];
  const others = name === 'builtin' ? [] : [await startPlugin(dir, endpoint, name === 'cached')];
  if (name === 'traced')
    others.push(new Child(process.execPath, [PROGRAMS, 'collector', `${collectorPort}`], { cwd: dir }));
  const config = {
    ...configForPorts(port, probePort),
    decisionLog: name === 'logged' ? { file: 'decisions.jsonl' } : undefined,
    plugins: {
      p:
        name === 'builtin'
          ? { builtin: 'static', config: { tokens: 'tokens.csv', rules: 'rules.yaml' } }
          : { endpoint, transport: name === 'unary' ? 'unary' : 'auto' },
    },
    authentication: [{ plugin: 'p' }],
    authorization: [{ plugin: 'p' }],
  };
  await writeFiles(dir, { [`${port}.yaml`]: JSON.stringify(config) });
  const tracing = {
    OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${collectorPort}`,
    OTEL_TRACES_SAMPLER: 'parentbased_traceidratio',
    OTEL_TRACES_SAMPLER_ARG: '0.01',
  };
  const args = [main, 'serve', '--config', `${port}.yaml`];
  return launch(process.execPath, args, others, name === 'traced' ? tracing : {}, probePort);
}
