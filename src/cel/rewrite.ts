/** Turns an expression written for Kubernetes into one that means the same to the CEL library. */
import type { ASTNode } from '@marcbachmann/cel-js';
import { messageOf } from '../support/errors.js';
import { OWN, OWN_NAMES } from './functions.js';
import { checkTemplate } from './library/printf.js';
import { compilePattern } from './library/regex.js';
import { MACROS } from './macros.js';
import { optionalItem } from './optional-items.js';

const names = (text: string): ReadonlySet<string> => new Set(text.split(' '));

const LIBRARY_NAMES = names(
  'bool dyn type optional.none optional.of .endsWith .hasValue .or .orValue .startsWith .value',
);
const TAKE_PATTERNS = names('find findAll matches');
/** Their work grows with the size of their operands. */
const COSTLY_OPERATORS = names('+ == != < <= > >=');
const DROPPED_KEYS = names('__proto__ constructor prototype');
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
  return new Error(`${name} is not supported; docs/operators/logins/oidc.md lists the functions that are`);
}

function checkPattern(name: string, pattern: string): void {
  try {
    compilePattern(pattern);
  } catch (error) {
    throw new Error(`${name}() has a pattern that is not RE2 (${messageOf(error)})`);
  }
}

export class Rewriter {
  /** The names that stand directly after the variable, as in `claims.email` or `claims.?email`. */
  readonly selected = new Set<string>();
  /** Calls with a literal that Kubernetes checks at load. */
  readonly constants: string[] = [];
  private formatDepth = 0;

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
        return this.listLiteral(node.args);
      case 'map':
        return this.mapLiteral(node.args);
      case '?:':
        return `(${this.print(node.args[0])} ? ${this.print(node.args[1])} : ${this.print(node.args[2])})`;
      case '!_':
      case '-_':
        return `(${node.op.charAt(0)}${this.print(node.args)})`;
      case 'in':
        return `(${this.print(node.args[0])} in ${OWN}search(${this.print(node.args[1])}))`;
      default:
        return this.binary(node.op, node.args);
    }
  }

  private list(nodes: readonly ASTNode[]): string {
    return nodes.map((node) => this.print(node)).join(', ');
  }

  private binary(operator: string, operands: readonly ASTNode[]): string {
    // Comparing with a literal takes no longer than the literal is.
    const isFree = !COSTLY_OPERATORS.has(operator) || (operator !== '+' && operands.some(({ op }) => op === 'value'));
    const printed = operands.map((node) => (isFree ? this.print(node) : `${OWN}weigh(${this.print(node)})`));
    return `(${printed.join(` ${operator} `)})`;
  }

  private listLiteral(items: readonly ASTNode[]): string {
    if (!items.some(optionalItem)) return `[${items.map((item) => this.item(item)).join(', ')}]`;
    const parts = items.map((item) => {
      const optional = optionalItem(item);
      return optional ? `${OWN}present(${this.print(optional)})` : `[${this.print(item)}]`;
    });
    return `(${parts.join(' + ')})`;
  }

  private mapLiteral(entries: readonly (readonly [ASTNode, ASTNode])[]): string {
    // The library's own maps turn every key into a string, and drop some, such as "constructor".
    if (entries.map(([key]) => stringOf(key)).every((key) => key !== undefined && !DROPPED_KEYS.has(key))) {
      return `{${entries.map(([key, value]) => `${this.print(key)}: ${this.item(value)}`).join(', ')}}`;
    }
    const parts = entries.map(([key, value]) => {
      const optional = optionalItem(key);
      return `dyn(${OWN}${optional ? 'optionalEntry' : 'entry'}(${this.list([optional ?? key, value])}))`;
    });
    const [first = ''] = parts;
    return `${OWN}overlay(${first.slice('dyn'.length)}, [${parts.slice(1).join(', ')}])`;
  }

  private formatValues(node: ASTNode): string {
    this.formatDepth++;
    const printed = this.print(node);
    this.formatDepth--;
    return printed;
  }

  /** The items of a literal must have one type, except among the values for format(). */
  private item(node: ASTNode): string {
    return this.formatDepth > 0 ? `dyn(${this.print(node)})` : this.print(node);
  }

  private arguments(name: string, args: readonly ASTNode[], patternIndex: number): string {
    const printed = args.map((node, index) => {
      if (name === 'format') return this.formatValues(node);
      if (index !== patternIndex || !TAKE_PATTERNS.has(name)) return this.print(node);
      const pattern = stringOf(node);
      if (pattern === undefined) return `${OWN}pattern(${this.print(node)})`;
      checkPattern(name, pattern);
      return this.print(node);
    });
    return printed.join(', ');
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
    if (LIBRARY_NAMES.has(name)) return `${name}(${this.list(args)})`;
    if (!OWN_NAMES.has(name)) throw unsupported(`the function ${name}()`);
    const printed = `${OWN}${name.replace('.', '_')}(${this.arguments(name, args, 1)})`;
    if ((name === 'duration' || name === 'timestamp') && first?.op === 'value') this.constants.push(printed);
    return printed;
  }

  private method(name: string, receiver: ASTNode, args: ASTNode[]): string {
    const expand = MACROS.get(`${name}/${args.length}`);
    const isMethod = expand !== undefined || LIBRARY_NAMES.has(`.${name}`) || OWN_NAMES.has(`.${name}`);
    if (receiver.op === 'id' && NAMESPACES.has(receiver.args)) {
      // A loop's variable may have a namespace's name, as in ips.all(ip, ip.startsWith("10.")).
      const qualified = `${receiver.args}.${name}`;
      if (OWN_NAMES.has(qualified) || !isMethod) return this.call(qualified, args);
    }
    if (!isMethod) throw unsupported(`the function ${name}()`);
    const printed = this.print(receiver);
    if (expand)
      return expand(
        printed,
        args.map((node) => this.print(node)),
      );
    if (name === 'format') checkTemplate(stringOf(receiver) ?? '');
    return `${printed}.${OWN_NAMES.has(`.${name}`) ? OWN : ''}${name}(${this.arguments(name, args, 0)})`;
  }
}
