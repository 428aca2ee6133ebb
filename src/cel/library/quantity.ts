import { comparisons, INT_LIMIT, Opaque, sign, succeeds, type Library } from './values.js';

const FORM = /^([+-]?)(\d{0,100})(?:\.(\d{0,100}))?(?:([KMGTPE])i|([numkMGTPE])|[eE]([+-]?\d{1,3}))?$/;
const NANO = 1_000_000_000n;
const MAX_INT_DIGITS = 18;

export class Quantity extends Opaque {
  /** Kubernetes calls a quantity an integer by how it was written: 1000m and 1.5Gi are none. */
  readonly isInteger: boolean;

  constructor(
    readonly nanos: bigint,
    isWrittenWhole: boolean,
  ) {
    super();
    this.isInteger = isWrittenWhole && nanos < INT_LIMIT * NANO && nanos >= -INT_LIMIT * NANO;
  }

  get key(): string {
    return String(this.nanos);
  }
}

function parseQuantity(text: string): Quantity {
  const match = text === '' ? null : FORM.exec(text);
  if (!match) throw new Error('quantity() takes an amount such as 1.5Gi or 200m');
  const [, signText, whole = '', fraction = '', binary, decimal, exponent = 0] = match;
  const twos = binary ? 10 * ('KMGTPE'.indexOf(binary) + 1) : 0;
  const tens = (decimal ? 3 * ('num kMGTPE'.indexOf(decimal) - 3) : Number(exponent)) - fraction.length;
  const scaled = (BigInt(whole + fraction) << BigInt(twos)) * NANO * 10n ** BigInt(Math.max(0, tens));
  const divisor = 10n ** BigInt(Math.max(0, -tens));
  // It rounds up to a billionth, and a binary amount stops at the largest integer.
  const rounded = (scaled + divisor - 1n) / divisor;
  const size = binary && rounded >= INT_LIMIT * NANO ? (INT_LIMIT - 1n) * NANO : rounded;
  const digits = (whole.replace(/^0+/, '').length || 1) + fraction.length;
  const isWrittenWhole = tens >= 0 && digits <= (binary ? 14 - twos * 0.3 : MAX_INT_DIGITS);
  return new Quantity(signText === '-' ? -size : size, isWrittenWhole);
}

function add(a: Quantity, b: Quantity | bigint, direction: bigint): Quantity {
  const other = typeof b === 'bigint' ? new Quantity(b * NANO, true) : b;
  return new Quantity(a.nanos + direction * other.nanos, a.isInteger && other.isInteger);
}

function asInteger({ nanos, isInteger }: Quantity): bigint {
  if (!isInteger) throw new Error('the quantity is no integer');
  return nanos / NANO;
}

export const QUANTITIES: Library = {
  'quantity(string): Quantity': parseQuantity,
  'isQuantity(string): bool': (text: string) => succeeds(() => parseQuantity(text)),
  'sign(Quantity): int': ({ nanos }: Quantity) => BigInt(sign(nanos, 0n)),
  'Quantity.isInteger(): bool': ({ isInteger }: Quantity) => isInteger,
  'Quantity.asInteger(): int': asInteger,
  'Quantity.asApproximateFloat(): double': ({ nanos }: Quantity) => Number(`${nanos}e-9`),
  'Quantity.add(Quantity): Quantity': (a: Quantity, b: Quantity) => add(a, b, 1n),
  'Quantity.add(int): Quantity': (a: Quantity, b: bigint) => add(a, b, 1n),
  'Quantity.sub(Quantity): Quantity': (a: Quantity, b: Quantity) => add(a, b, -1n),
  'Quantity.sub(int): Quantity': (a: Quantity, b: bigint) => add(a, b, -1n),
  ...comparisons<Quantity>('Quantity', (a, b) => sign(a.nanos, b.nanos)),
};
