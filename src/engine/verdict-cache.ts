import { hash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import type { UserInfo } from '../../gen/kubeauth/plugin/v1/user.js';
import type { CacheSettings } from '../config/schema.js';
import { encode, type Codec } from '../wire/methods.js';

export interface KeyedRequest {
  requestId: string;
  user?: UserInfo | undefined;
}

/** Covers every field but the request id, whichever the contract gains. JSON drops a Map, so `extra` goes beside it. */
export function cacheKey(plugin: string, request: KeyedRequest): string {
  const extra = request.user?.extra.size ? [...request.user.extra] : 0;
  return hash('sha256', JSON.stringify([plugin, { ...request, requestId: '' }, extra]), 'base64');
}

interface CachedVerdict {
  /** The response's protobuf bytes, a character each: far smaller than its objects, or than a Buffer. */
  packed: string;
  epoch: number;
  expires: number;
}

/** The key, the entry and its place in the LRU, as V8 holds them. */
const ENTRY_OVERHEAD_BYTES = 250;

/** The verdicts of one role. */
export class VerdictCache<Response> {
  private readonly entries: LRUCache<string, CachedVerdict> | undefined;

  constructor(
    private readonly settings: CacheSettings,
    private readonly codec: Codec<Response>,
  ) {
    if (settings.maxTtl > 0) this.entries = new LRUCache({ max: settings.maxEntries, maxSize: settings.maxSize });
  }

  get enabled(): boolean {
    return this.entries !== undefined;
  }

  get usage(): { entries: number; bytes: number } {
    return { entries: this.entries?.size ?? 0, bytes: this.entries?.calculatedSize ?? 0 };
  }

  get(key: string, epoch: number, now: number): Response | undefined {
    const entry = this.entries?.get(key);
    if (!entry) return undefined;
    if (entry.epoch === epoch && now < entry.expires) return this.codec.decode(Buffer.from(entry.packed, 'latin1'));
    this.entries?.delete(key);
    return undefined;
  }

  /** The time runs from when the plugin was asked, so that a slow call cannot stretch it. */
  set(key: string, response: Response, kept: { epoch: number; askedAt: number; forMs: number }): void {
    const expires = kept.askedAt + Math.min(kept.forMs, this.settings.maxTtl);
    const packed = encode(this.codec, response).toString('latin1');
    this.entries?.set(key, { packed, epoch: kept.epoch, expires }, { size: ENTRY_OVERHEAD_BYTES + packed.length });
  }
}
