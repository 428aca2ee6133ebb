/** Takes log entries out of what CloudWatch, Cloud Logging, Azure Monitor and the audit webhook wrap them in. */
import { gunzipSync } from 'node:zlib';
import { PROXY_ANNOTATIONS } from '../../kubernetes/model/audit-annotations.js';
import { parseJson } from '../../support/json.js';
import { readAksRow } from './aks.js';
import { isObject, type Json, type LogEntry, objectAt, type Origin } from './entry.js';
import { readCloudLoggingEntry } from './gke.js';

/** An audit event holds the request and the response at most, and each of those has at most 3 MiB. */
export const MAX_RECORD_CHARACTERS = 16 * 1024 * 1024;
const MAX_DEPTH = 12;

/** The keys under which a list of records stands. */
export const LIST_KEYS = [
  // The audit webhook.
  'items',
  // CloudWatch: filter-log-events and get-log-events, a subscription, Logs Insights, and Kinesis.
  'events',
  'logEvents',
  'results',
  'Records',
  // Cloud Logging: entries.list, and a pull from Pub/Sub.
  'entries',
  'receivedMessages',
  // Azure Monitor: Event Hubs, and the query API.
  'records',
  'tables',
  'rows',
];
const NEXT_PAGE_KEYS = ['nextToken', 'NextToken', 'nextPageToken'];
/** What else CloudWatch puts beside its lists. In YAML these come as records of their own. */
const PAGE_KEYS = [...NEXT_PAGE_KEYS, 'searchedLogStreams', 'nextForwardToken', 'nextBackwardToken', 'statistics'];

/** The lines that `aws --output text` and `aws logs tail --format json` print beside the events. They come without their spaces. */
const AWS_TEXT_LINE = /^(SEARCHEDLOGSTREAMS|STATISTICS|RESULTS@(?!message)|Complete|[bf]\/\d|[\d-]+T[\d:.]+\+00:00)/;

/** Whether a reply says that it lacks records: a page is to come, or the query has not ended, failed or hit its limit. */
function isPartial(page: Json): boolean {
  const isUnfinished = typeof page.status === 'string' && page.status !== 'Complete';
  return NEXT_PAGE_KEYS.some((key) => page[key]) || isUnfinished || isObject(page.error);
}

/** Pub/Sub and Kinesis carry a record in base64, and CloudWatch gzips it first. */
function decode(base64: string): string | undefined {
  const bytes = Buffer.from(base64, 'base64');
  try {
    return (
      base64.startsWith('H4sI') ? gunzipSync(bytes, { maxOutputLength: MAX_RECORD_CHARACTERS }) : bytes
    ).toString();
  } catch {
    return undefined;
  }
}

/** The record that a cloud's envelope holds, as text or as an object. */
function contentOf(record: Json): unknown {
  if (record.field === '@message') return record.value;
  // Some of Azure's exports hold `properties` as JSON text.
  const properties = typeof record.properties === 'string' ? parseJson(record.properties) : record.properties;
  const content =
    record.message ?? record['@message'] ?? record.log_s ?? (isObject(properties) ? properties.log : undefined);
  if (content !== undefined) return content;
  const data = record.data ?? record.Data ?? objectAt(record, 'awslogs').data;
  return typeof data === 'string' ? decode(data) : undefined;
}

function isFromProxy(event: Json): boolean {
  return objectAt(event, 'annotations')[PROXY_ANNOTATIONS.forwarded] !== undefined;
}

/** Opens the records of one file. */
export class Envelopes {
  /** Azure's query API names a table's columns once, before its rows. */
  private columns: string[] | undefined;
  private entries: LogEntry[] = [];

  open(record: unknown): LogEntry[] {
    this.entries = [];
    this.add(record, 'apiserver', 0);
    return this.entries;
  }

  private add(value: unknown, origin: Origin, depth: number): void {
    if (depth > MAX_DEPTH) this.entries.push({ kind: 'unreadable' });
    else if (typeof value === 'string') this.addText(value, origin, depth);
    else if (Array.isArray(value)) this.addList(value, origin, depth);
    else if (isObject(value)) this.addObject(value, origin, depth);
    else this.entries.push({ kind: 'unreadable' });
  }

  /** A cloud keeps the control plane's other logs, which are plain text, in the same envelopes. */
  private addText(text: string, origin: Origin, depth: number): void {
    if (text.trimStart().startsWith('{')) this.add(parseJson(text), origin, depth + 1);
    else if (origin !== 'apiserver') this.entries.push({ kind: 'otherLog' });
    else if (text.startsWith('NEXTTOKEN')) this.entries.push({ kind: 'morePages' });
    else if (!AWS_TEXT_LINE.test(text)) this.entries.push({ kind: 'unreadable' });
  }

  private addList(list: readonly unknown[], origin: Origin, depth: number): void {
    const { columns } = this;
    if (columns) this.add(Object.fromEntries(columns.map((name, index) => [name, list[index]])), origin, depth + 1);
    else for (const item of list) this.add(item, origin, depth + 1);
  }

  private addObject(record: Json, origin: Origin, depth: number): void {
    if (typeof record.requestURI === 'string')
      this.entries.push({ kind: 'audit', json: record, origin: isFromProxy(record) ? 'proxy' : origin });
    else if (record.kind === 'authorization') this.entries.push({ kind: 'decision', json: record });
    else if (record.kind === 'authentication') this.entries.push({ kind: 'login' });
    // A late shadow's line repeats a request, and `kubectl logs` mixes in the bridge's ordinary log.
    else if (record.kind !== 'shadow' && typeof record.msg !== 'string') this.addEnvelope(record, origin, depth);
  }

  private addEnvelope(record: Json, origin: Origin, depth: number): void {
    const converted = readCloudLoggingEntry(record) ?? readAksRow(record);
    const content = converted ? undefined : contentOf(record);
    if (converted) this.entries.push(converted);
    else if (content !== undefined) this.add(content, 'enveloped', depth + 1);
    // Logs Insights gives each field of a row as an object, and only one of them is the event.
    else if (typeof record.field !== 'string') this.addPage(record, origin, depth);
  }

  private addPage(page: Json, origin: Origin, depth: number): void {
    if (Array.isArray(page.columns))
      this.columns = page.columns.map((column: unknown) => (isObject(column) ? String(column.name) : ''));
    const lists = LIST_KEYS.map((key) => page[key]).filter((list) => Array.isArray(list));
    for (const list of lists) for (const item of list) this.add(item, origin, depth + 1);
    const isPage = [...LIST_KEYS, ...PAGE_KEYS].some((key) => key in page);
    if (!isPage) this.entries.push({ kind: 'unreadable' });
    else if (isPartial(page)) this.entries.push({ kind: 'morePages' });
  }
}
