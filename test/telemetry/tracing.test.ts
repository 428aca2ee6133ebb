import { readdirSync, readFileSync } from 'node:fs';
import { createSecureServer } from 'node:http2';
import { join } from 'node:path';
import * as grpc from '@grpc/grpc-js';
import { expect, test } from 'vitest';
import { listen } from '../../src/net/listen.js';
import { createCa, issueLeaf } from '../../src/setup/pki.js';
import { writeFiles } from '../../src/setup/write-files.js';
import { startBridge } from '../support/bridge.js';
import { onCleanup, tempDir } from '../support/cleanup.js';
import { startHttpServer } from '../support/http-server.js';
import { never } from '../support/load.js';
import { onePlugin } from '../support/local-bridge.js';
import { startOtlpReceiver } from '../support/otlp.js';
import { startPluginProcess } from '../support/plugin-processes.js';
import { socketAddress } from '../support/plugins.js';
import { accessReview } from '../support/webhook-client.js';

const EMPTY = { plugins: {}, authorization: [] };

async function setUp(transport, env = {}) {
  const [receiver, endpoint] = [await startOtlpReceiver(), socketAddress()];
  await startPluginProcess('traced', endpoint, { env: receiver.env });
  const bridge = await startBridge(onePlugin({ endpoint, transport: transport === 'unary' ? transport : 'auto' }), {
    env: { ...receiver.env, ...env },
  });
  await expect.poll(async () => (await bridge.command('status')).stdout).toContain(transport);
  return { bridge, spans: receiver.spans };
}

test.each(['stream', 'unary'])('one trace spans the bridge and a plugin in another process (%s)', async (transport) => {
  const { bridge, spans } = await setUp(transport);
  await bridge.decide('ann');
  await expect.poll(() => spans).toHaveLength(3);
  const [review, call, own] = ['SubjectAccessReview', 'authorize test', 'look up policy'].map((name) =>
    spans.find((span) => span.name === name),
  );
  expect(review.parentSpanId).toBeUndefined();
  expect([call, own]).toMatchObject([
    { traceId: review.traceId, parentSpanId: review.spanId },
    { traceId: review.traceId, parentSpanId: call.spanId },
  ]);
  await expect.poll(() => bridge.decisions).toMatchObject([{ traceId: review.traceId }]);
});

test("sampling follows the standard variables, a caller's trace is honoured, and SIGTERM flushes", async () => {
  const { bridge, spans } = await setUp('stream', {
    OTEL_TRACES_SAMPLER: 'parentbased_traceidratio',
    OTEL_TRACES_SAMPLER_ARG: '0',
    OTEL_BSP_SCHEDULE_DELAY: '600000',
  });
  const traceId = 'ab'.repeat(16);
  await bridge.decide('unsampled');
  await bridge.post('/authorize', accessReview({ resourceAttributes: {} }), {
    traceparent: `00-${traceId}-${'cd'.repeat(8)}-01`,
  });
  expect(await bridge.child.stop('SIGTERM')).toBe(0);
  await expect.poll(() => spans.map((span) => span.traceId)).toEqual([traceId, traceId, traceId]);
});

test('spans also go as protobuf, the default, and over gRPC', async () => {
  const received = [];
  const url = await startHttpServer(({ headers, body }) => (received.push([headers['content-type'], body]), [200, '']));
  const server = new grpc.Server();
  const same = (bytes) => bytes;
  server.register(
    '/opentelemetry.proto.collector.trace.v1.TraceService/Export',
    ({ request }, reply) => (received.push(['grpc', request]), reply(null, Buffer.alloc(0))),
    same,
    same,
    'unary',
  );
  const port = await new Promise((resolve) =>
    server.bindAsync('127.0.0.1:0', grpc.ServerCredentials.createInsecure(), (_, bound) => resolve(bound)),
  );
  onCleanup(() => server.forceShutdown());

  for (const env of [
    { OTEL_EXPORTER_OTLP_ENDPOINT: url },
    { OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${port}`, OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc' },
  ]) {
    const bridge = await startBridge(EMPTY, { env });
    await bridge.decide('ann');
    await bridge.child.stop('SIGTERM');
  }
  expect(received.map(([type, body]) => [type, body.includes('SubjectAccessReview')])).toEqual([
    ['application/x-protobuf', true],
    ['grpc', true],
  ]);
});

test.each([
  [{ OTEL_TRACES_EXPORTER: 'console' }, 'OTEL_TRACES_EXPORTER', true],
  [{ OTEL_TRACES_EXPORTER: 'zipkin, OTLP' }, 'zipkin', true],
  [{ OTEL_EXPORTER_OTLP_PROTOCOL: 'http' }, 'OTEL_EXPORTER_OTLP_PROTOCOL', true],
  [{ OTEL_TRACES_SAMPLER: 'sometimes', OTEL_EXPORTER_OTLP_TIMEOUT: 'soon' }, 'OTEL_TRACES_SAMPLER', true],
  [
    { OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: 'https://127.0.0.1:1', OTEL_EXPORTER_OTLP_CERTIFICATE: 'gone' },
    'tracing is off',
    false,
  ],
])('%j gives a warning, and the bridge serves', async (env, warning, exports) => {
  const receiver = await startHttpServer(() => (received++, [200, '']));
  let received = 0;
  const bridge = await startBridge(EMPTY, { env: { OTEL_EXPORTER_OTLP_ENDPOINT: receiver, ...env } });
  await bridge.decide('ann');
  await bridge.child.stop('SIGTERM');
  expect(bridge.child.output).toContain(warning);
  expect(received > 0).toBe(exports);
});

test.each(['http/protobuf', 'grpc'])('a collector is reached over TLS with %s', async (protocol) => {
  const [ca, dir, paths] = [await createCa('ca'), tempDir(), []];
  const leaf = await issueLeaf(ca, { commonName: 'collector', hosts: ['localhost'] });
  const server = createSecureServer({ ...leaf, allowHTTP1: true }, (request, response) => {
    paths.push(request.url);
    response.end();
  });
  const { port } = await listen(server, { host: '127.0.0.1', port: 0 });
  onCleanup(() => void server.close());
  await writeFiles(dir, { ca: ca.cert });
  const env = {
    OTEL_EXPORTER_OTLP_ENDPOINT: `https://localhost:${port}`,
    OTEL_EXPORTER_OTLP_PROTOCOL: protocol,
    OTEL_BSP_SCHEDULE_DELAY: '1',
    SSL_CERT_FILE: join(dir, 'ca'),
  };
  await (await startBridge(EMPTY, { env })).decide('ann');
  await expect.poll(() => paths[0]).toMatch(/v1.[tT]race/);
});

test('a collector that never answers holds up neither reviews nor shutdown', async () => {
  let exports = 0;
  const url = await startHttpServer(() => (exports++, never()));
  const bridge = await startBridge(EMPTY, {
    env: {
      OTEL_EXPORTER_OTLP_ENDPOINT: url,
      OTEL_BSP_SCHEDULE_DELAY: '1',
      OTEL_EXPORTER_OTLP_TIMEOUT: '600000',
      OTEL_BSP_EXPORT_TIMEOUT: '600000',
    },
  });
  await expect.poll(async () => (await bridge.decide('ann'), exports)).toBeGreaterThan(0);
  expect([await bridge.decide('ann'), await bridge.child.stop('SIGTERM')]).toEqual(['no_opinion', 0]);
});

test('with no exporter, nothing of OpenTelemetry is loaded', async () => {
  // V8's coverage report names every script that the process loaded.
  const reports = tempDir();
  const bridge = await startBridge(onePlugin({ endpoint: socketAddress() }), {
    env: { NODE_V8_COVERAGE: reports },
    ready: false,
  });
  await bridge.decide('ann');
  await bridge.child.stop('SIGTERM');
  const scripts = readdirSync(reports).flatMap((name) => JSON.parse(readFileSync(join(reports, name), 'utf8')).result);
  const files = scripts.map(({ url }) => url).filter((url) => url.startsWith('file:'));
  // The bundle marks where each part of it came from.
  const from = (name) => files.filter((url) => readFileSync(new URL(url), 'utf8').includes(`// node_modules/${name}/`));
  expect(from('@grpc')).not.toEqual([]);
  expect(from('@opentelemetry')).toEqual([]);
});
