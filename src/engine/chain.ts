import { userToJson } from '../kubernetes/model/review-json.js';
import type { ReviewContext } from '../review/context.js';
import { type ReviewRole, SECTIONS } from '../review/results.js';
import {
  causeOf,
  type Decision,
  failure,
  type Questions,
  type Step,
  userOf,
  type Verdict,
  type Verdicts,
} from './decision.js';

/** Whether a caller could tell the two apart. To a token's holder, "rejected" and "abstain" are one and the same. */
function differs(one: Verdict, other: Verdict): boolean {
  const seen = ({ result }: Verdict): string => (result === 'abstain' ? 'rejected' : result);
  // The caller hung up, so the chain has no result to compare with.
  if (causeOf(other) === 'cancelled') return false;
  return seen(one) !== seen(other) || identity(one) !== identity(other);
}

/** For a shadow entry that replaces none: whether it gave a verdict, and one other than the chain's. */
function disagrees(shadow: Verdict, enforced: Verdict): boolean {
  if (['failure', 'abstain', 'no_opinion'].includes(shadow.result) || enforced.result === 'failure') return false;
  return differs(shadow, enforced);
}

function identity(verdict: Verdict): string {
  const user = userOf(verdict);
  if (!user) return '';
  const { username, uid, groups = [], extra = {} } = userToJson(user);
  return JSON.stringify([username, uid, groups.toSorted(), Object.entries(extra).sort()]);
}

type VerdictOf<Role extends ReviewRole> = Decision<Role>['verdict'];

/** The chain's verdict when no entry decides. */
const UNDECIDED: { [Role in ReviewRole]: Verdicts[Role] } = {
  authenticate: { result: 'abstain', plugin: '', reason: '' },
  authorize: { result: 'no_opinion', plugin: '', reason: '' },
};

/** One item of the `authentication` or `authorization` list. */
export interface Entry<Role extends ReviewRole> {
  settings: { plugin: string; onFailure: 'error' | 'skip'; mode: 'enforce' | 'shadow'; replaces?: string | undefined };
  /** Whether the plugin may see this request at all. */
  matches(request: Questions[Role]): boolean;
  /** Never rejects. */
  judge(request: Questions[Role], context: ReviewContext): Promise<VerdictOf<Role>>;
}

export interface ChainOptions<Role extends ReviewRole> {
  role: Role;
  /** Undefined when the configuration has no such section. */
  entries: readonly Entry<Role>[] | undefined;
  /**
   * The same entries again, with their calls counted against the shadows' budget. To judge a shadow with `replaces`,
   * the chain is run once more, and may then reach an entry that the real review never asked.
   */
  onShadowBudget?: readonly Entry<Role>[] | undefined;
  /** Answers a request that no plugin should see. */
  screen?: (request: Questions[Role]) => VerdictOf<Role> | undefined;
}

export interface ChainResult<Role extends ReviewRole> {
  verdict: VerdictOf<Role>;
  /** One for each entry. Those of shadow entries that are to be asked are "pending". */
  steps: Step<Role>[];
}

/** `build` makes an entry whose calls count against the budget of `mode`. */
export function buildEntries<Role extends ReviewRole, Settings extends Entry<Role>['settings']>(
  section: readonly Settings[] | undefined,
  build: (settings: Settings, mode: Settings['mode']) => Entry<Role>,
): Pick<ChainOptions<Role>, 'entries' | 'onShadowBudget'> {
  const hasReplacement = section?.some(({ replaces }) => replaces !== undefined);
  return {
    entries: section?.map((settings) => build(settings, settings.mode)),
    onShadowBudget: hasReplacement ? section?.map((settings) => build(settings, 'shadow')) : undefined,
  };
}

/** The entries of one role, and the rules for their order. */
export class Chain<Role extends ReviewRole> {
  private readonly entries: readonly Entry<Role>[];

  constructor(private readonly options: ChainOptions<Role>) {
    this.entries = options.entries ?? [];
  }

  /** The result of a review in which no entry is asked. */
  refuse(verdict: VerdictOf<Role>): ChainResult<Role> {
    return { verdict, steps: this.createSteps() };
  }

  /** Asks the enforcing entries in order, until one decides. */
  async decide(request: Questions[Role], context: ReviewContext): Promise<ChainResult<Role>> {
    const { role, entries, screen } = this.options;
    if (!entries) return this.refuse(failure('not_configured', `the configuration has no ${SECTIONS[role]} section`));
    const screened = screen?.(request);
    if (screened) return this.refuse(screened);

    const { undecided } = this;
    const steps = this.createSteps();
    let decider: Step<Role> | undefined;
    for (const [index, step] of steps.entries()) {
      const entry = entries[index];
      const isOutOfPlay = step.isShadow ? context.purpose === 'offline' : decider !== undefined;
      // Matching can mean parsing the token, so only `explain` does it for entries that will not be asked anyway.
      if (!entry || (isOutOfPlay && context.purpose !== 'explain')) continue;
      // A shadow with `replaces` is compared even if its match does not fit, since the entry that it replaces may decide.
      if (entry.settings.replaces === undefined && !entry.matches(request)) step.effect = 'not matched';
      else if (step.isShadow) step.effect = 'pending';
      else if (!decider) {
        const verdict = await entry.judge(request, context);
        const hasFailed = verdict.result === 'failure';
        const decides = hasFailed
          ? verdict.endsChain || entry.settings.onFailure === 'error'
          : verdict.result !== undecided.result;
        step.verdict = verdict;
        step.effect = hasFailed ? 'skipped' : 'passed';
        if (decides) decider = step;
      }
    }
    // The apiserver would cache a refusal, though the skipped plugin might have known the token.
    if (role === 'authenticate' && (!decider || decider.verdict?.result === 'rejected')) {
      decider = steps.find(({ effect }) => effect === 'skipped') ?? decider;
    }
    if (decider) decider.effect = 'decided';
    return { verdict: decider?.verdict ?? undecided, steps };
  }

  /** Asks the pending shadow entries all at once, and fills in each one's step when it answers. */
  async askShadows(
    request: Questions[Role],
    context: ReviewContext,
    { verdict, steps }: ChainResult<Role>,
  ): Promise<void> {
    const ask = async (entry: Entry<Role>, index: number): Promise<void> => {
      const step = steps[index];
      if (step?.effect !== 'pending') return;
      if (entry.settings.replaces !== undefined) {
        const said = entry.matches(request) ? await entry.judge(request, context) : undefined;
        const replaced = await this.decideInPlace(entry, said, request, context, steps);
        step.verdict = said ?? { ...this.undecided, plugin: step.plugin, reason: 'its match does not fit' };
        step.chainResult = replaced.result;
        step.effect = differs(replaced, verdict) ? 'shadow disagrees' : 'shadow';
        return;
      }
      const said = await entry.judge(request, context);
      step.verdict = said;
      step.effect = disagrees(said, verdict) ? 'shadow disagrees' : 'shadow';
    };
    await Promise.all(this.entries.map(ask));
  }

  private get undecided(): Verdicts[Role] {
    return UNDECIDED[this.options.role];
  }

  /** The chain's verdict with `shadow` enforcing in place of the entry that it replaces. No entry is asked twice. */
  private async decideInPlace(
    shadow: Entry<Role>,
    said: VerdictOf<Role> | undefined,
    request: Questions[Role],
    context: ReviewContext,
    steps: readonly Step<Role>[],
  ): Promise<VerdictOf<Role>> {
    const answering = ({ settings }: Entry<Role>, verdict: VerdictOf<Role>): Entry<Role> => ({
      settings: { ...settings, mode: 'enforce' },
      matches: () => true,
      judge: () => Promise.resolve(verdict),
    });
    const entries = this.entries.flatMap((entry, index) => {
      if (entry.settings.mode === 'shadow') return [];
      if (entry.settings.plugin === shadow.settings.replaces) return said ? [answering(shadow, said)] : [];
      const known = steps[index]?.verdict;
      return [known ? answering(entry, known) : (this.options.onShadowBudget?.[index] ?? entry)];
    });
    return (await new Chain({ role: this.options.role, entries }).decide(request, context)).verdict;
  }

  private createSteps(): Step<Role>[] {
    return this.entries.map(({ settings: { plugin, mode } }) => ({
      plugin,
      isShadow: mode === 'shadow',
      effect: 'not reached',
      verdict: undefined,
      chainResult: undefined,
    }));
  }
}
