import { type Client, connectivityState } from '@grpc/grpc-js';
import type { Capabilities, DescribeResponse } from '../../gen/kubeauth/plugin/v1/plugin.js';
import { leadsTo, withdrawsTrust } from '../net/trust.js';
import { Cancellation } from '../support/cancellation.js';
import { cleanText } from '../support/text.js';
import { type Calls, createCalls } from '../wire/calls.js';
import { methods, SERVICES } from '../wire/methods.js';
import { PluginError } from '../wire/status.js';
import type { OpenCalls } from './call-stream.js';
import { openChannel, type Target } from './channel.js';
import { checkHealth, type Health } from './health.js';
import { RevisionWatch } from './revision-watch.js';
import { RoleTransport, unaryCall } from './role-transport.js';

const PROBE_INTERVAL_MS = 500;
const RECOVERY_INTERVAL_MS = 100;
const DESCRIBE_TIMEOUT_MS = 2000;

export interface ReplicaOptions {
  streams: boolean;
  onStateChange(replica: Replica): void;
  onRevisionChange(replica: Replica): void;
}

/** One channel to one address of a plugin, and what is known about the process behind it. */
export class Replica {
  /** "frozen" and "down" fail calls at once; the others are asked. */
  state: 'connecting' | 'serving' | 'not serving' | 'down' | 'frozen' = 'connecting';
  problem = 'connecting';
  description: DescribeResponse | undefined;
  /** Set by each verdict: a plugin that is answering calls is busy, not frozen. */
  answeredSinceProbe = false;
  readonly watch: RevisionWatch;
  readonly calls: Calls;
  /** Those of the roles that have a stream, by the capability that offers it. */
  private readonly transports = new Map<
    keyof Capabilities,
    Pick<RoleTransport<unknown, unknown>, 'streams' | 'reset' | 'abort'>
  >();
  private readonly client: Client;
  private nextProbe: NodeJS.Timeout | undefined;
  private describing = false;
  closed = false;
  private readonly openCalls: OpenCalls = new Set();
  /** The CA in force, which may be newer than the one that the channel was made with. */
  private ca: string | undefined;
  /** The certificates of the latest connection. */
  private peerChain: Buffer[] | undefined;

  constructor(
    readonly target: Target,
    private readonly options: ReplicaOptions,
  ) {
    this.ca = target.tls?.ca;
    this.client = openChannel(target, (chain) => {
      this.peerChain = chain;
      return !this.isDistrusted;
    });
    this.watch = new RevisionWatch(this.client, () => options.onRevisionChange(this));
    this.calls = createCalls((role) => {
      const { unary, stream } = SERVICES[role];
      if (!stream) return unaryCall(this.client, unary, this.openCalls);
      const transport = new RoleTransport(this.client, unary, stream.method, this.openCalls);
      this.transports.set(stream.capability, transport);
      return (request, callOptions) => transport.call(request, callOptions);
    });
    this.followConnection(connectivityState.IDLE);
    void this.probe();
  }

  get streams(): boolean {
    return [...this.transports.values()].some(({ streams }) => streams);
  }

  get up(): boolean {
    return this.state !== 'down' && this.state !== 'frozen';
  }

  get connected(): boolean {
    return this.client.getChannel().getConnectivityState(false) === connectivityState.READY;
  }

  /** Whether it is closed and its last call has ended. */
  get finished(): boolean {
    return this.closed && this.openCalls.size === 0;
  }

  /** Ends the connection, and fails its open calls, if the plugin's certificate does not lead to this CA. */
  trustOnly(ca: string | undefined): void {
    this.ca = ca;
    if (!this.isDistrusted) return;
    this.setState('down', 'its CA is no longer trusted');
    for (const cancel of this.openCalls) cancel();
    this.close();
    this.options.onRevisionChange(this);
  }

  /** Open calls may still finish. */
  close(): void {
    this.closed = true;
    clearTimeout(this.nextProbe);
    this.forgetProcess();
    // Closing fails the calls that have not reached the wire yet, which takes a few turns.
    setTimeout(() => this.client.close(), RECOVERY_INTERVAL_MS).unref();
  }

  private get isDistrusted(): boolean {
    return !!this.peerChain && withdrawsTrust(this.target.tls?.ca, this.ca) && !leadsTo(this.peerChain, this.ca);
  }

  private followConnection(previous: connectivityState): void {
    const channel = this.client.getChannel();
    channel.watchConnectivityState(previous, Infinity, () => {
      if (this.closed) return;
      // Another process, with other abilities and data, may be behind the next connection.
      if (previous === connectivityState.READY) this.forgetProcess();
      const current = channel.getConnectivityState(true);
      this.followConnection(current);
      if (this.nextProbe && (current === connectivityState.READY || this.up)) void this.probe();
    });
  }

  private forgetProcess(): void {
    this.description = undefined;
    for (const transport of this.transports.values()) transport.reset(false);
    this.watch.reset();
  }

  private async probe(): Promise<void> {
    clearTimeout(this.nextProbe);
    this.nextProbe = undefined;
    this.answeredSinceProbe = false;
    const health = await checkHealth(this.client);
    if (this.closed) return;
    if (health !== 'unanswered' || !this.answeredSinceProbe) this.record(health);
    if (this.closed) return;
    if (this.up) {
      this.watch.ensure();
      void this.describe();
    }
    const waitMs = this.state === 'serving' ? PROBE_INTERVAL_MS : RECOVERY_INTERVAL_MS;
    this.nextProbe = setTimeout(() => void this.probe(), waitMs).unref();
  }

  private setState(state: Replica['state'], problem: string): void {
    this.state = state;
    this.problem = problem;
  }

  private record(health: Health): void {
    const before = this.state;
    if (health === 'serving') this.setState(health, '');
    else if (health === 'not serving') this.setState(health, 'reports NOT_SERVING');
    else if (health === 'unanswered') this.setState('frozen', 'does not answer health checks');
    else if (this.connected) this.setState('not serving', `health check failed: ${cleanText(health.details)}`);
    else this.setState('down', cleanText(health.details.replace(/\.? ?Resolution note:.*/s, '')));
    if (this.state === before) return;
    if (this.state === 'frozen') for (const transport of this.transports.values()) transport.abort();
    if (!this.up) this.forgetProcess();
    this.options.onStateChange(this);
  }

  private async describe(): Promise<void> {
    if (this.description || this.describing) return;
    this.describing = true;
    try {
      const options = { timeoutMs: DESCRIBE_TIMEOUT_MS, cancellation: new Cancellation() };
      this.description = await unaryCall(this.client, methods.describe)({}, options);
      for (const [capability, transport] of this.transports) {
        transport.reset(this.options.streams && this.description.capabilities?.[capability] === true);
      }
    } catch (error) {
      // After any other failure, the next probe asks again.
      if (error instanceof PluginError && error.code === 'UNIMPLEMENTED')
        this.description = { name: '', version: '', capabilities: undefined };
    } finally {
      this.describing = false;
    }
  }
}
