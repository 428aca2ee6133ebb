import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { allow, PluginError } from '../../src/sdk/index.js';
import { keyPairFiles } from '../../src/setup/init.js';
import { createCa, issueLeaf } from '../../src/setup/pki.js';
import { writeFiles } from '../../src/setup/write-files.js';
import { Cancellation } from '../../src/support/cancellation.js';
import { tempDir } from '../support/cleanup.js';
import { connectTo } from '../support/connect.js';
import { underLoad } from '../support/load.js';
import { startRawPlugin, startSdkPlugin } from '../support/plugins.js';

const echo = { authorize: ({ user }) => allow(user.username.slice(0, 20)) };
const OFFERS_STREAM = { Describe: (_, reply) => reply(null, { capabilities: { authorizeStream: true } }) };
const UNARY = { Authorize: (_, reply) => reply(null, { decision: 1, reason: 'unary' }) };

describe.each(['stream', 'unary'])('over %s calls', (transport) => {
  test('each call gets its own result, and a slow or failed one holds up no other', async () => {
    let signal;
    const { address } = await startSdkPlugin({
      authorize(request, context) {
        if (request.user.username === 'bad') throw new PluginError('NOT_FOUND', 'gone \ud800');
        if (request.user.username !== 'slow') return echo.authorize(request);
        signal = context.signal;
        return new Promise(() => undefined);
      },
    });
    const { ask } = await connectTo(address, { transport });
    const cancellation = new Cancellation();
    const slow = ask('slow', cancellation);
    await expect(ask('bad')).rejects.toMatchObject({ code: 'NOT_FOUND', message: expect.stringContaining('gone') });
    const names = Array.from({ length: 300 }, (_, index) => `user-${index}`);
    expect((await Promise.all(names.map((name) => ask(name)))).map(({ reason }) => reason)).toEqual(names);

    expect(signal.aborted).toBe(false);
    cancellation.cancel();
    await expect(slow).rejects.toMatchObject({ code: 'CANCELLED' });
    await expect.poll(() => signal.aborted).toBe(true);
  });

  test('mutual TLS admits only a known client, and a server with the right name', async () => {
    const [dir, ca] = [tempDir(), await createCa('ca')];
    await writeFiles(dir, {
      ...keyPairFiles('ca', ca),
      ...keyPairFiles('server', await issueLeaf(ca, { commonName: 's', hosts: ['127.0.0.1', 'plugin.test'] })),
      ...keyPairFiles('client', await issueLeaf(ca, { commonName: 'c' })),
    });
    const files = (name) => ({
      cert: join(dir, `pki/${name}.crt`),
      key: join(dir, `pki/${name}.key`),
      ca: join(dir, 'pki/ca.crt'),
    });
    const { address } = await startSdkPlugin(echo, {
      listen: '127.0.0.1:0',
      tls: { ...files('server'), clientCA: files('ca').cert },
    });

    for (const tls of [files('client'), { ...files('client'), serverName: 'plugin.test' }]) {
      expect((await (await connectTo(`dns:///${address}`, { transport, tls })).ask('ann')).reason).toBe('ann');
    }
    for (const tls of [undefined, { ca: files('ca').cert }, { ...files('client'), serverName: 'other.test' }]) {
      await expect((await connectTo(address, { tls })).ask('ann')).rejects.toMatchObject({ code: 'UNAVAILABLE' });
    }
  });
});

test('calls of one turn share a message of at most 1 MiB, and a larger call goes unary', async () => {
  const batches = [];
  const AuthorizeStream = (stream) =>
    stream.on('data', ({ calls }) => {
      batches.push(calls.length);
      stream.write({
        results: calls.map(({ header }) => ({ id: header.id, response: { decision: 1, reason: 'stream' } })),
      });
    });
  const { address } = await startRawPlugin({
    PluginService: OFFERS_STREAM,
    AuthorizerService: { ...UNARY, AuthorizeStream },
  });
  const { ask } = await connectTo(address, { transport: 'stream' });
  const answers = await Promise.all([1, 1, 400_000, 400_000, 400_000, 1_500_000].map((size) => ask('x'.repeat(size))));
  expect(answers.map(({ reason }) => reason)).toEqual(['stream', 'stream', 'stream', 'stream', 'stream', 'unary']);
  expect(batches).toEqual([3, 2]);
});

test('a stream that is offered but not served falls back to unary without failing a call', async () => {
  const { address } = await startRawPlugin({ PluginService: OFFERS_STREAM, AuthorizerService: UNARY });
  const { ask, client } = await connectTo(address, { transport: 'stream' });
  expect((await ask('ann')).reason).toBe('unary');
  expect(client.status().transport).toBe('unary');
});

test('a broken stream fails its open calls, and the next call opens another', async () => {
  const replies = [
    (stream) => stream.emit('error', { code: 13, details: 'boom' }),
    (stream) => stream.end(),
    (stream, id) => stream.write({ results: [{ id: id + 100, response: { decision: 1 } }, { id }] }),
    (stream, id) => stream.write({ results: [{ id, failure: { code: 0 } }] }),
    (stream, id) =>
      stream.write(
        {
          results: [
            { id, response: { decision: 2 } },
            { id, response: { decision: 1 } },
          ],
        },
        () => stream.end(),
      ),
  ];
  const AuthorizeStream = (stream) => stream.on('data', ({ calls }) => replies.shift()(stream, calls[0].header.id));
  const { address } = await startRawPlugin({ PluginService: OFFERS_STREAM, AuthorizerService: { AuthorizeStream } });
  const { ask } = await connectTo(address, { transport: 'stream' });
  for (const code of ['UNAVAILABLE', 'UNAVAILABLE', 'INTERNAL', 'UNKNOWN'])
    await expect(ask('ann')).rejects.toMatchObject({ code });
  expect((await ask('ann')).decision).toBe(2);
});

test('a plugin that ages its connections out fails no call', async () => {
  let descriptions = 0;
  const PluginService = { Describe: (_, reply) => (descriptions++, reply(null, {})) };
  const { address } = await startRawPlugin(
    { PluginService, AuthorizerService: UNARY },
    { options: { 'grpc.max_connection_age_ms': 300 } },
  );
  const { ask } = await connectTo(address, { transport: 'unary' });
  const load = underLoad(async () => (await ask('ann')).reason);
  await expect.poll(() => descriptions).toBeGreaterThan(5);
  expect(await load.stop()).toEqual(['unary']);
});
