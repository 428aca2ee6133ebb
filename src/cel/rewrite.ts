/** Turns an expression written for Kubernetes into one that means the same to the CEL library. */
import type { ASTNode } from '@marcbachmann/cel-js';
import { messageOf } from '../support/errors.js';
import { compilePattern, OWN } from './functions.js';

const names = (text: string): ReadonlySet<string> => new Set(text.split(' '));

const MACROS = names('all exists exists_one filter map');
const LIBRARY_FUNCTIONS = names('bool bytes double duration dyn size timestamp type uint optional.none optional.of');
const LIBRARY_METHODS = names(
  'contains endsWith hasValue join or orValue size startsWith value getDate getDayOfMonth getDayOfWeek ' +
    'getDayOfYear getFullYear getHours getMilliseconds getMinutes getMonth getSeconds',
);
const OWN_FUNCTIONS = names('int matches string sets.contains sets.equivalent sets.intersects');
const OWN_METHODS = names(
  'charAt distinct indexOf lastIndexOf lowerAscii matches replace split substring trim upperAscii',
);
const NAMESPACES = names('base64 cel format ip lists math optional sets strings');
const RESERVED_WORDS = names(
  'true false null in as break const continue else for function if import let loop package namespace return var void while',
);
const ESCAPES = new Map([
  ['underscores', '__'],
  ['dot', '.'],
  ['dash', '-'],
  ['slash', '/'],
]);

/** Kubernetes reads `a__dot__b` as the key `a.b`, and leaves a key with an unknown escape as it is. */
function unescapeKey(key: string): string {
  let isValid = true;
  const plain = key.replace(/__([^_]+)__/g, (escape, word: string) => {
    const text = ESCAPES.get(word) ?? (escape === key && RESERVED_WORDS.has(word) ? word : undefined);
    isValid &&= text !== undefined;
    return text ?? escape;
  });
  return isValid ? plain : key;
}

function stringOf(node: ASTNode | undefined): string | undefined {
  return node?.op === 'value' && typeof node.args === 'string' ? node.args : undefined;
}

function unsupported(name: string): Error {
  return new Error(`${name} is not supported; docs/oidc.md lists the functions that are`);
}

function checkPattern(node: ASTNode | undefined): void {
  const pattern = stringOf(node);
  try {
    if (pattern !== undefined) compilePattern(pattern);
  } catch (error) {
    throw new Error(`matches() has a pattern that is not RE2 (${messageOf(error)})`);
  }
}

export class Rewriter {
  /** The names that stand directly after the variable, as in `claims.email` or `claims.?email`. */
  readonly selected = new Set<string>();
  /** Calls with a literal that Kubernetes checks at load. */
  readonly constants: string[] = [];

  constructor(private readonly variable: string) {}

  print(node: ASTNode): string {
    switch (node.op) {
      case 'value':
        return `(${node.input.slice(node.start, node.end)})`;
      case 'id':
        return node.args;
      case '.':
      case '.?':
        return this.select(node.args[0], node.args[1], node.op === '.?');
      case '[]':
      case '[?]': {
        const [operand, index] = node.args;
        const key = operand.op === 'map' ? undefined : stringOf(index);
        const printed = key?.includes('__') ? JSON.stringify(unescapeKey(key)) : this.print(index);
        return `${this.print(operand)}[${node.op === '[?]' ? '?' : ''}${printed}]`;
      }
      case 'call':
        return this.call(...node.args);
      case 'rcall':
        return this.method(...node.args);
      case 'list':
        return `[${this.list(node.args)}]`;
      case 'map':
        return `{${node.args.map(([key, value]) => `${this.print(key)}: ${this.print(value)}`).join(', ')}}`;
      case '?:':
        return `(${this.print(node.args[0])} ? ${this.print(node.args[1])} : ${this.print(node.args[2])})`;
      case '!_':
      case '-_':
        return `(${node.op.charAt(0)}${this.print(node.args)})`;
      case 'in':
        return `(${this.print(node.args[0])} in ${OWN}visit(${this.print(node.args[1])}))`;
      default:
        return `(${this.print(node.args[0])} ${node.op} ${this.print(node.args[1])})`;
    }
  }

  private list(nodes: readonly ASTNode[]): string {
    return nodes.map((node) => this.print(node)).join(', ');
  }

  private select(operand: ASTNode, field: string, isOptional: boolean): string {
    if (operand.op === 'id' && operand.args === this.variable) this.selected.add(field);
    return `${this.print(operand)}[${isOptional ? '?' : ''}${JSON.stringify(unescapeKey(field))}]`;
  }

  private call(name: string, args: ASTNode[]): string {
    const [first] = args;
    if (name === 'has') {
      if (first?.op !== '.' || args.length > 1) throw new Error('has() takes one field, as in has(claims.email)');
      return `${this.select(...first.args, true)}.hasValue()`;
    }
    if (name === 'matches') checkPattern(args[1]);
    if (OWN_FUNCTIONS.has(name)) return `${OWN}${name.replace('.', '_')}(${this.list(args)})`;
    if (!LIBRARY_FUNCTIONS.has(name)) throw unsupported(`the function ${name}()`);
    const printed = `${name}(${this.list(args)})`;
    if ((name === 'duration' || name === 'timestamp') && first?.op === 'value') this.constants.push(printed);
    return printed;
  }

  private method(name: string, receiver: ASTNode, args: ASTNode[]): string {
    if (receiver.op === 'id' && NAMESPACES.has(receiver.args)) {
      // A loop's variable may have a namespace's name, as in ips.all(ip, ip.startsWith("10.")).
      const isMethod = LIBRARY_METHODS.has(name) || OWN_METHODS.has(name) || MACROS.has(name);
      if (receiver.args === 'sets' || !isMethod) return this.call(`${receiver.args}.${name}`, args);
    }
    if (MACROS.has(name)) {
      if (args.length > 2 && name !== 'map') throw unsupported(`${name}() with two variables`);
      return `${OWN}visit(${this.print(receiver)}).${name}(${this.list(args)})`;
    }
    if (name === 'matches') checkPattern(args[0]);
    if (!OWN_METHODS.has(name) && !LIBRARY_METHODS.has(name)) throw unsupported(`the function ${name}()`);
    return `${this.print(receiver)}.${OWN_METHODS.has(name) ? OWN : ''}${name}(${this.list(args)})`;
  }
}
