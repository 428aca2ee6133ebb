import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { startOtlpReceiver } from '../../support/otlp.js';
import { ProxyProcess } from '../../support/proxy-process.js';
import { bearer, startProxyBeforeMock, SWITCHED, upgradeTo } from '../../support/proxy.js';

const ANN = { headers: bearer('ann') };
const PODS = '/api/v1/pods';

test('on SIGTERM it turns not ready, finishes ordinary requests, and then ends its streams', async () => {
  const { proxy, upstream } = await startProxyBeforeMock({ kind: ProxyProcess });
  let finish;
  upstream.handle = (request, response) =>
    request.url === PODS ? (finish = () => response.end('done')) : response.flushHeaders();
  upstream.upgrade = (_, socket) => socket.write(SWITCHED);
  const [watch, tunnel, slow] = [
    await proxy.stream2(`${PODS}?watch=1`, ANN),
    await proxy.raw(upgradeTo('websocket')),
    proxy.send(PODS, ANN),
  ];
  await expect.poll(() => finish && tunnel.received).toContain('101');
  const exited = proxy.child.stop('SIGTERM');
  await expect.poll(async () => (await proxy.probe('/readyz')).code).toBe(503);
  expect([watch.stream.destroyed, tunnel.socket.destroyed]).toEqual([false, false]);
  finish();
  expect([(await slow).text, await exited]).toEqual(['done', 0]);
});

test('the trace has a span for each question, and continues into the apiserver', async () => {
  const { spans, env } = await startOtlpReceiver();
  const { proxy, upstream } = await startProxyBeforeMock({ kind: ProxyProcess, env });
  await proxy.send(PODS, ANN);
  await proxy.child.stop('SIGTERM');
  const root = spans.find(({ name }) => name === 'ProxyRequest');
  expect(upstream.requests[0].headers.traceparent).toBe(`00-${root.traceId}-${root.spanId}-01`);
  expect(spans.filter(({ parentSpanId }) => parentSpanId === root.spanId).map(({ name }) => name)).toEqual([
    'TokenReview',
    'SubjectAccessReview',
  ]);
});

test('check says that an allow grants nothing here', async () => {
  const { proxy } = await startProxyBeforeMock({ kind: ProxyProcess });
  expect(await proxy.command('check')).toMatchObject({
    status: 0,
    stdout: expect.stringContaining('an allow grants nothing'),
  });
});

test('the headers of answered requests do not pile up in memory', async () => {
  const { proxy } = await startProxyBeforeMock({ kind: ProxyProcess });
  const pid = proxy.child.process.pid;
  const residentMib = () => Number(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]) / 1024;
  const before = residentMib();
  const headers = { 'x-large': Array(3).fill('a'.repeat(62_000)) };
  for (let sent = 0; sent < 1200; sent++) await proxy.send(PODS, { headers });
  // They come to 213 MiB.
  expect(residentMib() - before).toBeLessThan(140);
});
