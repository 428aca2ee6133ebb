import { startHttpServer } from './http-server.js';

/** Receives OTLP over HTTP in JSON. `env` points an exporter at it. */
export async function startOtlpReceiver() {
  const spans = [];
  const url = await startHttpServer(({ url: path, body }) => {
    if (path !== '/v1/traces') return [404, ''];
    spans.push(
      ...JSON.parse(body).resourceSpans.flatMap(({ scopeSpans }) => scopeSpans.flatMap((scope) => scope.spans)),
    );
    return [200, {}];
  });
  return {
    spans,
    env: { OTEL_EXPORTER_OTLP_ENDPOINT: url, OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json', OTEL_BSP_SCHEDULE_DELAY: '20' },
  };
}
