/** CEL as Kubernetes evaluates it, for OIDC's rules and for the apiserver's matchConditions alike. */
import { Environment } from '@marcbachmann/cel-js';
import { messageOf } from '../support/errors.js';
import { metered, OWN, registerFunctions } from './functions.js';
import { Rewriter } from './rewrite.js';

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
  return registerFunctions(new Environment({ enableOptionalTypes: true }));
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
    throw new Error(summary.replaceAll(`${OWN}sets_`, 'sets.').replaceAll(OWN, ''), { cause: error });
  }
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
    const program = environment.parse(rewriter.print(environment.parse(source).ast));
    const unknown = fields && [...rewriter.selected].find((field) => !fields.includes(field));
    if (unknown) throw new Error(`${variable} has no field ${unknown}; it has ${fields.join(', ')}`);
    const { error, type } = program.check();
    if (error) throw error;
    for (const constant of rewriter.constants) environment.evaluate(constant);
    return { selected: rewriter.selected, type, evaluate: (input) => inOneLine(() => metered(() => program(input))) };
  });
}
