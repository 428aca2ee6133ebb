import type { Log } from '../support/log.js';
import { cleanText } from '../support/text.js';
import type { Replica } from './replica.js';

/** Just after a change, a verdict may overtake the Watch message. That is not worth a line of the log. */
const SETTLE_MS = 1000;

const quoted = (revision: string): string => JSON.stringify(cleanText(revision, 128));

function explain(replicas: readonly Replica[], revision: string): string {
  if (!replicas.some(({ state }) => state === 'serving')) return 'the plugin is not ready';
  const watches = replicas.filter(({ up, watch }) => up && watch.state !== 'absent').map(({ watch }) => watch);
  if (watches.some(({ state }) => state === 'unknown'))
    return 'its Watch has ended or has sent nothing; send the revision at once, and keep the stream open';
  const announced = [...new Set(watches.map((watch) => quoted(watch.revision)))];
  return announced.length > 1
    ? `its replicas announce different revisions (${announced.join(', ')}); derive the revision from the data`
    : `a verdict has the revision ${quoted(revision)}, but Watch announced ${announced.join()}; send the same in both`;
}

/** Says why verdicts that asked to be cached are not. */
export class CacheNotice {
  private refused: { revision: string; epoch: number } | undefined;
  private timer: NodeJS.Timeout | undefined;
  private isLogged = false;

  constructor(
    private readonly log: Log,
    private readonly now: () => { replicas: readonly Replica[]; epoch: number },
  ) {}

  get warnings(): string[] {
    const { replicas, epoch } = this.now();
    return this.refused?.epoch === epoch ? [`answers are not cached: ${explain(replicas, this.refused.revision)}`] : [];
  }

  record(revision: string, isKept: boolean): void {
    if (isKept) {
      this.refused = undefined;
      this.isLogged = false;
      return;
    }
    this.refused = { revision, epoch: this.now().epoch };
    if (!this.isLogged) this.timer ??= setTimeout(() => this.report(), SETTLE_MS).unref();
  }

  private report(): void {
    this.timer = undefined;
    for (const warning of this.warnings) {
      this.log.warn(warning);
      this.isLogged = true;
    }
  }
}
