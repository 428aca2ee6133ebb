import { hash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import type { UserInfo } from '../../gen/kubeauth/plugin/v1/user.js';
import type { CacheSettings } from '../config/schema.js';

export interface KeyedRequest {
  requestId: string;
  user?: UserInfo | undefined;
}

/** Covers every field but the request id, whichever the contract gains. JSON drops a Map, so `extra` goes beside it. */
export function cacheKey(plugin: string, request: KeyedRequest): string {
  const extra = request.user?.extra.size ? [...request.user.extra] : 0;
  return hash('sha256', JSON.stringify([plugin, { ...request, requestId: '' }, extra]), 'base64');
}

interface Entry<Response> {
  response: Response;
  epoch: number;
  expires: number;
}

/** The key, the entry and the response's own objects, as V8 holds them. */
const ENTRY_OVERHEAD_BYTES = 320;

/** The verdicts of one kind of review. */
export class VerdictCache<Response> {
  private readonly entries: LRUCache<string, Entry<Response>> | undefined;

  constructor(private readonly settings: CacheSettings) {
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
    if (!entry || (entry.epoch === epoch && now < entry.expires)) return entry?.response;
    this.entries?.delete(key);
    return undefined;
  }

  /** The time runs from when the plugin was asked, so that a slow call cannot stretch it. */
  set(key: string, response: Response, kept: { epoch: number; askedAt: number; forMs: number; bytes: number }): void {
    const expires = kept.askedAt + Math.min(kept.forMs, this.settings.maxTtl);
    this.entries?.set(key, { response, epoch: kept.epoch, expires }, { size: ENTRY_OVERHEAD_BYTES + kept.bytes });
  }
}
