import { expect, test } from 'vitest';
import { startBridge } from '../support/bridge.js';
import { prepareCluster } from '../support/cluster.js';
import { tokenReview } from '../support/webhook-client.js';

const CSV = [
  'plain,ann,1',
  'grouped,bob,2,"dev,ops"',
  'unquoted,cy,3,dev,ops',
  'blank-groups,di,4,',
  'spaced, ed ,5,"a, b"',
  '',
  'quoted,"f ""the"" g",,"x,,y"',
  'twice,first,7',
  'twice,second,8',
  ',nobody,9',
  '#comment,hal,10',
  'reserved,system:node:a,11,"system:nodes,system:masters"',
  'non-ascii,Zoë 山田,12,équipe\r',
  '__proto__,proto,13',
  '',
].join('\n');
const TOKENS = [
  'plain',
  'grouped',
  'unquoted',
  'blank-groups',
  'spaced',
  'quoted',
  'twice',
  '#comment',
  'reserved',
  'non-ascii',
  '__proto__',
  'PLAIN',
  'constructor',
  'plai',
];

test("static gives the identities of kube-apiserver's own --token-auth-file", async () => {
  const bridge = await startBridge(
    {
      plugins: { local: { builtin: 'static', config: { tokens: 'tokens.csv' } } },
      authentication: [{ plugin: 'local', allowReserved: ['*'] }],
    },
    { files: { 'tokens.csv': CSV } },
  );
  const cluster = await prepareCluster();
  const identitiesWith = async (flags) => {
    await cluster.start(['--authorization-mode=RBAC', ...flags]);
    const items = TOKENS.map((token) => tokenReview(token));
    const lines = await cluster.kubectl(
      ['create', '--validate=false', '-f', '-', '-o', 'jsonpath={.status.user}{"\\n"}'],
      JSON.stringify({ apiVersion: 'v1', kind: 'List', items }),
    );
    return lines
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
  };

  const native = await identitiesWith([`--token-auth-file=${bridge.dir}/tokens.csv`]);
  const bridged = await identitiesWith(bridge.flags.filter((flag) => flag.startsWith('--authentication')));
  expect(native.filter((user) => user.username)).toHaveLength(11);
  expect(bridged).toEqual(native);
});
