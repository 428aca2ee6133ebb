import { failure, type Review, type ReviewKind, type Verdict } from './review.js';

export interface Entry<Request> {
  settings: { plugin: string; onFailure: 'error' | 'skip'; mode: 'enforce' | 'shadow' };
  /** Whether the plugin may see this request at all. */
  matches(request: Request): boolean;
  /** Never rejects. */
  judge(request: Request, review: Review): Promise<Verdict>;
}

export interface Decided {
  verdict: Verdict;
  /** What each entry that was asked said, in order. */
  steps: Verdict[];
}

export interface ChainOptions<Request> {
  kind: ReviewKind;
  /** Undefined when the configuration has no such section. */
  entries: readonly Entry<Request>[] | undefined;
  /** Answers a request that no plugin should see. */
  screen?: (request: Request) => Verdict | undefined;
}

/** Asks entries in order until one decides. */
export class Chain<Request> {
  private readonly enforcing: readonly Entry<Request>[];
  readonly shadows: readonly Entry<Request>[];

  constructor(private readonly options: ChainOptions<Request>) {
    this.enforcing = options.entries?.filter(({ settings }) => settings.mode === 'enforce') ?? [];
    this.shadows = options.entries?.filter(({ settings }) => settings.mode === 'shadow') ?? [];
  }

  get entries(): readonly Entry<Request>[] {
    return this.options.entries ?? [];
  }

  async decide(request: Request, review: Review): Promise<Decided> {
    const { kind, entries, screen } = this.options;
    const steps: Verdict[] = [];
    if (!entries) return { verdict: failure('not_configured', `the configuration has no ${kind} section`), steps };
    const screened = screen?.(request);
    if (screened) return { verdict: screened, steps };

    const undecided = kind === 'authentication' ? 'abstain' : 'no_opinion';
    let verdict: Verdict = { result: undecided, plugin: '', reason: '' };
    for (const entry of this.enforcing) {
      if (!entry.matches(request)) continue;
      const step = await entry.judge(request, review);
      steps.push(step);
      if (step.result === undecided || (step.result === 'failure' && entry.settings.onFailure === 'skip')) continue;
      verdict = step;
      break;
    }
    // The apiserver would cache a refusal, though the skipped plugin might have known the token.
    if (verdict.result === 'abstain' || verdict.result === 'rejected') {
      verdict = steps.find(({ result }) => result === 'failure') ?? verdict;
    }
    return { verdict, steps };
  }

  /** Asks every shadow entry that may see the request, all at once. */
  askShadows(request: Request, review: Review): Promise<Verdict[]> {
    const entries = this.options.screen?.(request) ? [] : this.shadows.filter((entry) => entry.matches(request));
    return Promise.all(entries.map((entry) => entry.judge(request, review)));
  }
}
