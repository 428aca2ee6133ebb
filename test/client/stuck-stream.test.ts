import { expect, test } from 'vitest';
import { startBridge } from '../support/bridge.js';
import { onePlugin } from '../support/local-bridge.js';
import { startRawPlugin } from '../support/plugins.js';

const ALLOW = { decision: 1 };

test.each([
  ['its first stream', 1, 'stream'],
  ['every stream', Infinity, 'unary'],
])('a healthy plugin that never answers on %s is reached again', async (_, stuckStreams, transport) => {
  let streams = 0;
  const { address } = await startRawPlugin({
    PluginService: { Describe: (_, reply) => reply(null, { capabilities: { authorizeStream: true } }) },
    AuthorizerService: {
      Authorize: (_, reply) => reply(null, ALLOW),
      AuthorizeStream(stream) {
        if (++streams <= stuckStreams) return;
        stream.on('data', ({ calls }) =>
          stream.write({ results: calls.map(({ header }) => ({ id: header.id, response: ALLOW })) }),
        );
      },
    },
  });
  const bridge = await startBridge(onePlugin({ endpoint: address, timeout: '500ms' }));
  await expect.poll(() => bridge.decide('ann')).toBe('failure');
  await expect.poll(() => bridge.decide('ann')).toBe('allow');
  expect(streams).toBe(2);
  const status = await bridge.command('status', '-o', 'json');
  expect(JSON.parse(status.stdout).plugins[0].transport).toBe(transport);
});
