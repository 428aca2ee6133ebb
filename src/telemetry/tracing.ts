import { UserError } from '../support/errors.js';
import type { Log } from '../support/log.js';
import type { Tracer } from '../wire/trace.js';

const EXPORTERS = new Map([
  ['http/protobuf', async () => new (await import('@opentelemetry/exporter-trace-otlp-proto')).OTLPTraceExporter()],
  ['http/json', async () => new (await import('@opentelemetry/exporter-trace-otlp-http')).OTLPTraceExporter()],
  ['grpc', async () => new (await import('@opentelemetry/exporter-trace-otlp-grpc')).OTLPTraceExporter()],
]);

function setting(name: string): string | undefined {
  return process.env[name]?.trim().toLowerCase() || undefined;
}

/** Reads the standard OTEL_* variables. Unless they ask for an exporter, nothing of OpenTelemetry is loaded. */
export async function startTracing(log: Log): Promise<Tracer | undefined> {
  const endpoint = setting('OTEL_EXPORTER_OTLP_TRACES_ENDPOINT') ?? setting('OTEL_EXPORTER_OTLP_ENDPOINT');
  const exporter = setting('OTEL_TRACES_EXPORTER') ?? (endpoint ? 'otlp' : 'none');
  if (exporter === 'none' || setting('OTEL_SDK_DISABLED') === 'true') return undefined;
  if (exporter !== 'otlp')
    throw new UserError(`OTEL_TRACES_EXPORTER is ${JSON.stringify(exporter)}; set it to otlp or none`);

  const protocol =
    setting('OTEL_EXPORTER_OTLP_TRACES_PROTOCOL') ?? setting('OTEL_EXPORTER_OTLP_PROTOCOL') ?? 'http/protobuf';
  const createExporter = EXPORTERS.get(protocol);
  if (!createExporter) {
    throw new UserError(
      `OTEL_EXPORTER_OTLP_PROTOCOL is ${JSON.stringify(protocol)}; set it to one of ${[...EXPORTERS.keys()].join(', ')}`,
    );
  }
  const { createTracer } = await import('./otel-tracer.js');
  return createTracer(await createExporter(), log);
}
