import type { SpanExporter } from '@opentelemetry/sdk-trace-base';
import { ConnectionPool } from '../net/connection-pool.js';
import { loadTls } from '../net/tls-files.js';
import { tlsConnectOptions, type ClientTls } from '../net/tls-options.js';

/** The setting for traces, or else the one for all signals. */
export function otlpSetting(name: string): string | undefined {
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
export async function createExporter(protocol: string): Promise<SpanExporter> {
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
