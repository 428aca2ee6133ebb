import { messageOf } from '../support/errors.js';
import type { Log } from '../support/log.js';
import type { Tracer } from '../wire/trace.js';
import { createExporter, otlpSetting } from './otlp-exporter.js';

const DEFAULT_PROTOCOL = 'http/protobuf';
const PROTOCOLS = [DEFAULT_PROTOCOL, 'http/json', 'grpc'];

function wantsExport(log: Log): boolean {
  const names = (process.env.OTEL_TRACES_EXPORTER ?? '').split(',').map((name) => name.trim().toLowerCase());
  for (const name of names.filter((name) => !['', 'otlp', 'none'].includes(name))) {
    log.warn(`OTEL_TRACES_EXPORTER names ${JSON.stringify(name)}, which is ignored; set it to otlp or none`);
  }
  return names.includes('otlp') || (!names.includes('none') && otlpSetting('ENDPOINT') !== undefined);
}

function chooseProtocol(log: Log): string {
  const protocol = otlpSetting('PROTOCOL')?.toLowerCase() ?? DEFAULT_PROTOCOL;
  if (PROTOCOLS.includes(protocol)) return protocol;
  log.warn(
    `OTEL_EXPORTER_OTLP_PROTOCOL is ${JSON.stringify(protocol)}, so ${DEFAULT_PROTOCOL} is used; set it to one of ${PROTOCOLS.join(', ')}`,
  );
  return DEFAULT_PROTOCOL;
}

/**
 * Reads the standard OTEL_* variables. Unless they ask for an exporter, nothing of OpenTelemetry is loaded. A bad setting
 * gives a warning, and never stops the bridge.
 */
export async function startTracing(log: Log): Promise<Tracer | undefined> {
  if (process.env.OTEL_SDK_DISABLED?.trim().toLowerCase() === 'true' || !wantsExport(log)) return undefined;
  try {
    const { createTracer } = await import('./otel-tracer.js');
    return await createTracer(() => createExporter(chooseProtocol(log)), log);
  } catch (error) {
    log.warn({ problem: messageOf(error) }, 'tracing is off; correct the OTEL_* variables');
    return undefined;
  }
}
