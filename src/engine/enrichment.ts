import { EnrichOutcome, type EnrichRequest, type EnrichResponse } from '../../gen/kubeauth/plugin/v1/enricher.js';
import type { UserInfo } from '../../gen/kubeauth/plugin/v1/user.js';
import type { EnricherSettings } from '../config/schema.js';
import type { ReviewContext } from '../review/context.js';
import { cleanText, counted } from '../support/text.js';
import type { Enrichment, Loan } from './decision.js';
import type { CallerAnswer, PluginCaller } from './plugin-caller.js';
import { MAX_NAME_BYTES } from './responses.js';

const KUBERNETES_EXTRAS = 'authentication.kubernetes.io/';

export interface Enricher {
  settings: EnricherSettings;
  caller: PluginCaller<EnrichRequest, EnrichResponse>;
}

export interface Enriched {
  said: Enrichment[];
  /** The groups already have their enricher's prefix. */
  additions: (Pick<UserInfo, 'groups' | 'extra'> & { loan: Loan })[];
}

function findLookup({ by, stripPrefix }: EnricherSettings, user: UserInfo): { lookup: string } | { problem: string } {
  const isExtra = by !== 'username' && by !== 'uid';
  const [value, ...others] = isExtra ? (user.extra.get(by.slice('extra:'.length))?.values ?? []) : [user[by]];
  if (!value || value === stripPrefix) return { problem: `the login has no ${by} to look up` };
  if (others.length > 0) return { problem: `the login has several values of ${by}, and a look-up needs one` };
  // A name without the prefix comes from another issuer, and must not get the groups of a namesake.
  if (!value.startsWith(stripPrefix)) return { problem: `the login's ${by} does not start with the stripPrefix` };
  if (Buffer.byteLength(value) > MAX_NAME_BYTES)
    return { problem: `the login's ${by} is over ${MAX_NAME_BYTES} bytes` };
  return { lookup: value.slice(stripPrefix.length) };
}

function describe(plugin: string, answer: CallerAnswer<EnrichResponse>): Enrichment {
  const { durationMs } = answer;
  if (answer.cause) return { result: 'failure', plugin, reason: answer.detail, cause: answer.cause, durationMs };
  const { outcome, reason, revision, groups, extra } = answer.response;
  // These say which credential, pod or node logged in, and policies and the audit log rely on them.
  if ([...extra.keys()].some((key) => key.toLowerCase().startsWith(KUBERNETES_EXTRAS)))
    return {
      result: 'failure',
      plugin,
      reason: `an enricher may not add extras under ${KUBERNETES_EXTRAS}`,
      cause: 'invalid_response',
      durationMs,
    };
  return outcome === EnrichOutcome.ENRICH_OUTCOME_ENRICHED
    ? { result: 'enriched', plugin, reason: reason || `adds ${counted(groups.length, 'group')}`, revision, durationMs }
    : { result: 'rejected', plugin, reason, revision, durationMs };
}

/** Asks the enrichers in order, until one rejects or fails. Each sees only what the authenticator said. */
export async function enrich(
  enrichers: readonly Enricher[],
  login: Pick<EnrichRequest, 'requestId' | 'username'> & { user: UserInfo },
  context: ReviewContext,
): Promise<Enriched> {
  const { said, additions }: Enriched = { said: [], additions: [] };
  for (const { settings, caller } of enrichers) {
    const { plugin, groupPrefix } = settings;
    const found = findLookup(settings, login.user);
    if ('problem' in found) {
      said.push(describe(plugin, { cause: 'invalid_response', detail: found.problem }));
      break;
    }
    const request = { ...login, lookup: found.lookup };
    const { dataVersion } = caller;
    const answer = await caller.ask(request, context);
    said.push(describe(plugin, answer));
    if (!answer.response || said.at(-1)?.result !== 'enriched') break;
    const { groups, extra } = answer.response;
    const loan = { plugin, request, groupPrefix, groups, dataVersion };
    additions.push({ groups: groups.map((group) => groupPrefix + group), extra, loan });
  }
  return { said, additions };
}

/** Returns a new user, since responses are shared between reviews. */
export function addTo(user: UserInfo, { additions }: Enriched): UserInfo {
  const extra = new Map(user.extra);
  for (const [key, { values }] of additions.flatMap((added) => [...added.extra])) {
    extra.set(key, { values: [...new Set([...(extra.get(key)?.values ?? []), ...values])] });
  }
  return { ...user, groups: [...new Set([user, ...additions].flatMap(({ groups }) => groups))], extra };
}

/** The groups that a login has only from its enrichers. `own` are the others. */
export function listLoans({ additions }: Enriched, own: readonly string[]): Loan[] {
  const kept = new Set(own);
  return additions.flatMap(({ loan }) => {
    const groups = loan.groups.filter((group) => !kept.has(loan.groupPrefix + group));
    return groups.length > 0 ? { ...loan, groups } : [];
  });
}

/** Asks an enricher again if its data has changed. Undefined means that it still gives those groups. */
export async function reviewLoan(
  loan: Loan,
  caller: Enricher['caller'] | undefined,
  context: ReviewContext,
): Promise<Enrichment | undefined> {
  const { plugin, groupPrefix } = loan;
  const rejected = (reason: string): Enrichment => ({ result: 'rejected', plugin, reason });
  if (!caller) return rejected(`the login had groups from plugin "${plugin}", which is no longer used`);
  const { dataVersion } = caller;
  if (dataVersion === loan.dataVersion) return undefined;
  const answer = await caller.ask(loan.request, context);
  const said = describe(plugin, answer);
  if (said.result === 'failure') return said;
  if (said.result === 'rejected') return rejected(`plugin "${plugin}" now refuses the account`);
  const given = new Set(answer.response?.groups);
  const lost = loan.groups.find((group) => !given.has(group));
  if (lost !== undefined)
    return rejected(`plugin "${plugin}" no longer gives the group "${cleanText(groupPrefix + lost)}"`);
  loan.dataVersion = dataVersion;
  return undefined;
}
