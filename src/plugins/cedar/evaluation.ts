/** Asks Cedar about one request without holding up the others. */
import type { Diagnostics } from '@cedar-policy/cedar-wasm/nodejs';
import type { CallContext } from '../../sdk/plugin.js';
import { createPacer, TurnQueue, type Pace } from '../../support/pacer.js';
import { WorkerProcess } from '../../workers/worker-process.js';
import type { Policy } from './compile.js';
import { requestJob, type ParsedSet } from './engine.js';
import type { CedarRequest } from './entities.js';
import { keepAnswer, keyOf, recallAnswer } from './memo.js';
import { mentionsOf, queryOf, weigh, type Mentions } from './query.js';

/** Cedar reads this many values in about 7 ms, and cannot be interrupted. */
const MAX_INLINE_VALUES = 2000;
/** Enough for a usual request to finish without waiting for a turn. */
const FIRST_SLICE_MS = 1;
const WORKER_IDLE_MS = 10_000;

/** Policies with the same effect and constraints, which one call to Cedar evaluates. */
export interface Bundle {
  policies: readonly Policy[];
  mentions: Mentions;
  set: ParsedSet;
}

export interface Outcome {
  /** The policies that matched, in the order of their files. */
  matches: Policy[];
  errors: { name: string | undefined; message: string }[];
}

/** Where one plugin's costly requests wait. Plugins share none, so a shadow never stands before an enforcing one. */
export class Queues {
  readonly turns = new TurnQueue();
  readonly worker = new WorkerProcess(WORKER_IDLE_MS);
}

function outcomeOf(policies: readonly Policy[], { reason, errors }: Diagnostics): Outcome {
  return {
    matches: reason
      .map(Number)
      .sort((a, b) => a - b)
      .flatMap((id) => policies[id] ?? []),
    errors: errors.map(({ policyId, error }) => ({ name: policies[Number(policyId)]?.name, message: error.message })),
  };
}

/** One request's calls to Cedar. They end when its call times out or is cancelled. */
export class Evaluation {
  /** Whether a policy that could apply reads `context.now`, so that the verdict may change by itself. */
  dependsOnTime = false;
  /** Whether the memo cannot hold one of its answers, so that the same request would need Cedar again. */
  isCostly = false;
  private readonly pace: Pace;

  constructor(
    readonly access: CedarRequest,
    private readonly queues: Queues,
    private readonly call: Pick<CallContext, 'signal'>,
    private readonly now: number,
  ) {
    const onResume = (): void => call.signal.throwIfAborted();
    this.pace = createPacer({ onResume, queue: queues.turns, firstSliceMs: FIRST_SLICE_MS });
  }

  /** Hands outcomes to `isFinal` until it returns true, or every bundle has been evaluated. */
  async evaluate(bundles: readonly Bundle[], isFinal: (outcome: Outcome) => boolean): Promise<void> {
    const wide: Policy[] = [];
    this.dependsOnTime ||= bundles.some(({ mentions }) => mentions.readsTime);
    for (const bundle of bundles) {
      await this.pace();
      const answer = this.answerInline(bundle);
      if (!answer) wide.push(...bundle.policies);
      else if (isFinal(outcomeOf(bundle.policies, answer))) return;
    }
    if (wide.length === 0) return;
    const input = { texts: wide.map(({ text }) => text), query: queryOf(this.access, mentionsOf(wide), this.now) };
    await this.queues.worker.run(requestJob, input, {
      subject: 'the request',
      cost: weigh(input, Infinity),
      signal: this.call.signal,
      take: (answers) => answers.forEach((diagnostics) => isFinal(outcomeOf(wide, diagnostics))),
    });
  }

  /** Undefined if the request is too wide for Cedar to read without a pause. */
  private answerInline({ set, mentions }: Bundle): Diagnostics | undefined {
    const key = keyOf(set, mentions, this.access);
    const known = recallAnswer(key);
    if (known) return known;
    const query = queryOf(this.access, mentions, this.now);
    const answer = weigh(query, MAX_INLINE_VALUES) > MAX_INLINE_VALUES ? undefined : set.evaluate(query);
    if (!answer || !keepAnswer(key, answer)) this.isCostly = true;
    return answer;
  }
}
