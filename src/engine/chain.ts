import type { ReviewContext } from '../review/context.js';
import { SECTIONS, type ReviewRole } from '../review/results.js';
import { failure, type Step, type Verdict } from './decision.js';
import { differs, disagrees } from './shadow.js';

/** One item of the `authentication` or `authorization` list. */
export interface Entry<Request> {
  settings: { plugin: string; onFailure: 'error' | 'skip'; mode: 'enforce' | 'shadow'; replaces?: string | undefined };
  /** Whether the plugin may see this request at all. */
  matches(request: Request): boolean;
  /** Never rejects. */
  judge(request: Request, context: ReviewContext): Promise<Verdict>;
}

export interface ChainOptions<Request> {
  role: ReviewRole;
  /** Undefined when the configuration has no such section. */
  entries: readonly Entry<Request>[] | undefined;
  /** The same entries on the shadows' budgets, for a shadow with `replaces` that needs an answer which the chain did not. */
  rehearsals?: readonly Entry<Request>[] | undefined;
  /** Answers a request that no plugin should see. */
  screen?: (request: Request) => Verdict | undefined;
}

export interface ChainResult {
  verdict: Verdict;
  /** One for each entry. Those of shadow entries that are to be asked are "pending". */
  steps: Step[];
}

/** `build` makes an entry whose calls count against the budget of `mode`. */
export function buildEntries<Request, Settings extends Entry<Request>['settings']>(
  section: readonly Settings[] | undefined,
  build: (settings: Settings, mode: Settings['mode']) => Entry<Request>,
): Pick<ChainOptions<Request>, 'entries' | 'rehearsals'> {
  const hasReplacement = section?.some(({ replaces }) => replaces !== undefined);
  return {
    entries: section?.map((settings) => build(settings, settings.mode)),
    rehearsals: hasReplacement ? section?.map((settings) => build(settings, 'shadow')) : undefined,
  };
}

/** The entries of one role, and the rules for their order. */
export class Chain<Request> {
  private readonly entries: readonly Entry<Request>[];

  constructor(private readonly options: ChainOptions<Request>) {
    this.entries = options.entries ?? [];
  }

  /** The result of a review in which no entry is asked. */
  refuse(verdict: Verdict): ChainResult {
    return { verdict, steps: this.createSteps() };
  }

  /** Asks the enforcing entries in order, until one decides. */
  async decide(request: Request, context: ReviewContext): Promise<ChainResult> {
    const { role, entries, screen } = this.options;
    if (!entries) return this.refuse(failure('not_configured', `the configuration has no ${SECTIONS[role]} section`));
    const screened = screen?.(request);
    if (screened) return this.refuse(screened);

    const { undecided } = this;
    const steps = this.createSteps();
    let decider: Step | undefined;
    for (const [index, step] of steps.entries()) {
      const entry = entries[index];
      const isOutOfPlay = step.isShadow ? context.purpose === 'offline' : decider !== undefined;
      // Matching can mean parsing the token, so only `explain` does it for entries that will not be asked anyway.
      if (!entry || (isOutOfPlay && context.purpose !== 'explain')) continue;
      // What a replacement's narrower match would let through is a disagreement too.
      if (entry.settings.replaces === undefined && !entry.matches(request)) step.effect = 'not matched';
      else if (step.isShadow) step.effect = 'pending';
      else if (!decider) {
        const { result, endsChain } = (step.verdict = await entry.judge(request, context));
        step.effect = result === 'failure' ? 'skipped' : 'passed';
        if (result === 'failure' ? endsChain || entry.settings.onFailure === 'error' : result !== undecided)
          decider = step;
      }
    }
    // The apiserver would cache a refusal, though the skipped plugin might have known the token.
    if (role === 'authenticate' && (!decider || decider.verdict?.result === 'rejected')) {
      decider = steps.find(({ effect }) => effect === 'skipped') ?? decider;
    }
    if (decider) decider.effect = 'decided';
    return { verdict: decider?.verdict ?? { result: undecided, plugin: '', reason: '' }, steps };
  }

  /** Asks the pending shadow entries all at once, and fills in each one's step when it answers. */
  async askShadows(request: Request, context: ReviewContext, { verdict, steps }: ChainResult): Promise<void> {
    const ask = async (entry: Entry<Request>, index: number): Promise<void> => {
      const step = steps[index];
      if (step?.effect !== 'pending') return;
      if (entry.settings.replaces !== undefined) {
        const said = entry.matches(request) ? await entry.judge(request, context) : undefined;
        const replaced = await this.decideInPlace(entry, said, request, context, steps);
        step.verdict = said ?? { result: this.undecided, plugin: step.plugin, reason: 'its match does not fit' };
        step.chainResult = replaced.result;
        step.effect = differs(replaced, verdict) ? 'shadow disagrees' : 'shadow';
        return;
      }
      step.verdict = await entry.judge(request, context);
      step.effect = disagrees(step.verdict, verdict) ? 'shadow disagrees' : 'shadow';
    };
    await Promise.all(this.entries.map(ask));
  }

  private get undecided(): 'abstain' | 'no_opinion' {
    return this.options.role === 'authenticate' ? 'abstain' : 'no_opinion';
  }

  /** The chain's verdict with `shadow` enforcing in place of the entry that it replaces. No entry is asked twice. */
  private async decideInPlace(
    shadow: Entry<Request>,
    said: Verdict | undefined,
    request: Request,
    context: ReviewContext,
    steps: readonly Step[],
  ): Promise<Verdict> {
    const answering = ({ settings }: Entry<Request>, verdict: Verdict): Entry<Request> => ({
      settings: { ...settings, mode: 'enforce' },
      matches: () => true,
      judge: () => Promise.resolve(verdict),
    });
    const entries = this.entries.flatMap((entry, index) => {
      if (entry.settings.mode === 'shadow') return [];
      if (entry.settings.plugin === shadow.settings.replaces) return said ? [answering(shadow, said)] : [];
      const known = steps[index]?.verdict;
      return [known ? answering(entry, known) : (this.options.rehearsals?.[index] ?? entry)];
    });
    return (await new Chain({ role: this.options.role, entries }).decide(request, context)).verdict;
  }

  private createSteps(): Step[] {
    return this.entries.map(({ settings: { plugin, mode } }) => ({
      plugin,
      isShadow: mode === 'shadow',
      effect: 'not reached',
      verdict: undefined,
      chainResult: undefined,
    }));
  }
}
