/** What each network source holds, for the limits that keep one from crowding out the rest. */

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

  take(source: string, limit: number, weight: number = 1): boolean {
    const count = this.counts.get(source) ?? 0;
    if (count >= limit) return false;
    this.counts.set(source, count + weight);
    this.total += weight;
    return true;
  }

  release(source: string, weight: number = 1): void {
    const count = (this.counts.get(source) ?? weight) - weight;
    if (count > 0) this.counts.set(source, count);
    else this.counts.delete(source);
    this.total -= weight;
  }
}
