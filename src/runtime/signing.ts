import type { SigningOptions } from '../signing/controller.js';
import type { Log } from '../support/log.js';
import type { Reloader } from '../files/reloader.js';
import { messageOf } from '../support/errors.js';
import type { Tracer } from '../wire/trace.js';
import type { Generation } from './generation.js';

/** Keeps the CSR controller in step with the configuration. It is loaded only once `signing` has entries. */
export class Signing {
  private running: { settings: string; generation: Generation; lifetime: AbortController } | undefined;

  constructor(
    private readonly log: Log,
    private readonly reloader: Reloader,
  ) {}

  /** Returns at once. A reload that leaves `signing` and `kubernetes` alone keeps the watches and the back-off. */
  follow(generation: Generation, tracer: Tracer | undefined): void {
    const { signing: entries, kubernetes } = generation.config;
    const settings = JSON.stringify([entries, kubernetes]);
    if (this.running?.settings === settings) {
      this.running.generation = generation;
      return;
    }
    this.stop();
    if (entries.length === 0) return;

    const running = (this.running = { settings, generation, lifetime: new AbortController() });
    const { signal } = running.lifetime;
    const onProblem: SigningOptions['onProblem'] = (signerName, problem) =>
      this.reloader.setProblem(`signing ${signerName}`, problem && `${signerName}: ${problem}`);
    signal.addEventListener('abort', () => entries.forEach(({ signerName }) => onProblem(signerName, undefined)));
    const ask: SigningOptions['ask'] = (plugin, request, review) => {
      const current = running.generation;
      current.hold();
      return current
        .signGate(plugin)
        .ask(request, review)
        .finally(() => current.release());
    };
    import('../signing/controller.js')
      .then(({ startSigning }) => {
        if (!signal.aborted) startSigning({ entries, kubernetes, log: this.log, signal, tracer, ask, onProblem });
      })
      .catch((error: unknown) => this.reloader.report('signing', 'signing', messageOf(error)));
  }

  stop(): void {
    this.running?.lifetime.abort();
    this.running = undefined;
  }
}
