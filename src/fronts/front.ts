/** What a front gives the rest of the bridge, which therefore never has to ask which front it has. */
import type { X509Certificate } from 'node:crypto';
import type { UserInfo } from '../../gen/kubeauth/plugin/v1/user.js';
import type { Config } from '../config/load.js';
import type { Engine } from '../engine/engine.js';
import type { WatchOwner } from '../files/watch.js';
import type { Answer, ClusterRequest, Question } from '../kubernetes/model/cluster-request.js';
import type { Rbac } from '../kubernetes/model/rbac.js';
import type { RequestSet } from '../kubernetes/model/request-set.js';
import type { Findings } from '../support/findings.js';
import type { Log } from '../support/log.js';
import type { RecordFile } from '../telemetry/record-file.js';
import type { Tracer } from '../wire/trace.js';

export type FrontName = 'webhook' | 'proxy';

/** Where the proxy answers `status --kubeconfig`. */
export const STATUS_PATH = '/kube-auth-bridge/status';

/** How a front puts a request to the chain. Both functions are pure. */
export interface FrontRule {
  /** The questions that the request causes, in rounds. Those of one round are asked together. */
  questionsFor: (request: ClusterRequest) => Question[][];
  /** The answer that settles the request, given the chain's to those questions, and then RBAC's. */
  addUp: (request: ClusterRequest, rounds: readonly Answer[][], rbac: Rbac | undefined) => Answer;
}

export interface FrontOptions {
  config: string;
  authorizationConfig?: string | undefined;
  /** Needed only for a configuration that has both. */
  front?: FrontName | undefined;
  /** As the 34 of 1.34. It overrides what `init` was told. */
  kubernetesVersion?: number | undefined;
}

/** Why a question never reaches the chain. */
export type Bypass = 'system:masters' | 'exempt' | 'narrowed out';

export interface FrontCheck {
  config: Config;
  /** Whether keys and certificates are to be left alone. */
  offline: boolean;
  findings: Findings;
}

/** What `findBypass` goes by, for a proof, which cannot try every question. */
export interface Reach {
  /** Whether it is kept away by a condition that the model knows. One of `exemptGroups` is enough to tell. */
  exempts: (question: Question) => boolean;
  exemptGroups: readonly string[];
  /** A star at the end matches any rest. */
  exemptNames: readonly string[];
  narrowedTo?: readonly RequestSet[] | undefined;
  /** Conditions that could keep any question away. */
  unread?: { conditions: readonly string[]; cause: string } | undefined;
  /** Why a deny might not count. */
  passesOver?: string | undefined;
  /** Why a request might be allowed that neither RBAC nor the chain allows. */
  allowsMore?: string | undefined;
}

/** A front as it is deployed, for the commands that run with no listener. */
export interface FrontModel extends FrontRule {
  readonly name: FrontName;
  /** Whether a plugin's allow lets a request through, whatever RBAC says. */
  readonly canGrant: boolean;
  /** Whether a configuration with no authorization section fails every question. */
  readonly needsChain: boolean;
  /** Whether the chain hears what the apiserver asks inside a request, such as `bind`. */
  readonly hearsInnerChecks: boolean;
  /** Whether a deny for the caller of `--as` binds the request. */
  readonly bindsImpersonators: boolean;
  /** Whether the bridge reads the files that `check` sees, and not copies in a Secret. */
  readonly readsFilesInPlace: boolean;
  /** The cluster's version, as the 34 of 1.34, where the front's files tell it. */
  readonly kubernetesMinor: number | undefined;
  /** Why the chain may not be told selectors, if it may not. */
  readonly selectorDoubt: string | undefined;
  /** The namespaces whose service accounts no deny binds. */
  readonly unboundNamespaces: readonly string[] | 'all';
  /** What it could not judge so far. */
  readonly unjudged: Iterable<string>;
  readonly reach: Reach;
  findBypass(question: Question): Bypass | undefined;
  /** What the chain is told of a question. */
  asSent(question: Question): Question;
  /** Whether an audit event's caller is this front itself, acting for the user whom it impersonates. */
  isOwnAccount(username: string): boolean;
  /** Whether an audit event with this caller is of a request that cannot have come through the front. */
  isGoneRoundBy(username: string, config: Config): boolean;
  /** What limits a replay of such a log. */
  describeGaps(log: 'audit' | 'decision'): string[];
  check(check: FrontCheck): Promise<void>;
}

export interface FrontHost extends WatchOwner {
  configFile: string;
  /** The engine that is in force now. It is there from `open` on. */
  engine: () => Engine;
  /** Whether the bridge is ready, or is stopping and never will be. */
  hasSettled: () => boolean;
  /** Whether /readyz/serving passes. */
  isServing: () => boolean;
  /** What `status --output json` prints. */
  describeStatus: () => Promise<string>;
  log: Log;
  tracer: Tracer | undefined;
  auditLog: Pick<RecordFile, 'isOn' | 'write'>;
}

/** A front of the running bridge. It is made before the plugins load, and lives until the bridge stops. */
export interface RunningFront {
  readonly name: FrontName;
  readonly isReady: boolean;
  /** What it knows of the last caller with a client certificate. `at` is as `Date.now()` counts. */
  readonly contact?: {
    lastReview: { at: number; certificate: X509Certificate } | undefined;
    warnings: string[];
    faults: string[];
  };
  /** What makes `status --strict` fail, besides those of `contact`. */
  readonly faults?: string[];
  /** Starts to answer, and returns its address. */
  open(): Promise<string>;
  /** Called with each configuration that takes effect. */
  follow(config: Config): void;
  /** For a front that needs the apiserver: asks it now, and says why no request can be served, if that is so. */
  findOutage?(): Promise<string | undefined>;
  /** Called before each scrape, for a front that has to find out what its gauges say. It takes at most a second. */
  refresh?(): Promise<void>;
  /** Why no deny of the chain would stop this user here, if that is so. */
  findBypassOf(user: UserInfo): Promise<string | undefined>;
  setGauges(): void;
  close(graceMs: number): Promise<void>;
}
