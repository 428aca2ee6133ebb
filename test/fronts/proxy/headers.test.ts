import { describe, expect, test } from 'vitest';
import { endToEndHeaders, readClientHeaders } from '../../../src/fronts/proxy/headers.js';
import { toIdentityHeaders } from '../../../src/fronts/proxy/identity-headers.js';
import { toUserInfo } from '../../../src/sdk/answers.js';

const read = (...lines) => readClientHeaders(lines.flatMap((line) => line.split(/: (.*)/s).slice(0, 2)));
const refusedWith = (status) => expect.objectContaining({ status });
const PROTOCOL = `base64url.bearer.authorization.k8s.io.${Buffer.from('secret').toString('base64url')}`;

describe("a client's headers", () => {
  test.each(
    'Connection Keep-Alive Proxy-Authorization TE Trailer Transfer-Encoding Upgrade HTTP2-Settings :path Authorization X-Remote-User X-Remote-Extra-A X-Forwarded-For Forwarded X-Real-Ip Audit-Id Host Content-Length Expect Impersonate-User'.split(
      ' ',
    ),
  )('%s goes no further', (name) => expect(read(`${name}: x`).passed.size).toBe(0));

  test('others pass, repeats and near misses included, unless Connection names them', () => {
    const { passed } = read(
      'A: 1',
      'a: 2',
      'X-Te: 3',
      'Tea: 4',
      'X-Host: 5',
      'Hosts: 6',
      'B: 7',
      'C: 8',
      'Connection: B , c',
    );
    expect(Object.fromEntries(passed)).toEqual({
      a: ['1', '2'],
      'x-te': ['3'],
      tea: ['4'],
      'x-host': ['5'],
      hosts: ['6'],
    });
  });

  test('there may be 2,048', () => {
    expect(read(...Array(2048).fill('a: b')).passed.get('a')).toHaveLength(2048);
    expect(() => read(...Array(2049).fill('a: b'))).toThrow(refusedWith(431));
  });

  test.each([
    [['Authorization: bEaReR abc def'], 'abc'],
    [['Authorization: Bearer one', 'Authorization: Bearer two'], 'one'],
    [['Authorization: Bearer \xc3\xa9'], 'é'],
    [['Authorization: Basic bearer abc'], undefined],
    [[], undefined],
    [[`Sec-WebSocket-Protocol: a, ${PROTOCOL}`], 'secret'],
    [['Authorization: Bearer abc', `Sec-WebSocket-Protocol: ${PROTOCOL}`], 'abc'],
    [[`Sec-WebSocket-Protocol: ${PROTOCOL.toUpperCase()}`], undefined],
  ])('the token of %j is %s', (lines, token) => expect(read(...lines).token).toBe(token));

  test.each([
    [`a, ${PROTOCOL},b`, ['a, b']],
    [PROTOCOL, undefined],
    [`x${PROTOCOL.toUpperCase()}`, undefined],
  ])('a token in the subprotocols %s never travels on', (value, passed) => {
    expect(read(`Sec-WebSocket-Protocol: ${value}`).passed.get('sec-websocket-protocol')).toEqual(passed);
  });

  test('--as is read whole', () => {
    const lines = ['User: bob', 'Uid: 7', 'Group: a,b', 'Group: c', 'Extra-a%2fb: 1', 'Extra-%61%2fb: 2'];
    expect(read(...lines.map((line) => `Impersonate-${line}`)).actAs).toEqual(
      toUserInfo({ username: 'bob', uid: '7', groups: ['a,b', 'c'], extra: { 'a/b': ['1', '2'] } }),
    );
    expect(read('Impersonate-User: bob').actAs).toEqual(toUserInfo({ username: 'bob' }));
    expect(read('a: b').actAs).toBeUndefined();
  });

  test.each([
    [['User: a', 'User: b']],
    [['User: a', 'Uid: 1', 'Uid: 2']],
    [['User: a', 'Other: b']],
    [['User: \xff']],
    [['User: a', 'Extra-%zz: b']],
    [['Uid: 1']],
    [['Group: g']],
    [['Extra-a: b']],
  ])('--as is refused as %j', (lines) => {
    expect(() => read(...lines.map((line) => `Impersonate-${line}`))).toThrow(refusedWith(400));
  });
});

test('a reply loses the headers that are for one hop', () => {
  expect(endToEndHeaders({ connection: 'X-A', 'x-a': '1', 'keep-alive': '2', 'x-b': '3' })).toEqual({ 'x-b': '3' });
  expect(endToEndHeaders({ 'x-b': '3' })).toEqual({ 'x-b': '3' });
});

describe('an identity as headers', () => {
  const write = (identity) => Object.fromEntries(toIdentityHeaders(toUserInfo({ username: 'ann', ...identity })));

  test('has no empty header, and escapes what the apiserver would put in lower case', () => {
    expect(write({ extra: { none: [] } })).toEqual({ 'impersonate-user': ['ann'] });
    expect(write({ username: 'a é', uid: '7', groups: ['g'], extra: { 'A/b%.c': ['v'] } })).toEqual({
      'impersonate-user': ['a \xc3\xa9'],
      'impersonate-uid': ['7'],
      'impersonate-group': ['g'],
      'impersonate-extra-%41%2fb%25.c': ['v'],
    });
  });

  test.each([
    ...['', ' ', ' ann', 'ann ', 'a\nb', 'a\x7f', '\ud800'].map((username) => ({ username })),
    { uid: ' 1' },
    { groups: ['system:masters '] },
    { extra: { '': ['v'] } },
    { extra: { 'k\0': ['v'] } },
    { extra: { k: ['v\r'] } },
  ])('%j is refused, since the apiserver would read another', (identity) => {
    expect(() => write(identity)).toThrow(refusedWith(403));
  });
});
