import { once } from 'node:events';
import { buffer } from 'node:stream/consumers';
import { BinaryReader, WireType } from '@bufbuild/protobuf/wire';
import { beforeAll, beforeEach, expect, test } from 'vitest';
import { kubernetes, startCluster } from '../support/cluster.js';
import { FAKE_NODE_FLAGS, startFakeNode } from '../support/fake-node.js';
import { start } from '../support/processes.js';
import { startProxyBefore } from '../support/proxy-process.js';
import { bearer } from '../support/proxy.js';

const WATCH = '/api/v1/namespaces/default/pods?watch=1&resourceVersion=0';
const WHY = /the freeze has begun; request id [\da-f-]{36}/;
const PROTOBUF = { ...bearer('admin'), accept: 'application/vnd.kubernetes.protobuf' };
let cluster, proxy, admin;

const freeze = () =>
  proxy.write({
    'rules.yaml': {
      rules: [
        {
          effect: 'deny',
          users: ['root'],
          verbs: ['*'],
          apiGroups: ['*'],
          resources: ['*'],
          reason: 'the freeze has begun',
        },
      ],
    },
  });

beforeAll(async () => {
  cluster = await startCluster(['--authorization-mode=RBAC', ...FAKE_NODE_FLAGS]);
  await cluster.kubectl('create clusterrolebinding admins --clusterrole=cluster-admin --group=admins');
  await startFakeNode(cluster);
  const config = { proxy: { recheck: '100ms', drain: '2s' } };
  proxy = await startProxyBefore(cluster, config, { 'tokens.csv': 'admin,root,1,admins' });
  admin = await proxy.kubectl(kubernetes('kubectl'), 'admin');
});
beforeEach(async () => {
  await proxy.write({ 'rules.yaml': { rules: [] } });
  await expect.poll(async () => (await proxy.send('/api/v1/pods', { headers: bearer('admin') })).code).toBe(200);
});

async function startKubectl(args, sign) {
  const child = start(kubernetes('kubectl'), admin.argsOf(args));
  await child.waitUntil(() => child.output.includes(sign));
  return child;
}

const startExec = () => startKubectl(['exec', 'web', '--', 'sh', '-c', 'echo open; exec sleep 600'], 'open');

test.each([
  ['get --watch', () => startKubectl('get pods --watch', 'web')],
  ['exec', startExec],
])('kubectl %s shows the reason of a deny', async (_, open) => {
  const kubectl = await open();
  await freeze();
  await kubectl.exited;
  expect(kubectl.output).toMatch(WHY);
});

test.each([1, 2])('a watch over HTTP/%d ends with an ERROR event', async (version) => {
  const { stream } = await proxy[`stream${version}`](`${WATCH}&pretty=true`, { headers: bearer('admin') });
  await freeze();
  const events = String(await buffer(stream))
    .trimEnd()
    .split('\n');
  expect(events.map((line) => JSON.parse(line))).toMatchObject([
    { type: 'ADDED' },
    { type: 'ERROR', object: { kind: 'Status', code: 403, reason: 'Forbidden', message: expect.stringMatching(WHY) } },
  ]);
});

function fieldsOf(bytes) {
  const fields = {};
  for (const reader = new BinaryReader(bytes); reader.pos < reader.len;) {
    const [number, type] = reader.tag();
    fields[number] = type === WireType.Varint ? reader.int32() : Buffer.from(reader.bytes());
  }
  return fields;
}

function readLastError(body) {
  let rest = body;
  while (rest.length > 4 + rest.readUInt32BE()) rest = rest.subarray(4 + rest.readUInt32BE());
  const event = fieldsOf(rest.subarray(4));
  const object = fieldsOf(event[2])[1];
  const envelope = fieldsOf(object.subarray(4));
  const status = fieldsOf(envelope[2]);
  const form = [event[1], object.subarray(0, 4), envelope[1], status[2]].map(String);
  return { form, message: String(status[3]), reason: String(status[4]), code: status[6] };
}

test("a watch in protobuf ends with an event of the same form as the apiserver's own errors", async () => {
  const future = '999999999&resourceVersionMatch=NotOlderThan&sendInitialEvents=true&allowWatchBookmarks=true';
  const tooNew = await proxy.stream2(WATCH.replace(/0$/, future), { headers: PROTOBUF });
  const theirs = readLastError(await buffer(tooNew.stream));
  expect([theirs.form[0], theirs.code >= 500]).toEqual(['ERROR', true]);
  const { stream } = await proxy.stream2(WATCH, { headers: PROTOBUF });
  await freeze();
  expect(readLastError(await buffer(stream))).toEqual({
    form: theirs.form,
    message: expect.stringMatching(WHY),
    reason: 'Forbidden',
    code: 403,
  });
});

test('a watch over a WebSocket gets the event, and then a close frame with the reason', async () => {
  const handshake = 'Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nOrigin: https://x';
  const peer = await proxy.raw(
    `GET ${WATCH} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer admin\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n${handshake}\r\n\r\n`,
  );
  await expect.poll(() => peer.received).toContain('ADDED');
  await freeze();
  await peer.closed;
  expect(peer.received).toContain('{"type":"ERROR"');
  expect(peer.received.slice(0, -36).endsWith('\x88\x47\x03\xf0the freeze has begun; request id ')).toBe(true);
});

test('at shutdown a watch ends with no error, and kubectl exec says why when the time to drain is up', async () => {
  const kubectl = await startExec();
  const watches = [
    await proxy.stream1(WATCH, { headers: bearer('admin') }),
    await proxy.stream2(WATCH, { headers: PROTOBUF }),
  ];
  await Promise.all(watches.map(({ stream }) => once(stream, 'readable')));
  const bodies = Promise.all(watches.map(({ stream }) => buffer(stream)));
  expect(await proxy.child.stop('SIGTERM')).toBe(0);
  expect((await bodies).map((body) => String(body).match(/ADDED|ERROR/g))).toEqual([['ADDED'], ['ADDED']]);
  expect(await kubectl.exited).toBe(1);
  expect(kubectl.output).toContain('the proxy is shutting down');
});
