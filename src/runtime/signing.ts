import type { SigningOptions } from '../signing/controller.js';
import type { Log } from '../support/log.js';
import type { Reloader } from '../files/reloader.js';
import { messageOf } from '../support/errors.js';
import type { Tracer } from '../wire/trace.js';
import type { Engine } from '../engine/engine.js';

/** Keeps the CSR controller in step with the configuration. It is loaded only once `signing` has entries. */
export class Signing {
  private running: { settings: string; engine: Engine; lifetime: AbortController } | undefined;

  constructor(
    private readonly log: Log,
    private readonly reloader: Reloader,
  ) {}

  /** Returns at once. A reload that leaves `signing` and `kubernetes` alone keeps the watches and the back-off. */
  follow(engine: Engine, tracer: Tracer | undefined): void {
    const { signing: entries, kubernetes } = engine.config;
    const settings = JSON.stringify([entries, kubernetes]);
    if (this.running?.settings === settings) {
      this.running.engine = engine;
      return;
    }
    this.stop();
    if (entries.length === 0) return;

    const running = (this.running = { settings, engine, lifetime: new AbortController() });
    const { signal } = running.lifetime;
    const onProblem: SigningOptions['onProblem'] = (signerName, problem) =>
      this.reloader.setProblem(`signing ${signerName}`, problem && `${signerName}: ${problem}`);
    signal.addEventListener('abort', () => entries.forEach(({ signerName }) => onProblem(signerName, undefined)));
    const ask: SigningOptions['ask'] = (plugin, request, context) => running.engine.sign(plugin, request, context);
    import('../signing/controller.js')
      .then(({ startSigning }) => {
        if (!signal.aborted)
          startSigning({ entries, kubernetes, log: this.log, reloader: this.reloader, signal, tracer, ask, onProblem });
      })
      .catch((error: unknown) => this.reloader.report('signing', 'signing', messageOf(error)));
  }

  stop(): void {
    this.running?.lifetime.abort();
    this.running = undefined;
  }
}
