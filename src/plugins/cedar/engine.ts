/** The Cedar library, which is WebAssembly, and the policy sets that it holds parsed. */
import { createRequire } from 'node:module';
import { setFlagsFromString } from 'node:v8';
import type * as Cedar from '@cedar-policy/cedar-wasm/nodejs';
import { messageOf } from '../../support/errors.js';

type Library = typeof Cedar;

const PACKAGE = '@cedar-policy/cedar-wasm/nodejs';

// V8 ends the process ("unreachable code") if it deoptimizes a function during an inlined call to WebAssembly that
// returns an object. Every call here returns one, and the growth of Cedar's memory is enough to cause that.
setFlagsFromString('--no-turbo-inline-js-wasm-calls');

let library: Library | undefined;
/** Counts the instances that were discarded, each with all of its sets. */
let instance = 0;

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
    instance++;
    throw new Error(`Cedar could not process it (${messageOf(error)})`, { cause: error });
  }
}

function failure(errors: readonly Cedar.DetailedError[]): Error {
  return new Error(errors.map(({ message }) => message).join('; '));
}

/** The library cannot delete a set, only replace it, so IDs are used again. */
const freeIds: string[] = [];
let idCount = 0;

export type Query = Pick<Cedar.StatefulAuthorizationCall, 'principal' | 'action' | 'resource' | 'entities'>;

/** Parsed policies, whose IDs are their positions. */
export class ParsedSet {
  private readonly id = freeIds.pop() ?? String(idCount++);
  private parsedIn: number | undefined;

  constructor(private readonly texts: readonly string[]) {
    this.parse(texts);
  }

  evaluate(query: Query): Cedar.Diagnostics {
    if (this.parsedIn !== instance) this.parse(this.texts);
    const answer = withCedar((cedar) =>
      cedar.statefulIsAuthorized({ ...query, context: {}, preparsedPolicySetId: this.id }),
    );
    if (answer.type === 'failure') throw failure(answer.errors);
    return answer.response.diagnostics;
  }

  release(): void {
    if (this.parsedIn === instance) this.parse([]);
    freeIds.push(this.id);
  }

  private parse(texts: readonly string[]): void {
    const staticPolicies = Object.fromEntries(texts.entries());
    const answer = withCedar((cedar) => cedar.preparsePolicySet(this.id, { staticPolicies }));
    if (answer.type === 'failure') throw failure(answer.errors);
    this.parsedIn = instance;
  }
}
