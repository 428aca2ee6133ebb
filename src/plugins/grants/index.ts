/** The built-in `grants`, which puts someone in a group for a while, after colleagues have approved. */
import * as z from 'zod';
import { durationMs, nonEmpty, strictObject } from '../../files/schema.js';
import {
  APPROVALS,
  approvalSchema,
  GRANT_EXTRA,
  REQUESTS,
  requestSchema,
} from '../../kubernetes/model/access-objects.js';
import { enriched } from '../../sdk/answers.js';
import type { EnrichAnswer } from '../../sdk/plugin.js';
import { KEPT_MS } from '../access-support/upkeep.js';
import { parseGiven } from '../access-support/given-objects.js';
import type { Builtin, BuiltinHost, ConfiguredBuiltin, GrantRole, Handlers, OpenGrant } from '../builtin.js';
import { type Entry, Ledger } from './ledger.js';

const MAX_ROLES = 1000;
const MAX_APPROVALS = 10;
/** Each name travels with every request of the login. */
const MAX_NAMED_GRANTS = 32;
/** For a bridge that asks over gRPC. A new revision ends such an answer sooner. */
const CACHE_MS = 10_000;

type Roles = ReadonlyMap<string, GrantRole>;
/** Makes a ledger of objects from files, which are taken at their word. */
type LedgerOfFiles = (clock: () => number) => Ledger;

function toAnswer(grants: readonly Entry[], { inProcess, clock = Date.now }: BuiltinHost): EnrichAnswer {
  const cacheForMs = inProcess ? 0 : CACHE_MS;
  const lastFirst = grants.toSorted((one, other) => other.judged.endsAt - one.judged.endsAt);
  const soonest = lastFirst.at(-1);
  if (!soonest) return enriched({}, { cacheForMs });
  const groups = [...new Set(lastFirst.flatMap(({ judged }) => judged.group ?? []))];
  const names = lastFirst.slice(0, MAX_NAMED_GRANTS).map(({ request }) => request.metadata.name);
  const options = { cacheForMs: Math.min(cacheForMs, soonest.judged.endsAt - clock()) };
  return enriched({ groups, extra: { [GRANT_EXTRA]: names } }, options);
}

async function start(roles: Roles, ofFiles: LedgerOfFiles | undefined, host: BuiltinHost): Promise<Handlers> {
  let source: Pick<Ledger, 'grantsOf'> | undefined = ofFiles?.(host.clock ?? Date.now);
  if (!source && !host.offline) {
    const store = new (await import('./grant-store.js')).GrantStore(roles, host);
    await store.start();
    source = store;
  }
  return {
    cacheable: !host.inProcess,
    // The lookup lacks the entry's prefix, so a namesake from another login would have the same.
    enrich: ({ username }) =>
      toAnswer(username && !host.signal.aborted ? (source?.grantsOf(username) ?? []) : [], host),
  };
}

function readFiles(roles: Roles, objects: readonly unknown[]): LedgerOfFiles {
  const requests = parseGiven(objects, REQUESTS.kind, requestSchema);
  const approvals = parseGiven(objects, APPROVALS.kind, approvalSchema);
  return (clock) => {
    const ledger = new Ledger(roles, clock);
    ledger.trustFrom(-Infinity);
    for (const approval of approvals) ledger.setApproval(approval.metadata.name, approval);
    for (const request of requests) ledger.setRequest(request.metadata.name, request);
    return ledger;
  };
}

function toOpenGrant({ request: { metadata, spec }, judged }: Entry): OpenGrant {
  return { name: metadata.name, user: spec.user, group: judged.group ?? '', isActive: judged.state === 'Active' };
}

function configure(roles: Roles, ofFiles?: LedgerOfFiles): ConfiguredBuiltin {
  return {
    roles: ['enrich'],
    files: [],
    grants: { roles, listOpen: (at) => [...(ofFiles?.(() => at).open ?? [])].map(toOpenGrant) },
    listControllers: () => Promise.resolve(['grants']),
    withObjects: (objects) => Promise.resolve(configure(roles, readFiles(roles, objects))),
    start: (host) => start(roles, ofFiles, host),
  };
}

const roleName = z
  .string()
  .regex(/^[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?$/, 'a name has up to 63 lower-case letters, digits, "-" and "."');

const role = strictObject({
  group: nonEmpty
    .max(1024)
    .refine(
      (group) => !/^\s*(system|kubeadm):/.test(group),
      "is one of Kubernetes' own groups; name one of yours, and bind roles to that",
    )
    .describe('The group that the login gains'),
  maxDuration: durationMs
    .refine((ms) => ms >= 1000 && ms <= KEPT_MS, 'must be from 1s to 720h')
    .describe('The longest that a request may ask for'),
  approvals: z
    .int('is required; write how many colleagues must approve, or 0 for none')
    .min(0)
    .max(MAX_APPROVALS)
    .describe('How many colleagues must approve'),
});

export const builtin: Builtin = {
  schema: () =>
    strictObject({
      roles: z
        .record(roleName, role)
        .refine((all) => Object.keys(all).length > 0, 'must have at least one role')
        .refine((all) => Object.keys(all).length <= MAX_ROLES, `has more than ${MAX_ROLES} roles`),
    }).transform(({ roles }) => configure(new Map(Object.entries(roles)))),
};
