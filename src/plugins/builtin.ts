/** What a built-in plugin gives and gets. Not public. */
import type * as z from 'zod';
import type { Reloader } from '../files/reloader.js';
import type { KubernetesSettings } from '../kubernetes/client/client.js';
import type { Plugin } from '../sdk/plugin.js';
import type { PluginState } from '../sdk/state.js';
import type { Log } from '../support/log.js';
import type { Role } from '../wire/calls.js';
import type { RuleSummary } from './rule-summary.js';

export interface BuiltinHost {
  log: Log;
  /** Aborts when the plugin is to stop and free all that it holds. */
  signal: AbortSignal;
  /** Holds the problems and warnings that `status` and `check` show. Problems are also added to the state's message. */
  reloader: Reloader;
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
}

export type Handlers = Pick<Plugin, 'authenticate' | 'enrich' | 'authorize' | 'sign' | 'cacheable'>;

/** What the operator chose for a user's kubeconfig. */
export interface ClientChoices {
  issuer?: string;
  clientId?: string;
  scope?: string[];
}

/** A kubeconfig's exec plugin. */
export interface ClientCommand {
  command: string;
  args: string[];
  installHint: string;
}

/** A built-in with a valid `config`. */
export interface ConfiguredBuiltin {
  /** The roles that this `config` lets it play. */
  roles: readonly Role[];
  /** Whether it decides from its own files alone, with no key or network, so that `check --offline` can run it. */
  isSelfContained?: boolean;
  /** A file that holds secrets, which a policy repository therefore lacks. `check --offline` does without it. */
  tokenFile?: string | undefined;
  /** The third party that it sends tokens to, and how the tokens that it sends unasked start. No prefix means any token. */
  tokenRecipient?: { url: string; prefixes: readonly string[] };
  /** How many separate systems it takes logins from. Absent means one. */
  countIssuers?(maxFileBytes: number): Promise<number>;
  /** Whether, as an enricher, it lets through a user whom it does not know. */
  passesUnknownUsers?: boolean;
  /** The file that `token` edits. */
  issuedTokens?: string | undefined;
  /** The command that gets users a token. Without it, they keep one in a file. */
  describeClient?(choices: ClientChoices, maxFileBytes: number): Promise<ClientCommand>;
  /** The authorization rules that its files hold. */
  listRules?(maxFileBytes: number): Promise<RuleSummary[]>;
  /** Resolves without waiting for the network. It throws a UserError for files that it cannot start with. */
  start(host: BuiltinHost): Promise<Handlers>;
}

/** Each folder of plugins/ exports one of these as `builtin` from its index. */
export interface Builtin {
  /** Checks `config`, whose relative paths start at `baseDir`. */
  schema(baseDir: string): z.ZodType<ConfiguredBuiltin>;
}
