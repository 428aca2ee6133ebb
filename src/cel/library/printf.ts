/** `'%s'.format([...])`, as in the version of CEL's string library that Kubernetes uses. */
import { Duration, UnsignedInt } from '@marcbachmann/cel-js/evaluator';
import { chargeText, chargeWhole } from '../cost.js';
import { formatDouble, formatTime } from './conversions.js';
import { compare, entriesOf, isMap, type Library } from './values.js';

const RADIXES = new Map(Object.entries({ b: 2, o: 8, d: 10, x: 16, X: 16 }));

/** Inside a list or a map, a value is written as in CEL's source. */
function literal(value: unknown): string {
  if (typeof value === 'string') return JSON.stringify(value);
  if (typeof value === 'number') return value.toFixed(6);
  if (value instanceof Uint8Array) return `b${JSON.stringify(plain(value))}`;
  if (value instanceof Date) return `timestamp("${plain(value)}")`;
  return value instanceof Duration ? `duration("${plain(value)}")` : plain(value);
}

function plain(value: unknown): string {
  if (typeof value === 'number') return formatDouble(value);
  if (value instanceof Uint8Array) return new TextDecoder('utf-8', { fatal: true }).decode(value);
  if (value instanceof Date) return formatTime(value);
  if (value instanceof Duration) return `${Number(value) / 1000}s`;
  if (value instanceof UnsignedInt) return String(value.value);
  if (Array.isArray(value)) return `[${value.map(literal).join(', ')}]`;
  if (isMap(value)) {
    const entries = entriesOf(value).map(([key, item]) => `${literal(key)}:${literal(item)}`);
    return `{${entries.sort(compare).join(', ')}}`;
  }
  if (value instanceof Object) throw new Error('format() cannot write a value of this type');
  return String(value);
}

function formatOne(verb: string, value: unknown, precision: number): string {
  if (verb === 's') return plain(chargeWhole(value));
  const radix = RADIXES.get(verb);
  const whole = value instanceof UnsignedInt ? value.value : value;
  let text: string | undefined;
  if (radix && typeof whole === 'bigint') text = whole.toString(radix);
  else if (radix === 2 && typeof value === 'boolean') text = value ? '1' : '0';
  else if (radix === 16 && (typeof value === 'string' || value instanceof Uint8Array)) {
    text = Buffer.from(value).toString('hex');
  } else if (verb === 'f' && typeof value === 'number') {
    const digits = { minimumFractionDigits: precision, maximumFractionDigits: precision };
    text = value.toLocaleString('en-US', { ...digits, roundingMode: 'halfEven' });
  }
  if (text === undefined) throw new Error(`format() cannot write a value of this type with %${verb}`);
  return verb === 'X' ? text.toUpperCase() : text;
}

const CLAUSE = /%(?:\.(\d+))?(.?)/gs;

/** Throws for a template that could never be filled in. */
export function checkTemplate(template: string): void {
  for (const [clause, , verb = ''] of template.matchAll(CLAUSE)) {
    if (clause !== '%%' && !/[sfbodxX]/.test(verb)) throw new Error(`${clause} in format() is not supported`);
  }
}

function format(template: string, values: unknown[]): string {
  let next = 0;
  return template.replace(CLAUSE, (clause, precision: string | undefined, verb: string) => {
    if (clause === '%%') return '%';
    if (next >= values.length) throw new Error('format() has too few values');
    const text = formatOne(verb, values[next++], Number(precision ?? 6));
    chargeText(text.length);
    return text;
  });
}

export const PRINTF: Library = { 'string.format(list): string': format };
