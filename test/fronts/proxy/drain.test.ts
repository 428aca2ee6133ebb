import { once } from 'node:events';
import { expect, test } from 'vitest';
import { alertsDuring } from '../../support/proxy-alerts.js';
import { ProxyProcess } from '../../support/proxy-process.js';
import { bearer, startProxyBeforeMock, SWITCHED, upgradeTo } from '../../support/proxy.js';

/** A proxy that has been told to stop, and has ended a watch, while a tunnel that echoes was open. */
async function stopWithTunnel(drain) {
  const { proxy, upstream } = await startProxyBeforeMock({
    kind: ProxyProcess,
    config: { proxy: { drain, recheck: '50ms', auditLog: { file: 'audit.jsonl' } } },
  });
  upstream.handle = (_, response) => response.flushHeaders();
  upstream.upgrade = (_, socket) => socket.write(SWITCHED.replace('websocket', 'SPDY/3.1')) && socket.pipe(socket);
  const watch = await proxy.stream2('/api/v1/pods?watch=1', { headers: bearer('ann') });
  const tunnel = await proxy.raw(upgradeTo('SPDY/3.1'));
  await expect.poll(() => tunnel.received).toContain('101');
  const exited = proxy.child.stop('SIGTERM');
  await once(watch.stream.resume(), 'close').catch(() => undefined);
  const lastEvent = () => proxy.linesOf('audit.jsonl').at(-1);
  return { proxy, tunnel, exited, lastEvent };
}

test('a tunnel outlives the watches, and the proxy exits when it closes', async () => {
  const { proxy, tunnel, exited, lastEvent } = await stopWithTunnel('1h');
  expect(await proxy.probe('/readyz/serving')).toMatchObject({ code: 503, text: expect.stringMatching(/shutting/) });
  // Each recheck is two decisions, and these take longer than the proxy waits for any other connection.
  const enough = proxy.decisions.length + 80;
  await expect.poll(() => proxy.decisions.length, { timeout: 30_000 }).toBeGreaterThan(enough);
  tunnel.socket.write('still here');
  await expect.poll(() => tunnel.received).toContain('still here');
  tunnel.socket.end();
  expect(await exited).toBe(0);
  expect(lastEvent()).toMatchObject({ stage: 'ResponseComplete', responseStatus: { code: 101 } });
});

test('a replica that drains raises no alert', async () => {
  const { proxy, tunnel, exited } = await stopWithTunnel('1h');
  expect(await alertsDuring(proxy, () => undefined)).toEqual([]);
  tunnel.socket.end();
  await exited;
});

test('a deny still ends a tunnel that drains', async () => {
  const { proxy, exited, lastEvent } = await stopWithTunnel('1h');
  await proxy.write({
    'rules.yaml': { rules: [{ effect: 'deny', users: ['ann'], actions: ['exec'], reason: 'out' }] },
  });
  expect(await exited).toBe(0);
  expect(lastEvent().annotations['kube-auth-bridge.io/ended']).toMatch(/: out$/);
});

test('a tunnel ends when the time is up, and its end is logged', async () => {
  const { exited, lastEvent } = await stopWithTunnel('1500ms');
  expect(await exited).toBe(0);
  expect(lastEvent()).toMatchObject({
    objectRef: { subresource: 'exec' },
    annotations: { 'kube-auth-bridge.io/ended': 'the proxy is shutting down' },
  });
});
