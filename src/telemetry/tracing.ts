import type { SpanExporter } from '@opentelemetry/sdk-trace-base';
import { ConnectionPool } from '../net/connection-pool.js';
import { loadTls } from '../net/tls-files.js';
import { type ClientTls, tlsConnectOptions } from '../net/tls-options.js';
import { messageOf } from '../support/errors.js';
import type { Log } from '../support/log.js';
import type { Tracer } from '../wire/trace.js';

/** The setting for traces, or else the one for all signals. */
function otlpSetting(name: string): string | undefined {
  const { env } = process;
  return env[`OTEL_EXPORTER_OTLP_TRACES_${name}`]?.trim() || env[`OTEL_EXPORTER_OTLP_${name}`]?.trim() || undefined;
}

async function overHttp(protocol: string, tls: ClientTls): Promise<SpanExporter> {
  const { OTLPTraceExporter } = await (protocol === 'http/json'
    ? import('@opentelemetry/exporter-trace-otlp-http')
    : import('@opentelemetry/exporter-trace-otlp-proto'));
  const { agents } = new ConnectionPool({ tls });
  return new OTLPTraceExporter({ httpAgentOptions: (scheme) => (scheme === 'https:' ? agents.https : agents.http) });
}

async function overGrpc(tls: ClientTls | undefined): Promise<SpanExporter> {
  const { OTLPTraceExporter } = await import('@opentelemetry/exporter-trace-otlp-grpc');
  const { credentials } = await import('@grpc/grpc-js');
  return new OTLPTraceExporter({
    credentials: tls
      ? credentials.createFromSecureContext(tlsConnectOptions('', tls).secureContext)
      : credentials.createInsecure(),
  });
}

/** An exporter that trusts, and over HTTP uses proxies, as the bridge's other clients do. */
async function createExporter(protocol: string): Promise<SpanExporter> {
  const endpoint = otlpSetting('ENDPOINT')?.toLowerCase() ?? 'http://';
  const isSecure = endpoint.includes('://')
    ? endpoint.startsWith('https://')
    : otlpSetting('INSECURE')?.toLowerCase() !== 'true';
  const files = {
    ca: otlpSetting('CERTIFICATE'),
    cert: otlpSetting('CLIENT_CERTIFICATE'),
    key: otlpSetting('CLIENT_KEY'),
  };
  const tls = isSecure ? (await loadTls(files)).pem : undefined;
  return protocol === 'grpc' ? overGrpc(tls) : overHttp(protocol, tls ?? {});
}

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
