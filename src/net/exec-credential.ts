/** Credentials from a kubeconfig's `exec` command, by the client.authentication.k8s.io protocol. */
import { spawn } from 'node:child_process';
import { dirname, resolve } from 'node:path';
import * as z from 'zod';
import { AS_CLIENT_GO, parseYaml } from '../files/yaml-document.js';
import { codeOf, messageOf, UserError } from '../support/errors.js';
import { SharedCalls } from '../support/shared-calls.js';
import { cleanText } from '../support/text.js';
import type { ClusterEntry, ExecEntry } from './kubeconfig-file.js';

const TIMEOUT_MS = 30_000;
const MAX_OUTPUT_BYTES = 1024 * 1024;
/** Without this, each request would start a command that keeps failing. */
const REST_AFTER_FAILURE_MS = 1000;

export interface ExecCommand {
  /** The kubeconfig, for messages. */
  file: string;
  apiVersion: string;
  command: string;
  args: string[];
  env: Record<string, string>;
  installHint: string;
}

export interface Credential {
  token: string | undefined;
  cert: string | undefined;
  key: string | undefined;
  /** In Unix milliseconds. */
  expiresAt: number;
}

const output = z.object({
  apiVersion: z.string(),
  status: z.object({
    token: z.string().nullish(),
    clientCertificateData: z.string().nullish(),
    clientKeyData: z.string().nullish(),
    expirationTimestamp: z.iso.datetime({ offset: true }).nullish(),
  }),
});

export function describeExec(file: string, exec: ExecEntry, cluster: ClusterEntry, ca?: string): ExecCommand {
  const apiVersion = exec.apiVersion || 'client.authentication.k8s.io/v1beta1';
  const clusterInfo = {
    server: cluster.server,
    'tls-server-name': cluster['tls-server-name'] || undefined,
    'insecure-skip-tls-verify': cluster['insecure-skip-tls-verify'] || undefined,
    'certificate-authority-data': ca && Buffer.from(ca).toString('base64'),
    'proxy-url': cluster['proxy-url'] || undefined,
    'disable-compression': cluster['disable-compression'] || undefined,
    config: cluster.extensions?.find(({ name }) => name === 'client.authentication.k8s.io/exec')?.extension ?? null,
  };
  const spec = { ...(exec.provideClusterInfo && { cluster: clusterInfo }), interactive: false };
  return {
    file,
    apiVersion,
    // A bare name is looked for in PATH.
    command: exec.command.includes('/') ? resolve(dirname(file), exec.command) : exec.command,
    args: exec.args ?? [],
    env: {
      ...Object.fromEntries((exec.env ?? []).map(({ name, value }) => [name, value])),
      KUBERNETES_EXEC_INFO: JSON.stringify({ kind: 'ExecCredential', apiVersion, spec }),
    },
    installHint: exec.installHint ?? '',
  };
}

function run({ command, args, env, installHint }: ExecCommand, signal: AbortSignal): Promise<string> {
  return new Promise((resolve, reject) => {
    const child = spawn(command, args, {
      env: { ...process.env, ...env },
      stdio: ['ignore', 'pipe', 'pipe'],
      signal,
      killSignal: 'SIGKILL',
    });
    const fail = (problem: string): void => {
      clearTimeout(timer);
      reject(new Error(problem));
      child.kill('SIGKILL');
      // A process that the command started may still hold the pipes.
      child.stdout.destroy();
      child.stderr.destroy();
    };
    const timer = setTimeout(() => fail(`did not finish within ${TIMEOUT_MS / 1000} s`), TIMEOUT_MS);
    let stdout = '';
    let stderr = '';
    child.stdout.setEncoding('utf8').on('data', (text: string) => {
      if ((stdout += text).length > MAX_OUTPUT_BYTES) fail(`printed over ${MAX_OUTPUT_BYTES} bytes`);
    });
    child.stderr.setEncoding('utf8').on('data', (text: string) => (stderr = (stderr + text).slice(-500)));
    child.on('error', (error) =>
      fail(codeOf(error) === 'ENOENT' ? `was not found; ${installHint || 'install it'}` : messageOf(error)),
    );
    child.on('close', (status, killedBy) => {
      clearTimeout(timer);
      if (status === 0) resolve(stdout);
      else reject(new Error(`ended with ${status ?? killedBy}: ${stderr.trim()}`));
    });
  });
}

/** No error quotes the output, which holds secrets. */
function parseCredential(text: string, expectedVersion: string): Credential {
  // client-go takes YAML as well as JSON.
  const parsed = output.safeParse(parseYaml('its output', text, AS_CLIENT_GO).data).data;
  if (!parsed) throw new Error('did not print an ExecCredential with an apiVersion and a valid status');
  if (parsed.apiVersion !== expectedVersion) {
    throw new Error(`printed ${parsed.apiVersion}, and exec.apiVersion is ${expectedVersion}; make them the same`);
  }
  const { token, clientCertificateData: cert, clientKeyData: key, expirationTimestamp } = parsed.status;
  if (!cert !== !key || (!token && !cert)) throw new Error('printed neither a token nor a certificate with its key');
  const expiresAt = expirationTimestamp ? Date.parse(expirationTimestamp) : Infinity;
  return { token: token || undefined, cert: cert || undefined, key: key || undefined, expiresAt };
}

/** Runs the command once for all who wait, and keeps its credential until that expires or is refused. */
export class ExecCredentials {
  private current: Credential | undefined;
  private readonly running = new SharedCalls<Credential>();
  private failure: { error: UserError; until: number } | undefined;

  constructor(
    private readonly exec: ExecCommand,
    private readonly signal: AbortSignal,
  ) {}

  async get(): Promise<Credential> {
    if (this.current && Date.now() < this.current.expiresAt) return this.current;
    if (this.failure && performance.now() < this.failure.until) throw this.failure.error;
    return this.running.run(() => this.obtain());
  }

  /** For a credential that got a 401. One that has replaced it meanwhile stays. */
  discard(credential: Credential): void {
    if (this.current === credential) this.current = undefined;
  }

  private async obtain(): Promise<Credential> {
    const { file, command, apiVersion } = this.exec;
    try {
      this.current = parseCredential(await run(this.exec, this.signal), apiVersion);
      return this.current;
    } catch (cause) {
      const error = new UserError(`${file}: the exec command ${command} ${cleanText(messageOf(cause))}`);
      this.failure = { error, until: performance.now() + REST_AFTER_FAILURE_MS };
      throw error;
    }
  }
}
