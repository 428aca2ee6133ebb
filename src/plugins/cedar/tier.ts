import { revisionOf } from '../../files/revision.js';
import { createPacer, type Pace } from '../../support/pacer.js';
import { PluginError } from '../../wire/status.js';
import { createLoadPacer } from '../../workers/parse.js';
import type { Policy, PolicySource } from './compile.js';
import { ParsedSet } from './engine.js';
import type { CedarRequest } from './entities.js';
import type { Bundle, Evaluation } from './evaluation.js';
import { PolicyIndex } from './policy-index.js';
import { mentionsOf } from './query.js';

/** Parsing or evaluating a set blocks until it is done. A longer policy makes a set by itself. */
const MAX_SET_CHARACTERS = 16 * 1024;
const SHORT_SET_CHARACTERS = 1024;

/** One version of a store's policies, in which a forbid beats a permit. A request stays with the one it began with. */
export class PolicyVersion {
  readonly indexes = { forbid: new PolicyIndex<Bundle>(), permit: new PolicyIndex<Bundle>() };
  /** By their keys. */
  readonly sets = new Map<string, ParsedSet>();

  /** Whether a forbid could apply to this request if it named another object of the same kind. */
  mayForbidSomeName(request: CedarRequest): boolean {
    return this.indexes.forbid.find(request, ['resource', 'resource.name']).length > 0;
  }

  /** The forbids that match. It throws a PluginError if any forbid cannot be evaluated. */
  async findForbids(evaluation: Evaluation): Promise<Policy[]> {
    const found: Policy[] = [];
    await evaluation.evaluate(this.indexes.forbid.find(evaluation.access), ({ matches, errors: [error] }) => {
      if (error) throw new PluginError('INTERNAL', `the forbid ${error.name} could not be evaluated: ${error.message}`);
      found.push(...matches);
      return false;
    });
    return found;
  }

  /** A permit that matches. As in Cedar, one that errors does not. */
  async findPermit(evaluation: Evaluation, onError: (message: string) => void): Promise<Policy | undefined> {
    let found: Policy | undefined;
    await evaluation.evaluate(this.indexes.permit.find(evaluation.access), ({ matches: [match], errors }) => {
      for (const { name, message } of errors) onError(`the permit ${name} could not be evaluated: ${message}`);
      found = match;
      return match !== undefined;
    });
    return found;
  }
}

/** The policies of one store. */
export class Tier {
  /** Undefined until the store has loaded. */
  revision: string | undefined;
  current = new PolicyVersion();

  constructor(
    private readonly name: string,
    private readonly signal: AbortSignal,
    private readonly onChange: () => void,
  ) {
    signal.addEventListener('abort', () => void release(this.current, new PolicyVersion()));
  }

  /** Builds beside the policies in force, then switches in one step. Await each call before the next. */
  async replace(sources: readonly PolicySource[]): Promise<void> {
    const revision = revisionOf(sources.map((source) => source.revision).join());
    if (revision === this.revision) return;
    const next = new PolicyVersion();
    const pace = createLoadPacer(this.name, this.signal);
    try {
      for (const policies of await bundle(sources, pace)) {
        await pace();
        const set = new ParsedSet(policies.map(({ text }) => text));
        next.sets.set(set.key, set);
        // The first also starts the library. A request can afford to parse one short policy itself.
        if (next.sets.size === 1 || set.size > SHORT_SET_CHARACTERS) set.prepare();
        const [{ effect, constraints }] = policies;
        next.indexes[effect].add(constraints, { policies, mentions: mentionsOf(policies), set });
      }
      this.signal.throwIfAborted();
    } catch (error) {
      void release(next, this.current);
      throw error;
    }
    void release(this.current, next);
    this.current = next;
    this.revision = revision;
    this.onChange();
    // A set that cannot be parsed fails the requests that need it, with the cause.
    this.prepareRest(next).catch(() => undefined);
  }

  private async prepareRest(version: PolicyVersion): Promise<void> {
    const pace = createPacer();
    for (const set of version.sets.values()) {
      await pace();
      if (this.current !== version || this.signal.aborted) return;
      set.prepare();
    }
  }
}

async function release(unused: PolicyVersion, kept: PolicyVersion): Promise<void> {
  const pace = createPacer();
  for (const [key, set] of unused.sets) {
    await pace();
    if (!kept.sets.has(key)) set.release();
  }
}

async function bundle(sources: readonly PolicySource[], pace: Pace): Promise<[Policy, ...Policy[]][]> {
  const bundles: [Policy, ...Policy[]][] = [];
  const open = new Map<string, { policies: Policy[]; characters: number }>();
  for (const policy of sources.flatMap(({ policies }) => policies)) {
    await pace();
    const key = JSON.stringify([policy.effect, ...policy.constraints]);
    const same = open.get(key);
    if (same && (same.characters += policy.text.length) <= MAX_SET_CHARACTERS) {
      same.policies.push(policy);
    } else {
      const policies: [Policy] = [policy];
      bundles.push(policies);
      open.set(key, { policies, characters: policy.text.length });
    }
  }
  return bundles;
}
