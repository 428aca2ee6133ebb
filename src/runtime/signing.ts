import type { Engine } from '../engine/engine.js';
import type { SigningOptions } from '../signing/controller.js';
import { messageOf } from '../support/errors.js';
import type { Log } from '../support/log.js';
import type { StatusBoard } from '../support/status-board.js';
import type { Tracer } from '../wire/trace.js';

/** Keeps the CSR controller in step with the configuration. It is loaded only once `signing` has entries. */
export class Signing {
  private running: { settings: string; engine: Engine; lifetime: AbortController } | undefined;

  constructor(
    private readonly log: Log,
    private readonly board: StatusBoard,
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
    const board = this.board.child(signal);
    const notices = new Map(entries.map(({ signerName }) => [signerName, board.createNotice(signerName)]));
    const onProblem: SigningOptions['onProblem'] = (signerName, problem) =>
      notices.get(signerName)?.setProblem(problem && `${signerName}: ${problem}`);
    const ask: SigningOptions['ask'] = (plugin, request, context) => running.engine.sign(plugin, request, context);
    import('../signing/controller.js')
      .then(({ startSigning }) => {
        if (!signal.aborted)
          startSigning({ entries, kubernetes, log: this.log, board, signal, tracer, ask, onProblem });
      })
      .catch((error: unknown) => board.createNotice('signing').reportReload('signing', messageOf(error)));
  }

  stop(): void {
    this.running?.lifetime.abort();
    this.running = undefined;
  }
}
