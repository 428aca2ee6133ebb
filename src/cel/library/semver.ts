import { chargeText } from '../cost.js';
import { comparisons, Opaque, sign, succeeds, type Library } from './values.js';

const FORM = /^(\d+)\.(\d+)\.(\d+)(?:-([\da-z.-]+))?(?:\+([\da-z.-]+))?$/i;
const INVALID = 'semver() takes a version such as 1.2.3';

/** A part that is all digits is a number, which may have no leading zero. */
function parsePart(text: string): bigint | string {
  if (/\D/.test(text)) return text;
  if (!/^(0|[1-9]\d{0,19})$/.test(text) || BigInt(text) >= 2n ** 64n) throw new Error(INVALID);
  return BigInt(text);
}

export class Semver extends Opaque {
  /** Major, minor and patch, and then those of a pre-release. */
  readonly parts: (bigint | string)[];
  readonly key: string;

  constructor(text: string) {
    super();
    const [, major = '', minor = '', patch = '', preRelease, build] = FORM.exec(text) ?? [];
    if (build?.split('.').includes('')) throw new Error(INVALID);
    this.parts = [major, minor, patch, ...(preRelease?.split('.') ?? [])].map(parsePart);
    this.key = this.parts.join('.');
  }
}

/** Drops a leading v and leading zeros, and adds a missing minor or patch. */
function normalize(text: string): string {
  const [major = '', minor, ...rest] = text.replace(/^v/, '').split('.');
  const parts = [major, minor ?? '0', rest.length > 0 ? rest.join('.') : '0'];
  return parts.map((part) => part.replace(/^0+(?=\d)/, '')).join('.');
}

function parseSemver(text: string, isLoose: boolean = false): Semver {
  return new Semver(isLoose ? normalize(text) : text);
}

function order({ parts: a, key }: Semver, { parts: b }: Semver): number {
  chargeText(key.length);
  for (const [index, x] of a.entries()) {
    const y = b[index];
    if (y === undefined) break;
    if (x !== y) return typeof x === typeof y ? sign(x, y) : typeof x === 'bigint' ? -1 : 1;
  }
  // A release comes after its pre-releases.
  return a.length === 3 || b.length === 3 ? sign(b.length, a.length) : sign(a.length, b.length);
}

const isSemver = (text: string, isLoose?: boolean): boolean => succeeds(() => parseSemver(text, isLoose));

export const VERSIONS: Library = {
  'semver(string): Semver': parseSemver,
  'semver(string, bool): Semver': parseSemver,
  'isSemver(string): bool': isSemver,
  'isSemver(string, bool): bool': isSemver,
  'Semver.major(): int': ({ parts }: Semver) => parts[0],
  'Semver.minor(): int': ({ parts }: Semver) => parts[1],
  'Semver.patch(): int': ({ parts }: Semver) => parts[2],
  ...comparisons('Semver', order),
};
