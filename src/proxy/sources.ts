/** What each network source holds and has tried, for the limits that keep one from crowding out the rest. */
import { hash } from 'node:crypto';
import { LRUCache } from 'lru-cache';

const MAX_TRACKED = 50_000;
const FAILURE_WINDOW_MS = 60_000;
const KNOWN_TOKEN_MS = 24 * 3_600_000;

/** An IPv4 client of a listener on `::` has its own address back. */
export function plainAddress(address: string): string {
  return address.replace(/^::ffff:(?=\d+\.)/, '');
}

/** An IPv4 address, or an IPv6 /64, since one host commonly has the whole of that. */
export function sourceOf(remoteAddress: string): string {
  const address = plainAddress(remoteAddress);
  if (!address.includes(':')) return address;
  const [head = [], tail = []] = address.split('::').map((half) => half.split(':').filter(Boolean));
  const groups = [...head, ...Array<string>(Math.max(0, 8 - head.length - tail.length)).fill('0'), ...tail];
  return `${groups.slice(0, 4).join(':')}::/64`;
}

/** Counts what is open for each source. */
export class SourceCounts {
  total = 0;
  private readonly counts = new Map<string, number>();

  take(source: string, limit: number): boolean {
    const count = this.counts.get(source) ?? 0;
    if (count >= limit) return false;
    this.counts.set(source, count + 1);
    this.total++;
    return true;
  }

  release(source: string): void {
    const count = (this.counts.get(source) ?? 1) - 1;
    if (count > 0) this.counts.set(source, count);
    else this.counts.delete(source);
    this.total--;
  }
}

export function digestOf(token: string): string {
  return hash('sha256', token, 'base64');
}

/**
 * Limits each source's failed logins in a minute. Past the limit, tokens that have logged in before are still tried,
 * because behind a NAT or a load balancer one guesser shares its address with everyone else.
 */
export class LoginLimiter {
  private readonly failures = new LRUCache<string, number>({
    max: MAX_TRACKED,
    ttl: FAILURE_WINDOW_MS,
    noUpdateTTL: true,
  });
  private readonly known = new LRUCache<string, true>({ max: MAX_TRACKED, ttl: KNOWN_TOKEN_MS });

  mayTry(source: string, digest: string, limit: number): boolean {
    return (this.failures.get(source) ?? 0) < limit || this.known.has(digest);
  }

  succeeded(digest: string): void {
    this.known.set(digest, true);
  }

  failed(source: string, digest: string): void {
    this.known.delete(digest);
    const count = this.failures.get(source) ?? 0;
    this.failures.set(source, count + 1);
  }
}
