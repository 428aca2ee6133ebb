import { compileProgram, createEnvironment, toCelValue, type Program } from '../../cel/compile.js';
import { toUserInfo, type Identity } from '../../sdk/answers.js';

/** It evaluates the result of `claimsInput` or `userInput`. */
export interface Expression extends Program {
  source: string;
}

class User {
  readonly username: string;
  readonly uid: string;
  readonly groups: string[];
  readonly extra: Map<string, readonly string[]>;

  constructor(identity: Identity) {
    const { username, uid, groups, extra } = toUserInfo(identity);
    this.username = username;
    this.uid = uid;
    this.groups = groups;
    this.extra = new Map([...extra].map(([key, { values }]) => [key, values]));
  }
}

const USER_FIELDS = { username: 'string', uid: 'string', groups: 'list<string>', extra: 'map<string, list<string>>' };

const ENVIRONMENTS = {
  claims: createEnvironment().registerVariable('claims', 'map<string, dyn>'),
  user: createEnvironment()
    .registerType('UserInfo', { ctor: User, fields: USER_FIELDS })
    .registerVariable('user', 'UserInfo'),
};

export function claimsInput(claims: ReadonlyMap<string, unknown>): object {
  return { claims: toCelValue(claims) };
}

export function userInput(identity: Identity): object {
  return { user: new User(identity) };
}

/** Throws an Error that says what is wrong. A rule must be known to give a bool. */
export function compile(source: string, variable: keyof typeof ENVIRONMENTS, kind: 'rule' | 'mapping'): Expression {
  const fields = variable === 'user' ? Object.keys(USER_FIELDS) : undefined;
  const program = compileProgram(ENVIRONMENTS[variable], source, variable, fields);
  if (kind === 'rule' && program.type !== 'bool') {
    throw new Error(
      `must give a bool, not ${program.type}; compare the value, as in claims.?admin.orValue(false) == true`,
    );
  }
  return { ...program, source };
}
