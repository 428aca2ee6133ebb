import { DECISION, PROXY_ANNOTATIONS, REASON } from '../../kubernetes/model/audit-annotations.js';
import { UserError } from '../../support/errors.js';
import { listSome } from '../../support/groups.js';
import { cleanText, counted } from '../../support/text.js';
import { listInputFiles, type Progress } from '../input-files.js';
import { isObject, isPartialOrigin, type Json, type LogEntry, objectAt, type Origin } from '../logs/entry.js';
import { Envelopes } from '../logs/envelopes.js';
import { readRecords } from '../logs/log-file.js';
import { Clock } from '../simulation.js';
import { type AuditReading, readAuditEvent, readDecisionLine, type Recorded } from './recorded.js';
import { Stages } from './stages.js';
import { describeUnjudged, type Unjudged } from './unjudged.js';

const MAX_REMEMBERED_CHARACTERS = 16 * 1024 * 1024;
const MAX_EXAMPLES = 5;
const MAX_CLUSTERS = 100;
/** Parameters that differ from one request to the next, and that no authorizer is told. */
const VOLATILE = /(?<=[?&])(?:resourceVersion|continue|timeout)=[\w.%-]*|(?<=[?&]timeoutSeconds=\d)\d{1,8}(?=&|$)/g;
/** Any other way to write a time, such as a spreadsheet's 1/2/2027, could be read in two ways. */
const ZONED_TIME = /^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:?\d\d)$/;
/** Leaves out hidden files, and the empty one that CloudWatch puts beside an export. */
const LOG_NAMES = /^(?!\.|aws-logs-write-test$)/;
const REVIEW_URI = /^\/apis\/authorization\.k8s\.io\/.*\/(local)?subjectaccessreviews/;
const RBAC_ALLOWED = 'RBAC: allowed';
const AKS_TABLE_GAP = "Azure's tables do not record --as, so rules about impersonation could not be judged";

/** What one distinct request comes to. */
export interface Finding {
  isReplayed: boolean;
  /** Its count goes up with each such request. */
  tally?: { count: number } | undefined;
  unjudged: readonly Unjudged[];
}

export interface TrafficOptions {
  reading: AuditReading;
  judge: (recorded: Recorded) => Promise<Finding> | Finding;
  /** Gets each event whose request cannot be told from its URL. */
  onOddUrl?: (event: Json) => void;
  /** Gets each event of a SubjectAccessReview, by which a program checks someone else's right. */
  onReview?: (event: Json) => void;
  /** For a reader that needs audit events, which may share their file with the decision log. */
  skipsDecisions?: boolean;
  /** It is set to each request's time, unless it has one already. */
  clock?: Clock;
}

/** A line's request, or why it has none. */
type Reading = Recorded | Unjudged;

export const skipped = (why: Unjudged): Finding => ({ isReplayed: false, unjudged: [why] });

/** In UTC, as logs nearly always have it already. */
function readTime(written: unknown): string | undefined {
  if (typeof written !== 'string' || !ZONED_TIME.test(written)) return undefined;
  // An impossible date gives null.
  return written.endsWith('Z') && written.includes('T') ? written : new Date(written).toJSON() || undefined;
}

function userKey(user: unknown): string {
  return isObject(user) ? JSON.stringify([user.username, user.uid, user.groups, user.extra]) : '';
}

/** A failed login and a refused `--as` end before the authorizers hear of the request. */
function wasNeverAsked(event: Json): boolean {
  const { code, message } = objectAt(event, 'responseStatus');
  return code === 401 || !objectAt(event, 'user').username || String(message).includes('cannot impersonate');
}

/** Whether the proxy answered by itself with no decision, which a deny or an allowed `status` has. */
function wasAnsweredByProxy(annotations: Json): boolean {
  return annotations[PROXY_ANNOTATIONS.forwarded] === 'false' && annotations[DECISION] === undefined;
}

/** Reads logs, has each distinct request judged once, and keeps the counts. */
export class Traffic {
  requests = 0;
  /** How many lines were not judged, or not wholly, by cause. */
  readonly unjudged = new Map<Unjudged, number>();
  /** The results that decision-log lines had. */
  readonly loggedResults = new Set<unknown>();
  readonly origins = new Set<Origin>();
  /** Those that the proxy's events name. */
  private readonly clusters = new Set<string>();
  /** Entries that are one of the two logs', replayed or not. */
  private readable = 0;
  private earliest = '';
  private latest = '';
  readonly unreadableAt: string[] = [];
  private readonly emptyFiles: string[] = [];
  private readonly findings = new Map<string, Finding>();
  private rememberedCharacters = 0;
  private readonly stages = new Stages();
  private readonly clock: Clock;
  private readonly isClockFixed: boolean;
  private file = '';
  private line = 0;

  constructor(private readonly options: TrafficOptions) {
    this.clock = options.clock ?? new Clock();
    this.isClockFixed = this.clock.at !== undefined;
  }

  /** The times of the first and the last request, as `Date.now()` counts. */
  get period(): { from: number; to: number } | undefined {
    return this.latest ? { from: Date.parse(this.earliest), to: Date.parse(this.latest) } : undefined;
  }

  get notes(): string[] {
    const gaps = this.origins.has('aks table') ? [AKS_TABLE_GAP] : [];
    const empty = this.emptyFiles.length > 0 ? [`no event is in ${listSome(this.emptyFiles)}`] : [];
    const names = listSome([...this.clusters].map((name) => cleanText(name)));
    const mixed =
      this.clusters.size > 1 ? [`the logs are of several clusters (${names}), which were judged as one`] : [];
    return [...describeUnjudged(this.unjudged, this.unreadableAt), ...empty, ...gaps, ...mixed];
  }

  /** Throws a UserError if no request could be judged. */
  async read(paths: readonly string[], onProgress?: Progress): Promise<void> {
    for (const file of await listInputFiles(paths, LOG_NAMES)) {
      this.file = file;
      const envelopes = new Envelopes();
      const earlier = this.readable;
      for await (const records of readRecords(file)) {
        for (const { line, value } of records) {
          this.line = line;
          for (const entry of envelopes.open(value)) {
            const judging = this.take(entry);
            if (judging) await judging;
          }
        }
        onProgress?.(() => `${counted(this.requests, 'request')} read, now in ${file}`);
      }
      if (this.readable === earlier) this.emptyFiles.push(file);
    }
    if (this.readable === 0) {
      const forms =
        "give JSON as the apiserver writes it, or as a cloud exports it: JSON, YAML, or CSV whose first row has the columns' names unchanged";
      throw new UserError([`${listSome(paths)}: no line is an audit event or a decision`, forms].join('; '));
    }
    if (this.requests > 0) return;
    const causes = this.unjudged.size > 0 ? this.notes : ['events of the stage RequestReceived are not enough'];
    throw new UserError(['no request could be replayed', ...causes].join('; '));
  }

  /** It returns a promise only for a request that is new, which keeps repeats cheap. */
  private take(entry: LogEntry): Promise<void> | undefined {
    if (entry.kind === 'audit') return this.takeEvent(entry.json, entry.origin);
    if (entry.kind !== 'decision') return this.count(skipped(entry.kind));
    const { json } = entry;
    if (this.options.skipsDecisions) return this.count(skipped('decision'));
    this.loggedResults.add(json.result);
    const { user, uid, groups, extra, omittedExtras, request, result } = json;
    const key = JSON.stringify([user, uid, groups, extra, omittedExtras, request, result, json.auditId === undefined]);
    return this.takeRequest(key, json.time, () => readDecisionLine(json) ?? 'unreadable');
  }

  private takeEvent(event: Json, origin: Origin): Promise<void> | undefined {
    const uri = String(event.requestURI);
    this.readable++;
    this.origins.add(origin);
    if (!this.stages.isFirstWithDecision(event, uri)) return undefined;
    const annotations = objectAt(event, 'annotations');
    const decision = annotations[DECISION];
    if (origin === 'proxy' && this.clusters.size < MAX_CLUSTERS)
      this.clusters.add(String(annotations[PROXY_ANNOTATIONS.cluster]));
    if (wasAnsweredByProxy(annotations)) return this.count(skipped('answeredByProxy'));
    if (decision === undefined && wasNeverAsked(event)) return this.count(skipped('noDecision'));
    if (!objectAt(event, 'user').username) return this.count(skipped('noUser'));
    if (this.options.onReview && REVIEW_URI.test(uri)) this.options.onReview(event);
    const { code } = objectAt(event, 'responseStatus');
    const reason = String(annotations[REASON]);
    // Which binding it was matters only where that stands in for what the log lacks.
    const grounds = !isPartialOrigin(origin) && reason.startsWith(RBAC_ALLOWED) ? '' : `${reason.length} ${reason}`;
    const atProxy = `${PROXY_ANNOTATIONS.deniedBy in annotations} ${PROXY_ANNOTATIONS.apply in annotations}`;
    const outcome = `${origin} ${atProxy} ${String(decision)} ${code === 201 || code === 403 ? code : 0} ${grounds}`;
    const target = uri.includes('?') ? uri.replace(VOLATILE, '') : uri;
    const { impersonatedUser, authenticationMetadata } = event;
    const actor = impersonatedUser ? userKey(impersonatedUser) + JSON.stringify(authenticationMetadata) : '';
    const key = `${outcome} ${String(event.verb)} ${target} ${userKey(event.user)}${actor}`;
    const time = event.requestReceivedTimestamp ?? event.stageTimestamp ?? event.timestamp;
    return this.takeRequest(key, time, () => this.readEvent(event, origin));
  }

  private readEvent(event: Json, origin: Origin): Reading {
    try {
      return readAuditEvent(event, origin, this.options.reading) ?? 'unreadable';
    } catch (error) {
      if (!(error instanceof UserError)) throw error;
      this.options.onOddUrl?.(event);
      return 'oddUrl';
    }
  }

  private takeRequest(key: string, written: unknown, read: () => Reading): Promise<void> | undefined {
    const time = readTime(written);
    if (written && !time) this.count(skipped('oddTime'));
    // Times in UTC sort as text, which is quicker than parsing each.
    if (time && time > this.latest && !Number.isNaN(Date.parse(time))) this.latest = time;
    if (time && (time < this.earliest || !this.earliest) && !Number.isNaN(Date.parse(time))) this.earliest = time;
    const known = this.findings.get(key);
    return known ? this.count(known) : this.judgeNew(key, time, read);
  }

  private async judgeNew(key: string, time: string | undefined, read: () => Reading): Promise<void> {
    const { clock, isClockFixed } = this;
    if (!isClockFixed) clock.at = Date.parse(time ?? '') || undefined;
    clock.wasRead = false;
    const recorded = read();
    const finding = typeof recorded === 'string' ? skipped(recorded) : await this.options.judge(recorded);
    this.count(finding);
    if (clock.wasRead && !isClockFixed) {
      if (clock.at === undefined) this.count(skipped('noTime'));
      return;
    }
    if ((this.rememberedCharacters += key.length) > MAX_REMEMBERED_CHARACTERS) {
      this.findings.clear();
      this.rememberedCharacters = key.length;
    }
    this.findings.set(key, finding);
  }

  private count({ isReplayed, tally, unjudged }: Finding): undefined {
    if (isReplayed) this.requests++;
    if (tally) tally.count++;
    for (const why of unjudged) this.unjudged.set(why, (this.unjudged.get(why) ?? 0) + 1);
    const [first] = unjudged;
    if (first !== 'unreadable' && first !== 'otherLog' && first !== 'morePages') this.readable++;
    if (first === 'unreadable' && this.unreadableAt.length < MAX_EXAMPLES)
      this.unreadableAt.push(`${this.file}:${this.line}`);
    return undefined;
  }
}

/** The period as the JSON reports give it. */
export function describePeriod({ period }: Traffic): { from: string | null; to: string | null } {
  if (!period) return { from: null, to: null };
  return { from: new Date(period.from).toISOString(), to: new Date(period.to).toISOString() };
}
