import { expect, test } from 'vitest';
import { enriched } from '../../src/sdk/index.js';
import { LocalBridge } from '../support/local-bridge.js';
import { startSdkPlugin } from '../support/plugins.js';

test.each(['auto', 'unary'])('a remote enricher works with transport %s', async (transport) => {
  const { address } = await startSdkPlugin({ enrich: ({ lookup }) => enriched({ groups: [`of-${lookup}`] }) });
  const bridge = await LocalBridge.launch(
    {
      plugins: {
        local: { builtin: 'static', config: { tokens: 'tokens.csv' } },
        dir: { endpoint: address, transport },
      },
      authentication: [{ plugin: 'local', enrich: [{ plugin: 'dir' }] }],
    },
    { files: { 'tokens.csv': 'ann-token,ann,1' } },
  );
  expect((await bridge.authenticate('ann-token')).user.groups).toEqual(['of-ann']);
});
