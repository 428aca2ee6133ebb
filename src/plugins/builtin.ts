/** What a built-in plugin gives and gets. Not public. */
import type * as z from 'zod';
import type { UserInfo } from '../../gen/kubeauth/plugin/v1/user.js';
import type { DeclaredFile } from '../files/read.js';
import type { KubernetesSettings } from '../kubernetes/client/client.js';
import type { RequestSet } from '../kubernetes/model/request-set.js';
import type { Plugin } from '../sdk/plugin.js';
import type { PluginState } from '../sdk/state.js';
import type { Log } from '../support/log.js';
import type { StatusBoard } from '../support/status-board.js';
import type { Role } from '../wire/calls.js';
import type { Constraints } from './cedar/constraints.js';

export interface BuiltinHost {
  log: Log;
  /** Aborts when the plugin is to stop and free all that it holds. */
  signal: AbortSignal;
  /** Holds the problems and warnings that `status` and `check` show. Problems are also added to the state's message. */
  board: StatusBoard;
  /** Starts ready. */
  state: PluginState;
  kubernetes: KubernetesSettings;
  maxFileBytes: number;
  /** False under `plugin serve`. */
  inProcess: boolean;
  /** Set by `check` without cases: load and judge files, but reach no network. */
  offline: boolean;
  /** What a policy takes for the present, as `Date.now()` counts. `diff` and `check --at` set it. */
  clock?: (() => number) | undefined;
  /** For advice: the names of a login that the identity guard would refuse. Absent under `plugin serve`. */
  refusedNames?: ((username: string, groups: readonly string[]) => string[]) | undefined;
  /** `cache.maxTtl` as it is now, which also bounds the answers that a built-in keeps. Absent under `plugin serve`. */
  maxCacheMs?: (() => number) | undefined;
  /** Whether this plugin's deny of everything would stop the user, at each front. It throws while that is not known yet. */
  describeFronts?: ((user: UserInfo) => Promise<FrontReach[]>) | undefined;
  /** The role of `grants` by which someone can ask for a group. Absent under `plugin serve`. */
  findGrantRole?: ((group: string) => string | undefined) | undefined;
}

export interface FrontReach {
  /** Tells this bridge from the others. */
  name: string;
  front: string;
  binds: boolean;
  /** Why it does not bind, or what is not known. */
  reason?: string | undefined;
}

export interface GrantRole {
  group: string;
  /** In milliseconds. */
  maxDuration: number;
  approvals: number;
}

/** A request that is in force, or that could still be approved. */
export interface OpenGrant {
  name: string;
  user: string;
  group: string;
  isActive: boolean;
}

export interface Handlers extends Pick<Plugin, 'authenticate' | 'enrich' | 'authorize' | 'sign' | 'cacheable'> {
  /** Whether it is ready, and yet has no token that it would log in. */
  knowsNobody?: () => boolean;
}

/** What the operator chose for a user's kubeconfig. */
export interface ClientChoices {
  issuer?: string;
  clientId?: string;
  scope?: string[];
  /** False leaves out the scope "groups". */
  groupsScope?: boolean;
  /** How the user proves who they are, in kubelogin's words. */
  grant?: string;
}

/** A kubeconfig's exec plugin. */
export interface ClientCommand {
  command: string;
  args: string[];
  installHint: string;
}

/** What `check` and `who-can` can know of one rule or policy without running it. The set holds every request that it applies to. */
export interface RuleSummary extends RequestSet {
  /** Its file and line, or its id. */
  place: string;
  effect: 'allow' | 'deny';
  /** Whether it has conditions, so that it applies to only part of the set. */
  isConditional: boolean;
  readsSelectors: boolean;
  /** As `Date.now()` counts. */
  expires?: number | undefined;
  /** For a Cedar policy. The first `tier` with a matching policy decides. */
  cedar?: { text: string; constraints: Constraints; tier: number };
}

/** How the names of logins can start, before an entry's prefixes. An empty start means any name. */
export interface NameStarts {
  usernames: readonly string[];
  groups: readonly string[];
}

/** A claim that gives groups, and that a token can leave out and still log in. */
export interface OptionalGroups {
  issuer: string;
  claim: string;
  /** How its groups start, before an entry's prefix. */
  start: string;
  /** How to refuse such tokens. */
  advice: string;
}

/** The parts of the bridge that call the apiserver. deploy/base and deploy/access have the RBAC of each. */
export type ControllerName = 'aws-auth' | 'cedar' | 'csr-signer' | 'grants' | 'iam-identity-mapping' | 'locks';

/** What `check` and `kubeconfig` need to know of a built-in that logs users in, or enriches their logins. */
export interface LoginFacts {
  /** The third party that it sends tokens to, and how the tokens that it sends unasked start. No prefix means any token. */
  recipient?: { url: string; prefixes: readonly string[] };
  /** Whether, as an enricher, it lets through a user whom it does not know. */
  passesUnknownUsers?: boolean;
  /** The names that its back end chooses. Absent where the operator writes every name, or they are ids. */
  listNameStarts?(maxFileBytes: number): Promise<NameStarts>;
  /** How many separate systems it takes logins from. Absent means one. */
  countIssuers?(maxFileBytes: number): Promise<number>;
  listOptionalGroups?(maxFileBytes: number): Promise<OptionalGroups[]>;
  /** The command that gets users a token. Without it, they keep one in a file. */
  describeClient?(choices: ClientChoices, maxFileBytes: number): Promise<ClientCommand>;
}

/** A built-in with a valid `config`. It declares what the commands need to know without starting it. */
export interface ConfiguredBuiltin {
  /** The roles that this `config` lets it play. */
  roles: readonly Role[];
  /** Every file that it reads. */
  files: readonly DeclaredFile[];
  /** The rules in its files. With `areComplete` it decides by those files alone, so `check --offline` can run it. */
  rules?: { areComplete: boolean; list(maxFileBytes: number): Promise<RuleSummary[]> };
  /** For a built-in that watches objects in a cluster: the same, deciding by these manifests instead. */
  withObjects?(objects: readonly unknown[]): Promise<ConfiguredBuiltin>;
  /** The controllers that it runs with this `config`. */
  listControllers?(maxFileBytes: number): Promise<ControllerName[]>;
  logins?: LoginFacts;
  /** Set if it never allows, and its denies are meant to stop every request of those whom they name. */
  isLock?: true;
  /** For an enricher that gives groups on request. `listOpen` knows only the objects of `withObjects`. */
  grants?: { roles: ReadonlyMap<string, GrantRole>; listOpen(at: number): OpenGrant[] };
  /** Resolves without waiting for the network. It throws a UserError for files that it cannot start with. */
  start(host: BuiltinHost): Promise<Handlers>;
}

/** Each folder of plugins/ exports one of these as `builtin` from its index. */
export interface Builtin {
  /** Checks `config`, whose relative paths start at `baseDir`. */
  schema(baseDir: string): z.ZodType<ConfiguredBuiltin>;
}
