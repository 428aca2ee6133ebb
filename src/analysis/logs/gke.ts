/** Cloud Logging keeps no audit event, but an entry of its own. This rebuilds as much of the event as that holds. */
import { DECISION, REASON } from '../../kubernetes/model/audit-annotations.js';
import { isObject, type Json, type LogEntry, objectAt } from './entry.js';

const KUBERNETES_SERVICE = 'k8s.io';
/** The method of a request that is for no resource, such as `io.k8s.get`. */
const PATH_METHOD = /^io\.k8s\.\w+$/;
const VERSIONED_NAME = /^[^/]+\/v\d\w*\//;
const NEEDS_ESCAPE = /[^\w./:-]/;
const PERMISSION_DENIED = 7;
const UNAUTHENTICATED = 16;

/** Logs Explorer's CSV has a column for each field, named by its path. */
function fromColumns(row: Json): Json {
  const label = (name: string): unknown => row[`labels.${name}`] ?? row[`labels."${name}"`];
  const payload = (path: string): unknown => row[`protoPayload.${path}`] || undefined;
  const flag = (path: string): boolean => String(row[path]).toLowerCase() === 'true';
  return {
    timestamp: row.timestamp,
    labels: { [DECISION]: label(DECISION) || undefined, [REASON]: label(REASON) },
    operation: { id: row['operation.id'], first: flag('operation.first'), last: flag('operation.last') },
    protoPayload: {
      serviceName: payload('serviceName'),
      methodName: payload('methodName'),
      resourceName: payload('resourceName'),
      status: { code: payload('status.code') },
      authenticationInfo: {
        principalEmail: payload('authenticationInfo.principalEmail'),
        authoritySelector: payload('authenticationInfo.authoritySelector'),
      },
    },
  };
}

/** A sink to BigQuery renames the payload and the labels, and writes its times with a space. */
function fromBigQuery(row: Json): Json {
  const labels = objectAt(row, 'labels');
  return {
    timestamp: String(row.timestamp).replace(/^(\S+) ([\d:.]+)( UTC)?$/, '$1T$2Z'),
    labels: { [DECISION]: labels.authorization_k8s_io_decision, [REASON]: labels.authorization_k8s_io_reason },
    operation: row.operation,
    protoPayload: row.protopayload_auditlog,
  };
}

/** `core/v1/pods` is `/api/v1/pods`, and `apps/v1/deployments` is `/apis/apps/v1/deployments`. */
function pathOf(methodName: string, resourceName: string): string | undefined {
  const name = NEEDS_ESCAPE.test(resourceName)
    ? resourceName.replace(/[^/]+/g, (segment) => Buffer.from(segment).toString('hex').replace(/../g, '%$&'))
    : resourceName;
  if (PATH_METHOD.test(methodName)) return name.startsWith('/') ? name : `/${name}`;
  if (!VERSIONED_NAME.test(resourceName)) return undefined;
  return resourceName.startsWith('core/') ? `/api${name.slice(name.indexOf('/'))}` : `/apis/${name}`;
}

function decisionOf(labels: Json, { authorizationInfo }: Json): unknown {
  const check: unknown = Array.isArray(authorizationInfo) ? authorizationInfo[0] : undefined;
  return labels[DECISION] ?? (isObject(check) ? (check.granted === true ? 'allow' : 'forbid') : undefined);
}

function toEvent(entry: Json): LogEntry {
  const payload = objectAt(entry, 'protoPayload');
  const { serviceName, methodName, resourceName } = payload;
  if ((serviceName ?? KUBERNETES_SERVICE) !== KUBERNETES_SERVICE) return { kind: 'otherLog' };
  if (typeof methodName !== 'string') return { kind: 'unreadable' };
  const requestURI = pathOf(methodName, typeof resourceName === 'string' ? resourceName : '');
  if (requestURI === undefined) return { kind: 'unreadable' };
  const { principalEmail, authoritySelector } = objectAt(payload, 'authenticationInfo');
  const labels = objectAt(entry, 'labels');
  const operation = objectAt(entry, 'operation');
  const status = Number(objectAt(payload, 'status').code);
  const json = {
    auditID: operation.id,
    stage: operation.first === true && operation.last !== true ? 'ResponseStarted' : 'ResponseComplete',
    stageTimestamp: entry.timestamp,
    verb: methodName.slice(methodName.lastIndexOf('.') + 1),
    requestURI,
    user: { username: principalEmail ?? '' },
    impersonatedUser: authoritySelector ? { username: authoritySelector } : undefined,
    requestObject: payload.request,
    responseStatus: { code: status === PERMISSION_DENIED ? 403 : status === UNAUTHENTICATED ? 401 : undefined },
    annotations: { [DECISION]: decisionOf(labels, payload), [REASON]: labels[REASON] ?? undefined },
  };
  return { kind: 'audit', json, origin: 'gke' };
}

/** Undefined for a record that is not Cloud Logging's. */
export function readCloudLoggingEntry(record: Json): LogEntry | undefined {
  if (record.protoPayload !== undefined) return toEvent(record);
  if (record.protopayload_auditlog !== undefined) return toEvent(fromBigQuery(record));
  if (record['protoPayload.methodName'] !== undefined) return toEvent(fromColumns(record));
  return record.logName === undefined ? undefined : { kind: 'otherLog' };
}
