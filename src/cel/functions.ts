/** The CEL functions that the library lacks, or in which it differs from Kubernetes. */
import type { Environment } from '@marcbachmann/cel-js';
import { charge, chargeText } from './cost.js';
import { CONVERSIONS } from './library/conversions.js';
import { ADDRESSES, Cidr, Ip } from './library/ip.js';
import { LISTS } from './library/lists.js';
import { NAMED_FORMATS, NamedFormat } from './library/named-formats.js';
import { OPTIONALS } from './library/optionals.js';
import { PRINTF } from './library/printf.js';
import { QUANTITIES, Quantity } from './library/quantity.js';
import { REGEX } from './library/regex.js';
import { REWRITE_SUPPORT } from './library/rewrite-support.js';
import { Semver, VERSIONS } from './library/semver.js';
import { STRINGS } from './library/strings.js';
import { TIME } from './library/time.js';
import { Url, URLS } from './library/url.js';
import { compare, equals, type Library } from './library/values.js';

/** The library's functions cannot be replaced, so ours get this prefix and calls are rewritten to them. */
export const OWN = 'k8s_';

const TYPES = { URL: Url, IP: Ip, CIDR: Cidr, Quantity, Semver, Format: NamedFormat };
const FUNCTIONS: Library = {
  ...CONVERSIONS,
  ...STRINGS,
  ...PRINTF,
  ...REGEX,
  ...LISTS,
  ...OPTIONALS,
  ...TIME,
  ...URLS,
  ...ADDRESSES,
  ...QUANTITIES,
  ...VERSIONS,
  ...NAMED_FORMATS,
};
const NAME = /(\.?)(\w+)\(/;

/** As users write them: `.trim` for a method, and `int` or `sets.contains` for a function. */
export const OWN_NAMES: ReadonlySet<string> = new Set(
  Object.keys(FUNCTIONS).map((signature) => NAME.exec(signature)?.slice(1).join('').replace('_', '.') ?? ''),
);

/** Each call pays for the strings that it reads and the list that it makes. */
function charging(handler: Library[string]): Library[string] {
  return (...args: unknown[]): unknown => {
    for (const arg of args) if (typeof arg === 'string' || arg instanceof Uint8Array) chargeText(arg.length);
    const result: unknown = handler(...args);
    if (Array.isArray(result)) charge(result.length);
    return result;
  };
}

export function registerFunctions(environment: Environment): Environment {
  for (const [name, ctor] of Object.entries(TYPES)) {
    environment.registerType(name, { ctor, fields: {} }).registerOperator(`${name} == ${name}`, equals);
  }
  environment.registerOperator('optional<A> == optional<A>', equals);
  environment.registerOperator('optional == null', () => false);
  for (const [operator, signs] of Object.entries({ '<': [-1], '<=': [-1, 0], '>': [1], '>=': [0, 1] })) {
    environment.registerOperator(`bytes ${operator} bytes`, (a, b) => signs.includes(compare(a, b)));
  }
  const register = (signature: string, handler: Library[string]): void =>
    void environment.registerFunction(signature.replace(NAME, `$1${OWN}$2(`), handler, { async: false });
  for (const [signature, handler] of Object.entries(FUNCTIONS)) register(signature, charging(handler));
  for (const [signature, handler] of Object.entries(REWRITE_SUPPORT)) register(signature, handler);
  return environment;
}
