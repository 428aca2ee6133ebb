import * as z from 'zod';
import { DEFAULT_FILE_BYTES } from '../files/read.js';
import { durationMs, nonEmpty, pathIn, sizeBytes, strictObject } from '../files/schema.js';
import { isLocal, parseAddress, parseTcpAddress, socketAddress } from '../net/address.js';
import { BUILTIN_NAMES } from '../plugins/catalog.js';
import { checkActions, requestSetKeys } from '../plugins/request-set-schema.js';
import { messageOf } from '../support/errors.js';
import { LOG_LEVELS } from '../support/log.js';
import { DEFAULT_REASON_BYTES } from '../support/text.js';
import { local, reloads } from './marks.js';

const MIB = 1024 * 1024;
const MAX_PLUGINS = 256;
const MAX_ENRICHERS = 16;
const MAX_MATCH_SETS = 4096;
const MAX_DRAIN_MS = 24 * 3_600_000;

/** Turns a parser that throws into a transform that reports. */
function attempt<In, Out>(parse: (input: In) => Out): (input: In, context: z.RefinementCtx) => Out {
  return (input, context) => {
    try {
      return parse(input);
    } catch (error) {
      context.addIssue(messageOf(error));
      return z.NEVER;
    }
  };
}

const count = z.int().min(1).max(10_000_000);
const someOf = z.array(nonEmpty).min(1, 'must list at least one value');
const listenAddress = z.string('write host:port, as in 127.0.0.1:9443').transform(attempt(parseTcpAddress));
const pluginName = z
  .string()
  .regex(
    /^[a-z0-9][\w.-]{0,62}$/i,
    'a name has up to 63 letters, digits, "-", "_" and ".", and starts with a letter or digit',
  );
const timeout = durationMs.refine((ms) => ms >= 1 && ms <= 600_000, 'must be from 1ms to 10m');

const allowReserved = z
  .array(nonEmpty.regex(/^[^*]*\*?$/, '"*" is special only at the end'))
  .default([])
  .describe('Names starting with system: or kubeadm: that the plugin may give out; a trailing * matches any rest');

const entryKeys = {
  plugin: pluginName,
  onFailure: z
    .enum(['error', 'skip'])
    .default('error')
    .describe('With skip, the next entry is asked when this one fails'),
  mode: z
    .enum(['enforce', 'shadow'])
    .default('enforce')
    .describe('A shadow entry is asked and logged, and changes nothing'),
  replaces: pluginName
    .optional()
    .describe("On a shadow entry: it disagrees whenever the chain's result would differ with it in that entry's place"),
};

const enricher = strictObject({
  plugin: pluginName,
  by: z
    .string()
    .regex(/^(username|uid|extra:.+)$/, 'write username, uid or extra:KEY')
    .default('username')
    .describe('The value of the login that is looked up: username, uid or extra:KEY'),
  stripPrefix: z.string().default('').describe('Removed from that value, which must start with it'),
  groupPrefix: z.string().default('').describe('Put before the groups that this plugin adds'),
  completesGroups: z
    .boolean()
    .default(false)
    .describe('Lets the authenticator leave the groups to this plugin, as with a group overage in Entra'),
});

const authenticationEntry = strictObject({
  ...entryKeys,
  match: strictObject({ tokenPrefix: someOf.optional(), jwtIssuer: someOf.optional() })
    .refine(
      (match) => match.tokenPrefix ?? match.jwtIssuer,
      'matches nothing; add tokenPrefix or jwtIssuer, or remove it',
    )
    .optional()
    .describe('The tokens that this plugin may see; absent means all'),
  usernamePrefix: z.string().default(''),
  groupPrefix: z.string().default(''),
  enrich: z.array(enricher).max(MAX_ENRICHERS).default([]).describe('Plugins that add groups to each login, in order'),
  allowReserved,
});

const requestSet = strictObject(requestSetKeys)
  .superRefine(checkActions)
  .refine(
    (set) => Object.keys(set).length > 0,
    'has no key, and so would match everything; add one, or remove the match',
  );

const authorizationEntry = strictObject({
  ...entryKeys,
  match: z
    .preprocess(
      (sets) => [sets].flat(),
      z.array(requestSet).min(1, 'matches nothing; add a set, or remove it').max(MAX_MATCH_SETS),
    )
    .optional()
    .describe('The requests that this plugin is asked about, as one set or a list of sets; absent means all'),
  may: z
    .array(z.enum(['allow', 'deny']))
    .min(1, 'must list allow, deny or both')
    .default(['allow', 'deny'])
    .describe('A verdict outside this list counts as no opinion'),
});

const signingEntry = strictObject({
  signerName: z
    .string()
    .max(571)
    .regex(/^[a-z0-9.-]+\/[a-z0-9.-]+$/, 'write it as domain/name, as in example.com/workloads'),
  plugin: pluginName,
  allowReserved,
});

const limits = strictObject({
  requestBody: sizeBytes
    .refine((bytes) => bytes <= 3 * MIB, 'must be at most 3MiB, so that a request fits a gRPC message')
    .default(2 * MIB),
  bodiesInFlight: local(sizeBytes.default(64 * MIB)),
  token: sizeBytes.default(128 * 1024),
  reviewsInFlight: local(count.default(2048)),
  callsInFlight: local(count.default(1024)),
  reason: local(sizeBytes.refine((bytes) => bytes <= MIB, 'must be at most 1MiB').default(DEFAULT_REASON_BYTES)),
  file: local(sizeBytes.default(DEFAULT_FILE_BYTES)),
});

const cache = strictObject({
  maxTtl: durationMs.default(300_000).describe('The longest that a verdict is kept; 0s turns the cache off'),
  maxEntries: local(count.default(50_000)),
  maxSize: local(sizeBytes.default(32 * MIB)),
});

function logFile(path: ReturnType<typeof pathIn>): z.ZodType<string, string> {
  return nonEmpty.transform((file) => (file === '-' ? file : path.parse(file))).describe('"-" is standard output');
}

// eslint-disable-next-line @typescript-eslint/explicit-function-return-type -- ProxySettings is inferred from it
function proxySchema(path: ReturnType<typeof pathIn>) {
  return strictObject({
    listen: local(listenAddress.prefault('0.0.0.0:8443')),
    tls: local(strictObject({ cert: path, key: path })),
    kubeconfig: local(path.optional().describe("How to reach the apiserver; absent means the pod's service account")),
    tokenPassthrough: reloads(
      z.boolean().default(false).describe("Put a token that no plugin knows to the cluster's TokenReview"),
    ),
    audiences: reloads(z.array(nonEmpty).default([]).describe('The audiences that plugins are asked for')),
    recheck: reloads(
      timeout.default(30_000).describe('How often open watches, logs and tunnels are put to the chain again'),
    ),
    recheckLogin: reloads(z.boolean().default(false).describe('Authenticate the token again at each recheck')),
    headerTimeout: local(
      timeout.default(10_000).describe("How long a client may take over a handshake or a request's headers"),
    ),
    idleTimeout: local(timeout.default(120_000).describe('How long a connection with no request stays open')),
    keepAlive: local(
      reloads(timeout.default(20_000).describe('How often an HTTP/2 connection with open requests is pinged')),
    ),
    shutdownDelay: local(
      reloads(
        durationMs
          .refine((ms) => ms <= 600_000, 'must be at most 10m')
          .default(0)
          .describe('How long to go on serving after SIGTERM, while load balancers notice'),
      ),
    ),
    drain: local(
      reloads(
        durationMs
          .refine((ms) => ms <= MAX_DRAIN_MS, 'must be at most 24h')
          .optional()
          .describe('How long after SIGTERM exec, attach and port-forward may stay open'),
      ),
    ),
    auditLog: local(
      reloads(
        strictObject({ file: logFile(path) })
          .optional()
          .describe('One Kubernetes audit event for each request'),
      ),
    ),
    limits: local(
      reloads(
        strictObject({
          connections: count.default(16_384),
          connectionsPerSource: count.default(2048),
          requestsPerSource: count.default(8192),
          failedLoginsPerSource: count.default(300).describe('In a minute'),
          bufferedBytes: sizeBytes.default(128 * MIB).describe('For all the replies that clients have not read'),
          memory: sizeBytes
            .refine((bytes) => bytes >= 128 * MIB, 'must be at least 128MiB')
            .optional()
            .describe("What the proxy must stay under. By default, its container's limit"),
        }).prefault({}),
      ),
    ),
  });
}

// eslint-disable-next-line @typescript-eslint/explicit-function-return-type -- the types of the configuration are inferred from it
export function configSchema(baseDir: string) {
  const path = pathIn(baseDir);
  const plugin = strictObject({
    builtin: z.enum(BUILTIN_NAMES).optional(),
    config: z.unknown().optional().describe("The built-in's own settings"),
    endpoint: local(
      z
        .union([z.string(), someOf], 'write one address, or a list of them')
        .transform(attempt((texts) => [texts].flat().map((text) => parseAddress(text, baseDir))))
        .optional()
        .describe('unix:///path, dns:///host:port or host:port, or a list of them'),
    ),
    tls: local(
      strictObject({
        ca: path.optional(),
        cert: path.optional(),
        key: path.optional(),
        serverName: nonEmpty.optional(),
      })
        .refine((tls) => !tls.cert === !tls.key, 'needs cert and key together')
        .optional(),
    ),
    transport: local(
      z.enum(['auto', 'unary']).optional().describe('auto, the default, uses the stream where the plugin offers it'),
    ),
    timeout: timeout.default(2000),
  }).superRefine((value, context) => {
    const refuse = (key: string, message: string): void => context.addIssue({ code: 'custom', path: [key], message });
    if (!value.builtin === !value.endpoint) return context.addIssue('needs exactly one of builtin and endpoint');
    for (const key of value.builtin ? (['tls', 'transport'] as const) : (['config'] as const)) {
      if (value[key] !== undefined)
        refuse(key, `does not apply to ${value.builtin ? 'a builtin' : 'an endpoint'}; remove it`);
    }
    if (!value.tls && value.endpoint?.some((address) => !isLocal(address))) {
      refuse('endpoint', 'is not on loopback, so it needs tls; add tls: {ca: ..., cert: ..., key: ...}');
    }
  });

  return strictObject({
    version: z.literal(1, 'must be 1'),
    cluster: reloads(
      z
        .string()
        .regex(/^[!-~]{1,253}$/, 'write up to 253 ASCII characters, with no space')
        .optional()
        .describe('A name that plugins get with every request, so that one can serve many clusters'),
    ),
    server: local(
      strictObject({
        listen: listenAddress.prefault('127.0.0.1:9443'),
        tls: strictObject({ cert: path, key: path, clientCA: path }),
        bodyTimeout: timeout
          .default(10_000)
          .describe('How long a client may take to send a body or finish a handshake'),
        idleTimeout: timeout.default(120_000).describe("Keep it above 90s, the apiserver's own keep-alive"),
      }).optional(),
    ),
    proxy: proxySchema(path).optional(),
    probes: local(strictObject({ listen: listenAddress }).optional()),
    admin: local(strictObject({ socket: path.transform(attempt(socketAddress)) }).optional()),
    log: local(reloads(strictObject({ level: z.enum(LOG_LEVELS).default('info') }).prefault({}))),
    decisionLog: local(
      reloads(
        strictObject({
          file: logFile(path),
          include: z
            .enum(['all', 'refusals'])
            .default('all')
            .describe('refusals leaves out allows, logins and no-opinions'),
          omitExtras: z
            .array(nonEmpty)
            .max(1000)
            .default([])
            .describe("Keys of a user's extra to leave out; a trailing * matches any rest"),
        }).optional(),
      ),
    ),
    cache: reloads(cache.prefault({})),
    limits: reloads(limits.prefault({})),
    kubernetes: local(
      reloads(
        strictObject({
          kubeconfig: path.optional(),
          serviceAccountNamespace: z
            .string()
            .regex(/^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/, 'is not a namespace name')
            .optional(),
        }).prefault({}),
      ),
    ),
    plugins: reloads(
      z
        .record(pluginName, plugin)
        .refine((all) => Object.keys(all).length <= MAX_PLUGINS, `has more than ${MAX_PLUGINS} plugins`),
    ),
    authentication: reloads(z.array(authenticationEntry).max(MAX_PLUGINS).optional()),
    authorization: reloads(z.array(authorizationEntry).max(MAX_PLUGINS).optional()),
    signing: reloads(z.array(signingEntry).max(MAX_PLUGINS).default([])),
  }).superRefine(({ server, proxy, authentication }, context) => {
    if (!server && !proxy) context.addIssue('needs server (the webhooks), proxy, or both; add one');
    if (proxy && !proxy.tokenPassthrough && !authentication) {
      context.addIssue({
        code: 'custom',
        path: ['proxy'],
        message: 'could log nobody in; add an authentication section',
      });
    }
  });
}

export type ConfigFile = z.output<ReturnType<typeof configSchema>>;
export type AuthenticationEntry = z.output<typeof authenticationEntry>;
export type EnricherSettings = z.output<typeof enricher>;
export type AuthorizationEntry = z.output<typeof authorizationEntry>;
export type SigningEntry = z.output<typeof signingEntry>;
export type Limits = z.output<typeof limits>;
export type CacheSettings = z.output<typeof cache>;
export type ProxySettings = z.output<ReturnType<typeof proxySchema>>;
