import { PluginError } from '../../wire/status.js';
import { revisionOf } from '../../files/revision.js';
import type { Policy, PolicySource } from './compile.js';
import { ParsedSet } from './engine.js';
import { queryOf, type Access } from './entities.js';
import { createPacer } from './pacer.js';
import { PolicyIndex } from './policy-index.js';

/** Parsing a set blocks until it is done. */
const MAX_SET_POLICIES = 64;

/** Policies with the same effect and constraints, which one call to Cedar evaluates. */
interface Bundle {
  policies: readonly Policy[];
  groups: ReadonlySet<string>;
  set: ParsedSet;
}

type Indexes = Record<Policy['effect'], PolicyIndex<Bundle>>;

function firstMatch({ policies }: Bundle, ids: readonly string[]): Policy | undefined {
  return policies[Math.min(...ids.map(Number))];
}

/** The policies of one store, in which a forbid beats a permit. */
export class Tier {
  /** Undefined until the store has loaded. */
  revision: string | undefined;
  private indexes: Indexes = { forbid: new PolicyIndex(), permit: new PolicyIndex() };
  /** By a hash of their texts. */
  private sets = new Map<string, ParsedSet>();

  constructor(
    private readonly signal: AbortSignal,
    private readonly onChange: () => void,
  ) {
    signal.addEventListener('abort', () => this.swap(new Map(), undefined));
  }

  /** Builds beside the policies in force, then switches in one step. Await each call before the next. */
  async replace(sources: readonly PolicySource[]): Promise<void> {
    const revision = revisionOf(sources.map((source) => source.revision).join());
    if (revision === this.revision) return;
    const sets = new Map<string, ParsedSet>();
    const added: ParsedSet[] = [];
    const indexes: Indexes = { forbid: new PolicyIndex(), permit: new PolicyIndex() };
    const pace = createPacer(this.signal);
    try {
      for (const policies of await bundle(sources, pace)) {
        await pace();
        const texts = policies.map(({ text }) => text);
        const key = revisionOf(...texts);
        let set = sets.get(key) ?? this.sets.get(key);
        if (!set) added.push((set = new ParsedSet(texts)));
        sets.set(key, set);
        const groups = new Set(policies.flatMap((policy) => policy.groups));
        indexes[policies[0].effect].add(policies[0].constraints, { policies, groups, set });
      }
      this.signal.throwIfAborted();
    } catch (error) {
      void release(added);
      throw error;
    }
    this.indexes = indexes;
    this.swap(sets, revision);
    this.onChange();
  }

  /** A forbid that matches. It throws a PluginError if any forbid cannot be evaluated. */
  findForbid(access: Access): Policy | undefined {
    let match: Policy | undefined;
    for (const bundle of this.indexes.forbid.find(access)) {
      const { reason, errors } = bundle.set.evaluate(queryOf(access, bundle.groups));
      for (const { policyId, error } of errors) {
        const name = firstMatch(bundle, [policyId])?.name;
        throw new PluginError('INTERNAL', `the forbid ${name} could not be evaluated: ${error.message}`);
      }
      match ??= firstMatch(bundle, reason);
    }
    return match;
  }

  /** A permit that matches. As in Cedar, one that errors does not. */
  findPermit(access: Access, onError: (message: string) => void): Policy | undefined {
    for (const bundle of this.indexes.permit.find(access)) {
      const { reason, errors } = bundle.set.evaluate(queryOf(access, bundle.groups));
      for (const { policyId, error } of errors) {
        onError(`the permit ${firstMatch(bundle, [policyId])?.name} could not be evaluated: ${error.message}`);
      }
      if (reason.length > 0) return firstMatch(bundle, reason);
    }
    return undefined;
  }

  private swap(sets: Map<string, ParsedSet>, revision: string | undefined): void {
    void release([...this.sets].flatMap(([key, set]) => (sets.has(key) ? [] : [set])));
    [this.sets, this.revision] = [sets, revision];
  }
}

async function release(sets: readonly ParsedSet[]): Promise<void> {
  const pace = createPacer();
  for (const set of sets) {
    await pace();
    set.release();
  }
}

async function bundle(sources: readonly PolicySource[], pace: () => Promise<void>): Promise<[Policy, ...Policy[]][]> {
  const bundles: [Policy, ...Policy[]][] = [];
  const open = new Map<string, Policy[]>();
  for (const policy of sources.flatMap(({ policies }) => policies)) {
    await pace();
    const key = JSON.stringify([policy.effect, ...policy.constraints]);
    const same = open.get(key);
    if (same && same.length < MAX_SET_POLICIES) {
      same.push(policy);
    } else {
      const started: [Policy] = [policy];
      bundles.push(started);
      open.set(key, started);
    }
  }
  return bundles;
}
