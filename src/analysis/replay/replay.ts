import { UserError } from '../../support/errors.js';
import { parseJson } from '../../support/json.js';
import type { Simulation } from '../simulation.js';
import { compare, type Difference } from './compare.js';
import { DECISION, type Gap, readAuditEvent, readDecisionLine, REASON, type Recorded } from './recorded.js';

const MAX_REMEMBERED_CHARACTERS = 32 * 1024 * 1024;
const MAX_OPEN_STREAMS = 200_000;
const MAX_EXAMPLES = 5;
/** Parameters that differ from one request to the next, and that no authorizer is told. */
const VOLATILE = /(?<=[?&])(?:resourceVersion|continue|timeout)=[\w.%-]*|(?<=[?&]timeoutSeconds=\d)\d{1,8}(?=&|$)/g;

export interface Change extends Omit<Difference, 'check'> {
  user: string;
  verb: string;
  apiGroup: string;
  /** Empty for a request that is for a `path`. */
  resource: string;
  subresource: string;
  namespace: string;
  path?: string | undefined;
  count: number;
}

/** Why a line was not replayed, or was replayed with a gap. */
export type Unjudged = Gap | 'unreadable' | 'login' | 'noDecision' | 'recordedFailure' | 'oddUrl';

/** What one distinct question comes to. */
interface Finding {
  isReplayed: boolean;
  change: Change | undefined;
  unjudged: readonly Unjudged[];
}

type Json = Record<string, unknown>;

function isObject(value: unknown): value is Json {
  return typeof value === 'object' && value !== null;
}

function userKey(user: unknown): string {
  return isObject(user) ? JSON.stringify([user.username, user.uid, user.groups, user.extra]) : '';
}

const skipped = (why: Unjudged): Finding => ({ isReplayed: false, change: undefined, unjudged: [why] });

/** Takes log lines one by one, and keeps the counts and the changes. Each distinct question is judged once. */
export class Replay {
  requests = 0;
  /** Lines that are one of the two logs', replayed or not. */
  readable = 0;
  readonly changes = new Map<string, Change>();
  readonly unjudged = new Map<Unjudged, number>();
  readonly unreadableAt: string[] = [];
  /** The results that decision-log lines had. */
  readonly loggedResults = new Set<unknown>();
  private readonly findings = new Map<string, Finding>();
  private rememberedCharacters = 0;
  /** Long requests that were counted when their response started. */
  private readonly openStreams = new Set<string>();

  constructor(
    private readonly simulation: Simulation,
    private readonly against: Simulation | undefined,
  ) {}

  /** `place` names the line. It returns a promise only for a question that is new, which keeps repeats cheap. */
  take(line: string | undefined, place: () => string): Promise<void> | undefined {
    // This also drops a byte-order mark, which files that were joined can have on any line.
    const text = line?.trim();
    if (text === '') return undefined;
    return this.takeObject(text === undefined ? undefined : parseJson(text), place);
  }

  private takeObject(json: unknown, place: () => string): Promise<void> | undefined {
    if (!isObject(json)) return this.count(skipped('unreadable'), place);
    if (typeof json.requestURI === 'string') return this.takeEvent(json, json.requestURI, place);
    // An audit webhook gets its events in lists.
    if (json.kind === 'EventList' && Array.isArray(json.items)) return this.takeAll(json.items, place);
    if (json.kind === 'authentication') return this.count(skipped('login'), place);
    // A late shadow's line repeats a request, and `kubectl logs` mixes in the ordinary log.
    if (json.kind === 'shadow' || typeof json.msg === 'string') return undefined;
    if (json.kind !== 'authorization') return this.count(skipped('unreadable'), place);
    this.loggedResults.add(json.result);
    const { user, uid, groups, extra, omittedExtras, request, result } = json;
    const key = JSON.stringify([user, uid, groups, extra, omittedExtras, request, result, json.auditId === undefined]);
    const known = this.findings.get(key);
    return known ? this.count(known, place) : this.judgeNew(key, json.time, () => readDecisionLine(json), place);
  }

  private async takeAll(items: readonly unknown[], place: () => string): Promise<void> {
    for (const item of items) await this.takeObject(item, place);
  }

  private takeEvent(event: Json, uri: string, place: () => string): Promise<void> | undefined {
    if (!this.isFirstWithDecision(event, uri)) return undefined;
    const { annotations, responseStatus } = event;
    if (!isObject(annotations) || annotations[DECISION] === undefined) return this.count(skipped('noDecision'), place);
    const code = isObject(responseStatus) ? responseStatus.code : undefined;
    const target = uri.includes('?') ? uri.replace(VOLATILE, '') : uri;
    const outcome = `${annotations[DECISION] === 'allow'} ${code === 201 || code === 403 ? code : 0} ${String(annotations[REASON]).slice(0, 5)}`;
    const key = `${outcome} ${String(event.verb)} ${target} ${userKey(event.user)}${userKey(event.impersonatedUser)}`;
    const known = this.findings.get(key);
    if (known) return this.count(known, place);
    return this.judgeNew(
      key,
      event.requestReceivedTimestamp,
      () => readAuditEvent(event, this.simulation.front),
      place,
    );
  }

  /** A request has an event for each stage. Clients choose `auditID`, so that alone does not identify one. */
  private isFirstWithDecision(event: Json, uri: string): boolean {
    const { stage } = event;
    if (stage !== 'RequestReceived' && stage !== 'ResponseStarted' && this.openStreams.size === 0) return true;
    const key = `${String(event.auditID)} ${String(event.requestReceivedTimestamp)} ${uri.slice(0, 200)}`;
    if (stage === 'ResponseStarted') {
      // With no room to remember it, it is counted when it completes.
      if (this.openStreams.size < MAX_OPEN_STREAMS) return this.openStreams.add(key).has(key);
    } else if (stage !== 'RequestReceived' && !this.openStreams.delete(key)) return true;
    this.readable++;
    return false;
  }

  private async judgeNew(
    key: string,
    time: unknown,
    read: () => Recorded | undefined,
    place: () => string,
  ): Promise<void> {
    const { clock } = this.simulation;
    clock.at = Date.parse(String(time)) || undefined;
    clock.wasRead = false;
    const finding = await this.judge(read);
    this.count(finding, place);
    if (clock.wasRead) return;
    if ((this.rememberedCharacters += key.length) > MAX_REMEMBERED_CHARACTERS) {
      this.findings.clear();
      this.rememberedCharacters = key.length;
    }
    this.findings.set(key, finding);
  }

  private async judge(read: () => Recorded | undefined): Promise<Finding> {
    let recorded: Recorded | undefined;
    try {
      recorded = read();
    } catch (error) {
      if (error instanceof UserError) return skipped('oddUrl');
      throw error;
    }
    if (!recorded) return skipped('unreadable');
    const { baseline } = recorded;
    if (!this.against && baseline.log === 'decision' && baseline.result === 'failure')
      return skipped('recordedFailure');
    const difference = await compare(recorded, this.simulation, this.against);
    return { isReplayed: true, change: difference && this.groupOf(difference), unjudged: recorded.gaps };
  }

  private groupOf({ check: { user, resource, nonResource }, ...difference }: Difference): Change {
    const { verb = nonResource?.verb ?? '', apiGroup = '', subresource = '', namespace = '' } = resource ?? {};
    const what = {
      verb,
      apiGroup,
      resource: resource?.resource ?? '',
      subresource,
      namespace,
      path: nonResource?.path,
    };
    const change = { user: user?.username ?? '', ...what, ...difference, count: 0 };
    const key = JSON.stringify(change);
    if (!this.changes.has(key)) this.changes.set(key, change);
    return this.changes.get(key) ?? change;
  }

  private count({ isReplayed, change, unjudged }: Finding, place: () => string): undefined {
    if (isReplayed) this.requests++;
    if (change) change.count++;
    for (const why of unjudged) this.unjudged.set(why, (this.unjudged.get(why) ?? 0) + 1);
    if (unjudged[0] !== 'unreadable') this.readable++;
    else if (this.unreadableAt.length < MAX_EXAMPLES) this.unreadableAt.push(place());
    return undefined;
  }
}
