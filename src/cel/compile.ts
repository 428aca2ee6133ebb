/** CEL as Kubernetes evaluates it, for OIDC's rules and for the apiserver's matchConditions alike. */
import { Environment, type ASTNode } from '@marcbachmann/cel-js';
import { messageOf } from '../support/errors.js';
import { metered } from './cost.js';
import { OWN, registerFunctions } from './functions.js';
import { markOptionalItems } from './optional-items.js';
import { Rewriter } from './rewrite.js';

/** Rewriting nests an expression more deeply, and Kubernetes does not limit the length of a literal list. */
const LIMITS = { maxDepth: 750, maxListElements: 50_000, maxMapEntries: 50_000 };

export interface Program {
  /** The names that stand directly after the variable, as in `claims.name`. */
  selected: ReadonlySet<string>;
  /** The type of its result, as far as that is known before it runs. */
  type: string | undefined;
  /** Throws an Error that is one line long. */
  evaluate(input: object): unknown;
}

/** An environment with Kubernetes' functions. The caller registers its one variable. */
export function createEnvironment(): Environment {
  return registerFunctions(new Environment({ enableOptionalTypes: true, limits: LIMITS }));
}

/** Turns JSON into CEL's values. The library would take a plain object with a key `constructor` for an instance of some class. */
export function toCelValue(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(toCelValue);
  if (!(value instanceof Object)) return value;
  const entries: [unknown, unknown][] = value instanceof Map ? [...value] : Object.entries(value);
  return new Map(entries.flatMap(([key, item]) => (item === undefined ? [] : [[key, toCelValue(item)]])));
}

/** The library's messages go on to quote the expression, which by then is the rewritten one. */
function inOneLine<T>(action: () => T): T {
  try {
    return action();
  } catch (error) {
    const [summary = ''] = messageOf(error).split('\n');
    throw new Error(summary.replace(new RegExp(`${OWN}([a-z]+)_`, 'g'), '$1.').replaceAll(OWN, ''), { cause: error });
  }
}

/** Throws if the text is not CEL at all. */
export function parseSource(environment: Environment, source: string): ASTNode {
  return environment.parse(markOptionalItems(source)).ast;
}

/** Parses and type-checks, and throws an Error that says what is wrong. With `fields`, the variable has only those. */
export function compileProgram(
  environment: Environment,
  source: string,
  variable: string,
  fields?: readonly string[],
): Program {
  return inOneLine(() => {
    const rewriter = new Rewriter(variable);
    const program = environment.parse(rewriter.print(parseSource(environment, source)));
    const unknown = fields && [...rewriter.selected].find((field) => !fields.includes(field));
    if (unknown) throw new Error(`${variable} has no field ${unknown}; it has ${fields.join(', ')}`);
    const { error, type } = program.check();
    if (error) throw error;
    for (const constant of rewriter.constants) metered((): unknown => environment.evaluate(constant));
    return {
      selected: rewriter.selected,
      type,
      evaluate: (input) => inOneLine(() => metered((): unknown => program(input))),
    };
  });
}
