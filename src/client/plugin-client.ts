import type { Calls } from '../wire/calls.js';

export interface PluginStatus {
  ready: boolean;
  /** Whether it can log some of its users in, though it is not ready. */
  partlyReady: boolean;
  /** Set for a built-in that has no token to log in. */
  knowsNobody?: boolean | undefined;
  /** Why it is not ready, or else its own message. */
  reason: string;
  /** Several, joined by commas, while replicas differ. */
  revision: string;
  transport: string;
  /** The name and version that it gave. */
  description: string;
  addresses: { address: string; ready: boolean; reason: string }[];
  /** Files and resources whose last load failed. */
  problems: string[];
  /** What is in force, and is probably not what its author meant. */
  warnings: string[];
  /** In Unix seconds. */
  certificateExpiry?: { cert?: number; ca?: number } | undefined;
}

/** One plugin, however it is reached. The caller enforces timeouts and checks responses. */
export interface PluginClient {
  readonly calls: Calls;
  /** Whether identical requests may share a call. */
  readonly cacheable: boolean;
  /** Changes whenever earlier verdicts may have become wrong. */
  readonly epoch: number;
  /** Whether a verdict from this revision may be kept. */
  isCurrent(revision: string): boolean;
  status(): PluginStatus;
  /** Open calls may still finish. */
  close(): void;
}
