import { closeSync, constants, mkdirSync, openSync, readFileSync, readSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { authenticated, deny, noOpinion } from '../../src/sdk/index.js';
import { startBridge, TestBridge } from '../support/bridge.js';
import { onCleanup } from '../support/cleanup.js';
import { never } from '../support/load.js';
import { onePlugin } from '../support/local-bridge.js';
import { startSdkPlugin } from '../support/plugins.js';
import { CLI, run, start } from '../support/processes.js';
import { accessReview } from '../support/webhook-client.js';

const NO_PLUGINS = { plugins: {}, authorization: [] };

async function startWithShadow(authorize) {
  const { address } = await startSdkPlugin({ authorize });
  return startBridge({
    plugins: { trial: { endpoint: address, timeout: '10m' } },
    authorization: [{ plugin: 'trial', mode: 'shadow' }],
  });
}

test('a shadow that never answers costs no line at shutdown', async () => {
  const bridge = await startWithShadow(never);
  for (let index = 0; index < 20; index++) await bridge.decide(`user-${index}`);
  expect(await bridge.child.stop('SIGTERM')).toBe(0);
  expect(bridge.decisions).toHaveLength(20);
});

test('a shadow that disagrees after the line was written gets a line of its own', async () => {
  let answer;
  const bridge = await startWithShadow(() => new Promise((resolve) => (answer = resolve)));
  await bridge.decide('ann');
  await expect.poll(() => answer && bridge.decisions).toMatchObject([{ kind: 'authorization', result: 'no_opinion' }]);
  answer(deny('late'));
  const { requestId } = bridge.decisions[0];
  await expect
    .poll(() => bridge.decisions[1])
    .toMatchObject({
      kind: 'shadow',
      requestId,
      user: 'ann',
      enforced: 'no_opinion',
      shadow: [{ result: 'deny', disagrees: true }],
    });
});

/** A named pipe that is open for reading, and that nobody reads until `drain` is called. */
async function stalledPipe(path) {
  await run('mkfifo', [path]);
  const reader = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  onCleanup(() => closeSync(reader));
  const buffer = Buffer.alloc(1 << 20);
  let text = '';
  return () => {
    try {
      text += buffer.toString('utf8', 0, readSync(reader, buffer));
    } catch (error) {
      if (error.code !== 'EAGAIN') throw error;
    }
    return text;
  };
}

test.each([
  ['the decision log', '>"$0"'],
  ['both logs', '>"$0" 2>&1'],
])('with %s on a full pipe, SIGHUPs stop neither reloads nor shutdown', async (_, redirect) => {
  const bridge = await TestBridge.prepare();
  const pipe = join(bridge.dir, 'pipe');
  await stalledPipe(pipe);
  const rules = (effect) => ({
    'rules.yaml': { rules: [{ effect, users: ['ann'], verbs: ['*'], apiGroups: ['*'], resources: ['*'] }] },
  });
  await bridge.write(rules('allow'));
  await bridge.configure(
    onePlugin(
      { builtin: 'static', config: { tokens: 'tokens.csv', rules: 'rules.yaml' } },
      { decisionLog: { file: '-' } },
    ),
  );
  bridge.child = start('sh', [
    '-c',
    `exec "$@" ${redirect}`,
    pipe,
    process.execPath,
    CLI,
    'serve',
    '--config',
    bridge.configFile,
  ]);
  await bridge.ready();
  for (let round = 1; round <= 5; round++) {
    await bridge.decide('x'.repeat(200_000));
    bridge.child.process.kill('SIGHUP');
    await expect.poll(() => bridge.metric('reloads_total', { source: 'config', result: 'success' })).toBe(round);
  }
  await bridge.write(rules('deny'));
  await expect.poll(() => bridge.decide('ann')).toBe('deny');
  expect(await bridge.child.stop('SIGTERM')).toBe(0);
});

test('SIGHUP reopens the log while bridge.yaml is broken', async () => {
  const bridge = await startBridge(NO_PLUGINS);
  await bridge.write({ 'bridge.yaml': 'version: [' });
  await expect.poll(() => bridge.metric('reload_problems')).toBe(1);
  renameSync(join(bridge.dir, 'decisions.jsonl'), join(bridge.dir, 'rotated.jsonl'));
  bridge.child.process.kill('SIGHUP');
  await expect.poll(async () => (await bridge.decide('ann'), bridge.decisions.length)).toBeGreaterThan(0);
});

test('a log that cannot be reopened is a problem, keeps its old file, and holds up no reload', async () => {
  const bridge = await startBridge({ ...NO_PLUGINS, decisionLog: { file: 'logs/all' } }, { files: { 'logs/all': '' } });
  renameSync(join(bridge.dir, 'logs'), join(bridge.dir, 'moved'));
  await bridge.configure({ plugins: {}, decisionLog: { file: 'logs/all' } });
  await expect.poll(() => bridge.decide('ann')).toBe('failure');
  await expect.poll(() => readFileSync(join(bridge.dir, 'moved/all'), 'utf8')).toContain('not_configured');
  expect(await bridge.metric('reload_problems')).toBe(1);
  mkdirSync(join(bridge.dir, 'logs'));
  await expect.poll(() => bridge.metric('reload_problems')).toBe(0);
});

test('lines that a full disk refused are written to the next file', async () => {
  const bridge = await startBridge({ ...NO_PLUGINS, decisionLog: { file: '/dev/full' } });
  for (const user of ['ann', 'bob']) await bridge.decide(user);
  await expect.poll(() => bridge.child.output).toContain('cannot write the decision log');
  await bridge.configure(NO_PLUGINS);
  await expect.poll(() => bridge.decisions.map(({ user }) => user)).toEqual(['ann', 'bob']);
  expect(await bridge.metric('decision_log_dropped_total')).toBe(0);
});

test('lines that are still unwritten when the log is turned off are counted', async () => {
  const bridge = await startBridge({ ...NO_PLUGINS, decisionLog: { file: '/dev/full' } });
  for (const user of ['ann', 'bob']) await bridge.decide(user);
  await bridge.configure({ ...NO_PLUGINS, decisionLog: undefined });
  await expect.poll(() => bridge.metric('decision_log_dropped_total')).toBe(2);
});

test('a line that a pipe took only part of stays whole across SIGHUP', async () => {
  const bridge = await TestBridge.prepare();
  const drain = await stalledPipe(join(bridge.dir, 'pipe'));
  await bridge.configure({ ...NO_PLUGINS, decisionLog: { file: 'pipe' } });
  await bridge.start();
  const users = ['x'.repeat(300_000), 'ann'];
  for (const user of users) await bridge.decide(user);
  bridge.child.process.kill('SIGHUP');
  await expect.poll(() => bridge.metric('reloads_total', { source: 'config', result: 'success' })).toBe(1);
  await expect.poll(() => drain().split('\n').length).toBe(3);
  expect(
    drain()
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line).user),
  ).toEqual(users);
});

test('a line holds the whole question, less the extras that are to be left out', async () => {
  const { address } = await startSdkPlugin({
    authorize: () => noOpinion(),
    authenticate: () => authenticated({ username: 'system:ann' }),
  });
  const bridge = await startBridge(
    onePlugin({ endpoint: address }, { decisionLog: { file: 'decisions.jsonl', omitExtras: ['secret/*'] } }),
  );
  const extra = JSON.parse('{"__proto__": ["a"], "secret/id": ["hidden"]}');
  const resourceAttributes = { verb: 'get', group: 'apps', version: 'v1', resource: 'deployments' };
  await bridge.post('/authorize', accessReview({ user: 'ann', uid: '7', extra, resourceAttributes }));
  await bridge.authenticate('a-token');
  await expect
    .poll(() => bridge.decisions)
    .toMatchObject([
      { uid: '7', omittedExtras: ['secret/id'], request: { apiVersion: 'v1' } },
      { user: 'system:ann', result: 'rejected' },
    ]);
  expect(JSON.stringify(bridge.decisions[0].extra)).toBe('{"__proto__":["a"]}');
});
