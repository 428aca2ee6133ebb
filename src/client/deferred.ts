import { messageOf } from '../support/errors.js';
import type { Log } from '../support/log.js';
import { retry } from '../support/retry.js';
import { createCalls } from '../wire/calls.js';
import { PluginError } from '../wire/status.js';
import type { PluginClient, PluginStatus } from './plugin-client.js';

/** Each try parses the plugin's files again, so a large broken file is tried less often. */
const RETRY = { initialDelayMs: 250, maxDelayMs: 5000, restRatio: 10 };

/** Stands in for a plugin that has yet to start. It reports why, keeps trying, and passes calls on once it has started. */
export class DeferredPlugin implements PluginClient {
  private started: PluginClient | undefined;
  private readonly lifetime = new AbortController();

  /** `problem` is shown until the first try has ended. */
  constructor(
    start: () => Promise<PluginClient>,
    private problem: string,
    log: Log,
  ) {
    let logged = '';
    const { signal } = this.lifetime;
    const onError = (error: unknown): void => {
      const problem = messageOf(error);
      if (problem !== logged) log.error({ problem }, 'the plugin cannot start; it is tried again');
      this.problem = logged = problem;
    };
    void retry(start, { ...RETRY, signal, onError }).then((client) => {
      if (signal.aborted) client?.close();
      else this.started = client;
    });
  }

  readonly calls = createCalls((role) => (request, options) => this.client.calls[role](request, options));

  get cacheable(): boolean {
    return this.started?.cacheable ?? false;
  }

  get epoch(): number {
    return this.started?.epoch ?? -1;
  }

  isCurrent(revision: string): boolean {
    return this.started?.isCurrent(revision) ?? false;
  }

  status(): PluginStatus {
    const blank = { revision: '', transport: '', description: '', addresses: [], warnings: [] };
    return (
      this.started?.status() ?? {
        ...blank,
        ready: false,
        partlyReady: false,
        reason: 'it cannot start',
        problems: [this.problem],
      }
    );
  }

  close(): void {
    this.lifetime.abort();
    this.started?.close();
  }

  private get client(): PluginClient {
    if (!this.started) throw new PluginError('UNAVAILABLE', this.problem);
    return this.started;
  }
}
