import { closeSync, constants, openSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { allow, deny, noOpinion, PluginState } from '../../src/sdk/index.js';
import { LineSink } from '../../src/support/line-sink.js';
import { startBridge, TestBridge } from '../support/bridge.js';
import { onCleanup, tempDir } from '../support/cleanup.js';
import { onePlugin } from '../support/local-bridge.js';
import { startOtlpReceiver } from '../support/otlp.js';
import { startRawPlugin, startSdkPlugin } from '../support/plugins.js';
import { run } from '../support/processes.js';
import { fromDebian } from '../support/toolsets.js';
import { tokenReview } from '../support/webhook-client.js';

const promtool = `${await fromDebian('servers')}/usr/bin/promtool`;

const ANSWERS = { ann: allow('fine'), bob: deny('not "bob"'), cy: noOpinion() };

async function decideAll(settings) {
  const plugin = await startSdkPlugin({
    state: new PluginState({ revision: 'r1' }),
    authorize: ({ user }) => ANSWERS[user.username],
  });
  const bridge = await startBridge(onePlugin({ endpoint: plugin.address }, settings));
  for (const user of ['ann', 'bob', 'cy', 'line\nbreak'])
    await bridge.decide(user, { verb: 'get', resource: 'pods', namespace: 'private-name' }, ['dev']);
  return bridge;
}

test('the decision log has one line for each review', async () => {
  const bridge = await decideAll({});
  await expect
    .poll(() => bridge.decisions.map(({ user, result }) => `${user} ${result}`))
    .toEqual(['ann allow', 'bob deny', 'cy no_opinion', 'line\nbreak failure']);
  expect(bridge.decisions[1]).toEqual({
    time: expect.stringMatching(/^\d{4}-.*Z$/),
    requestId: expect.stringMatching(/^[\da-f-]{36}$/),
    kind: 'authorization',
    user: 'bob',
    groups: ['dev'],
    request: { verb: 'get', resource: 'pods', namespace: 'private-name' },
    result: 'deny',
    plugin: 'test',
    revision: 'r1',
    reason: 'not "bob"',
    durationMs: expect.any(Number),
  });
});

test('it can be limited to refusals and failures, on standard output', async () => {
  const bridge = await decideAll({ decisionLog: { file: '-', include: 'refusals' } });
  await expect
    .poll(() => bridge.logs.filter(({ result }) => result).map(({ result }) => result))
    .toEqual(['deny', 'failure']);
});

test.each(['full', 'stalled'])(
  'a %s file drops lines, counts them, and blocks neither reviews nor shutdown',
  async (state) => {
    const bridge = await TestBridge.prepare();
    const file = state === 'full' ? '/dev/full' : join(bridge.dir, 'pipe');
    if (state === 'stalled') {
      await run('mkfifo', [file]);
      const reader = openSync(file, constants.O_RDONLY | constants.O_NONBLOCK);
      onCleanup(() => closeSync(reader));
    }
    await bridge.configure({ plugins: {}, authorization: [], decisionLog: { file } });
    await bridge.start();
    for (let index = 0; index < 12; index++) expect(await bridge.decide('x'.repeat(1_000_000))).toBe('no_opinion');
    expect(await bridge.metric('decision_log_dropped_total')).toBeGreaterThan(0);
    expect(await bridge.child.stop('SIGTERM')).toBe(0);
  },
);

test('in a burst past the buffer, each line is either written whole or counted as dropped', async () => {
  const [file, line, total] = [join(tempDir(), 'lines'), `${'é'.repeat(100)}\n`, 50_001];
  let dropped = 0;
  const sink = new LineSink(openSync(file, 'w'), { batchLength: 4096, onDrop: (lines) => (dropped += lines) });
  for (let index = 0; index < total; index++) sink.write(line);
  await expect.poll(() => statSync(file).size / Buffer.byteLength(line) + dropped).toBe(total);
  await sink.close();
  expect(dropped).toBeGreaterThan(0);
  expect(readFileSync(file, 'utf8').replaceAll(line, '')).toBe('');
});

test('promtool accepts the metrics, which hold no text from a request', async () => {
  const bridge = await decideAll({});
  await bridge.post('/authorize', 'junk');
  const { text } = await bridge.probe('/metrics');
  expect(await run(promtool, ['check', 'metrics'], { input: text })).toMatchObject({ status: 0 });
  expect(text.split('\n').filter((line) => !/^(# \w+ )?kube_auth_bridge_|^$/.test(line))).toEqual([]);
  expect(text).not.toMatch(/bob|private-name/);
  expect(await bridge.metric('reviews_total', { kind: 'authorization', result: 'deny' })).toBe(1);
  expect(await bridge.metric('review_failures_total', { cause: 'plugin_error' })).toBe(1);
  expect(await bridge.metric('plugin_call_duration_seconds_count', { plugin: 'test' })).toBe(4);
  expect(await bridge.metric('certificate_expiry_timestamp_seconds', { certificate: 'cert' })).toBeGreaterThan(
    Date.now() / 1000,
  );
});

test.each(['auto', 'unary'])(
  'a canary token shows nowhere, whatever a careless plugin does with it (%s)',
  async (transport) => {
    const CANARY = 'c4n4ry-5ecret';
    const results = {
      reason: (token) => ({ response: { outcome: 3, reason: `bad ${token}`, revision: token } }),
      split: (token) => ({ response: { outcome: 3, reason: `${token.slice(0, 5)}\0${token.slice(5)}` } }),
      cut: (token) => ({ response: { outcome: 3, reason: `${'x'.repeat(1010)}${token}` } }),
      guard: (token) => ({ response: { outcome: 1, user: { username: `system:${token}` } } }),
      unknown: (token) => ({ response: { outcome: 9, reason: token } }),
      status: (token) => ({ failure: { code: 13, message: `no ${token}`, details: `no ${token}` } }),
      hang: () => undefined,
    };
    const resultFor = ({ token }) => results[token.split(' ')[1]]?.(token);
    const { address } = await startRawPlugin({
      PluginService: { Describe: (_, reply) => reply(null, { capabilities: { authenticateStream: true } }) },
      AuthenticatorService: {
        Authenticate: ({ request }, reply) =>
          resultFor(request) && reply(resultFor(request).failure ?? null, resultFor(request).response),
        AuthenticateStream: (stream) =>
          stream.on('data', ({ calls }) => {
            for (const { header, request } of calls) {
              if (request.token.endsWith('break')) stream.emit('error', { code: 13, details: request.token });
              else if (resultFor(request)) stream.write({ results: [{ id: header.id, ...resultFor(request) }] });
            }
          }),
      },
    });
    const { spans, env } = await startOtlpReceiver();
    const authentication = [{ plugin: 'test' }, { plugin: 'test', mode: 'shadow' }];
    const bridge = await startBridge(
      onePlugin({ endpoint: address, transport, timeout: '500ms' }, { authentication }),
      { env },
    );

    const bodies = [...Object.keys(results), 'break', 'x'.repeat(200_000), 'x'.repeat(3_000_000)].map((how) =>
      JSON.stringify(tokenReview(`${CANARY} ${how}`)),
    );
    const malformed = [
      `{"spec":{"token":${CANARY}}}`,
      JSON.stringify(tokenReview([CANARY])),
      JSON.stringify({ apiVersion: CANARY }),
    ];
    const seen = [];
    for (const body of [...bodies, ...malformed]) seen.push((await bridge.post('/authenticate', body)).text);
    await bridge.write({ token: `${CANARY} reason\n` });
    seen.push(
      await bridge.command('explain', '--token-file', join(bridge.dir, 'token')),
      await bridge.command('status'),
      await bridge.probe('/metrics'),
    );
    await expect.poll(() => bridge.decisions).toHaveLength(bodies.length - 1);
    await bridge.child.stop('SIGTERM');

    const everything = JSON.stringify([seen, spans, bridge.decisions, bridge.child.output]);
    expect(JSON.stringify(spans)).toContain('no [token]');
    expect(everything).not.toContain(CANARY.slice(0, 8));
  },
);
