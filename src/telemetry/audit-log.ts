import { defineCounter } from '../support/metrics.js';
import type { StatusBoard } from '../support/status-board.js';
import { RecordFile } from './record-file.js';

const dropped = defineCounter(
  'audit_log_dropped_total',
  "Events of the proxy's audit log dropped because the file was slow or full.",
).with({});

/** The file to which the proxy writes its audit events. */
export function createAuditLog(board: StatusBoard): RecordFile {
  return new RecordFile({ name: 'audit log', key: 'proxy.auditLog.file', dropped }, board);
}
