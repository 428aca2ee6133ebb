import { Environment } from '@marcbachmann/cel-js';
import type { Identity } from '../../sdk/answers.js';
import { messageOf } from '../../support/errors.js';
import { metered, OWN, registerFunctions } from '../../cel/functions.js';
import { Rewriter } from '../../cel/rewrite.js';

export interface Expression {
  source: string;
  /** The claims that it names as `claims.name`. */
  selected: ReadonlySet<string>;
  /** Takes the result of `claimsInput` or `userInput`, and throws an Error that is one line long. */
  evaluate(input: object): unknown;
}

class User {
  readonly username: string;
  readonly uid: string;
  readonly groups: string[];
  readonly extra: Map<string, readonly string[]>;

  constructor({ username, uid = '', groups = [], extra = {} }: Identity) {
    this.username = username;
    this.uid = uid;
    this.groups = [...groups];
    this.extra = new Map(Object.entries(extra));
  }
}

const USER_FIELDS = { username: 'string', uid: 'string', groups: 'list<string>', extra: 'map<string, list<string>>' };

const createEnvironment = (): Environment => registerFunctions(new Environment({ enableOptionalTypes: true }));

const ENVIRONMENTS = {
  claims: createEnvironment().registerVariable('claims', 'map<string, dyn>'),
  user: createEnvironment()
    .registerType('UserInfo', { ctor: User, fields: USER_FIELDS })
    .registerVariable('user', 'UserInfo'),
};

/** The library takes a plain object with a key `constructor` for an instance of some class. */
function withMaps(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withMaps);
  if (!(value instanceof Object)) return value;
  const entries: [unknown, unknown][] = value instanceof Map ? [...value] : Object.entries(value);
  return new Map(entries.map(([key, item]) => [key, withMaps(item)]));
}

export function claimsInput(claims: ReadonlyMap<string, unknown>): object {
  return { claims: withMaps(claims) };
}

export function userInput(identity: Identity): object {
  return { user: new User(identity) };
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

/** Parses and type-checks, and throws an Error that says what is wrong. A rule must be known to give a bool. */
export function compile(source: string, variable: keyof typeof ENVIRONMENTS, kind: 'rule' | 'mapping'): Expression {
  const environment = ENVIRONMENTS[variable];
  return inOneLine(() => {
    const rewriter = new Rewriter(variable);
    const program = environment.parse(rewriter.print(environment.parse(source).ast));
    const unknown = variable === 'user' && [...rewriter.selected].find((field) => !Object.hasOwn(USER_FIELDS, field));
    if (unknown) throw new Error(`user has no field ${unknown}; it has ${Object.keys(USER_FIELDS).join(', ')}`);
    const { error, type } = program.check();
    if (error) throw error;
    if (kind === 'rule' && type !== 'bool') {
      throw new Error(`must give a bool, not ${type}; compare the value, as in claims.?admin.orValue(false) == true`);
    }
    for (const constant of rewriter.constants) environment.evaluate(constant);
    return {
      source,
      selected: rewriter.selected,
      evaluate: (input) => inOneLine(() => metered(() => program(input))),
    };
  });
}
