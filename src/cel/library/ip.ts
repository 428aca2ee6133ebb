import { isIP } from 'node:net';
import { Opaque, succeeds, type Library } from './values.js';

const MAX_ADDRESS_LENGTH = 45;

/** The shortest form of an IPv6 address. */
function shorten(address: string): string {
  return new URL(`http://[${address}]`).hostname.slice(1, -1);
}

export class Ip extends Opaque {
  constructor(
    readonly bits: bigint,
    readonly width: number,
  ) {
    super();
  }

  get key(): string {
    const hex = this.bits.toString(16).padStart(this.width / 4, '0');
    return this.width === 32 ? Buffer.from(hex, 'hex').join('.') : shorten(hex.replace(/.{4}(?!$)/g, '$&:'));
  }
}

export class Cidr extends Opaque {
  constructor(
    readonly ip: Ip,
    readonly length: number,
  ) {
    super();
  }

  get key(): string {
    return `${this.ip.key}/${this.length}`;
  }

  mask({ bits, width }: Ip): Ip {
    const hostBits = BigInt(width - this.length);
    return new Ip((bits >> hostBits) << hostBits, width);
  }

  contains(ip: Ip): boolean {
    return ip.width === this.ip.width && this.mask(ip).bits === this.mask(this.ip).bits;
  }
}

function parseIp(text: string): Ip {
  const family = text.length > MAX_ADDRESS_LENGTH || text.includes('%') ? 0 : isIP(text);
  if (family === 0) throw new Error('ip() takes an IPv4 or IPv6 address, with no zone');
  if (family === 4) return new Ip(BigInt(Buffer.from(text.split('.').map(Number)).readUInt32BE()), 32);
  const [head = '', tail = ''] = shorten(text)
    .split('::')
    .map((half) => half.replace(/[^:]+/g, (group) => group.padStart(4, '0')).replaceAll(':', ''));
  const bits = BigInt(`0x${head}${tail.padStart(32 - head.length, '0')}`);
  if (bits >> 32n === 0xffffn) throw new Error('ip() takes no IPv4 address that is written as IPv6');
  return new Ip(bits, 128);
}

function parseCidr(text: string): Cidr {
  const [, address = '', length] = /^([^/]*)\/(0|[1-9]\d{0,2})$/.exec(text) ?? [];
  const ip = length === undefined ? undefined : parseIp(address);
  if (!ip || Number(length) > ip.width) throw new Error('cidr() takes a range such as 10.0.0.0/8');
  return new Cidr(ip, Number(length));
}

function within(...ranges: string[]): (ip: Ip) => boolean {
  const parsed = ranges.map(parseCidr);
  return (ip) => parsed.some((range) => range.contains(ip));
}

const isUnspecified = within('0.0.0.0/32', '::/128');
const isLoopback = within('127.0.0.0/8', '::1/128');
const isLinkLocalUnicast = within('169.254.0.0/16', 'fe80::/10');
const reachesMany = within('224.0.0.0/4', '255.255.255.255/32', 'ff00::/8');
const containsRange = (outer: Cidr, inner: Cidr): boolean => outer.length <= inner.length && outer.contains(inner.ip);

export const ADDRESSES: Library = {
  'ip(string): IP': parseIp,
  'isIP(string): bool': (text: string) => succeeds(() => parseIp(text)),
  'ip_isCanonical(string): bool': (text: string) => parseIp(text).key === text,
  'string(IP): string': ({ key }: Ip) => key,
  'IP.family(): int': ({ width }: Ip) => (width === 32 ? 4n : 6n),
  'IP.isUnspecified(): bool': isUnspecified,
  'IP.isLoopback(): bool': isLoopback,
  'IP.isLinkLocalUnicast(): bool': isLinkLocalUnicast,
  'IP.isLinkLocalMulticast(): bool': ({ bits, width }: Ip) =>
    width === 32 ? bits >> 8n === 0xe00000n : ((bits >> 112n) & 0xff0fn) === 0xff02n,
  'IP.isGlobalUnicast(): bool': (ip: Ip) =>
    ![isUnspecified, isLoopback, isLinkLocalUnicast, reachesMany].some((is) => is(ip)),
  'cidr(string): CIDR': parseCidr,
  'isCIDR(string): bool': (text: string) => succeeds(() => parseCidr(text)),
  'string(CIDR): string': ({ key }: Cidr) => key,
  'CIDR.containsIP(IP): bool': (range: Cidr, ip: Ip) => range.contains(ip),
  'CIDR.containsIP(string): bool': (range: Cidr, text: string) => range.contains(parseIp(text)),
  'CIDR.containsCIDR(CIDR): bool': containsRange,
  'CIDR.containsCIDR(string): bool': (range: Cidr, text: string) => containsRange(range, parseCidr(text)),
  'CIDR.ip(): IP': ({ ip }: Cidr) => ip,
  'CIDR.masked(): CIDR': (range: Cidr) => new Cidr(range.mask(range.ip), range.length),
  'CIDR.prefixLength(): int': ({ length }: Cidr) => BigInt(length),
};
