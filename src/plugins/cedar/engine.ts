/** The Cedar library, which is WebAssembly, and the policy sets that it holds parsed. */
import { createRequire } from 'node:module';
import { setFlagsFromString } from 'node:v8';
import type * as Cedar from '@cedar-policy/cedar-wasm/nodejs';
import { LRUCache } from 'lru-cache';
import { revisionOf } from '../../files/revision.js';
import { messageOf } from '../../support/errors.js';
import type { Job } from '../../workers/job.js';

type Library = typeof Cedar;

const PACKAGE = '@cedar-policy/cedar-wasm/nodejs';

// V8 ends the process ("unreachable code") if it deoptimizes a function during an inlined call to WebAssembly that
// returns an object. Every call here returns one, and the growth of Cedar's memory is enough to cause that.
setFlagsFromString('--no-turbo-inline-js-wasm-calls');

let library: Library | undefined;

/** A parsed policy takes about twenty times the memory of its text, and WebAssembly never gives memory back. */
const MAX_PARSED_CHARACTERS = 4 * 2 ** 20;

/** The library cannot delete a set, only replace it, so IDs are used again. */
const freeIds: string[] = [];
let idCount = 0;

/** The ID of each set that the library holds, by a hash of its texts. */
const parsedIds = new LRUCache<string, string>({
  maxSize: MAX_PARSED_CHARACTERS,
  dispose(id) {
    library?.preparsePolicySet(id, {});
    freeIds.push(id);
  },
});

function instantiate(): Library {
  const require = createRequire(import.meta.url);
  const fresh = require(PACKAGE) as Library;
  delete require.cache[require.resolve(PACKAGE)];
  return fresh;
}

/** A call that throws, as on a stack overflow, leaves the instance's memory corrupt for good. So it is replaced. */
export function withCedar<T>(call: (cedar: Library) => T): T {
  try {
    return call((library ??= instantiate()));
  } catch (error) {
    library = undefined;
    parsedIds.clear();
    throw new Error(`Cedar could not process it (${messageOf(error)})`, { cause: error });
  }
}

function failure(errors: readonly Cedar.DetailedError[]): Error {
  return new Error(errors.map(({ message }) => message).join('; '));
}

export type Query = Pick<Cedar.StatefulAuthorizationCall, 'principal' | 'action' | 'resource' | 'context' | 'entities'>;

/** Policies, whose IDs are their positions. The library holds the sets in recent use, and parses another when needed. */
export class ParsedSet {
  readonly key: string;
  /** In characters. */
  readonly size: number;

  constructor(readonly texts: readonly string[]) {
    this.key = revisionOf(JSON.stringify(texts));
    this.size = Math.min(
      MAX_PARSED_CHARACTERS,
      texts.reduce((sum, { length }) => sum + length, 1),
    );
  }

  /** Parses it before any request has to, if that displaces no other set. */
  prepare(): void {
    if (parsedIds.calculatedSize + this.size <= MAX_PARSED_CHARACTERS) this.obtainId();
  }

  evaluate(query: Query): Cedar.Diagnostics {
    const preparsedPolicySetId = this.obtainId();
    const answer = withCedar((cedar) => cedar.statefulIsAuthorized({ ...query, preparsedPolicySetId }));
    if (answer.type === 'failure') throw failure(answer.errors);
    return answer.response.diagnostics;
  }

  /** Frees its memory. A request that is still using it parses it again. */
  release(): void {
    parsedIds.delete(this.key);
  }

  private obtainId(): string {
    const known = parsedIds.get(this.key);
    if (known !== undefined) return known;
    const id = freeIds.pop() ?? String(idCount++);
    const staticPolicies = Object.fromEntries(this.texts.entries());
    const answer = withCedar((cedar) => cedar.preparsePolicySet(id, { staticPolicies }));
    if (answer.type === 'failure') throw failure(answer.errors);
    parsedIds.set(this.key, id, { size: this.size });
    return id;
  }
}

/** Evaluates a wide request against all of its policies in one call, so that Cedar reads the request once. */
export const requestJob: Job<{ texts: readonly string[]; query: Query }, Cedar.Diagnostics> = {
  name: 'cedar-request',
  run: ({ texts, query }) => [new ParsedSet(texts).evaluate(query)],
};
