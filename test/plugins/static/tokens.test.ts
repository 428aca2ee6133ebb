import fc from 'fast-check';
import { expect, test } from 'vitest';
import { findIdentity, parseTokens } from '../../../src/plugins/static/tokens.js';
import { runBuiltin } from '../../support/builtin.js';

const ignore = () => undefined;

test('any quoted record reads back as written', () => {
  const field = fc.string({ unit: 'grapheme', minLength: 1 }).filter((text) => text.trim() !== '');
  fc.assert(
    fc.property(field, field, field, fc.constantFrom('\n', '\r\n', ''), (token, username, uid, end) => {
      const line = [token, username, uid, 'a,b'].map((text) => `"${text.replaceAll('"', '""')}"`).join(',');
      expect(findIdentity(parseTokens('f', line + end, ignore), token)).toEqual({ username, uid, groups: ['a', 'b'] });
    }),
  );
});

test('a byte-order mark, CRLF and blank lines change nothing', async () => {
  const plugin = await runBuiltin(
    'static',
    { tokens: 't.csv' },
    { files: { 't.csv': '\ufeffone,ann,1,dev\r\n\r\n  \r\n,,,\r\ntwo,bob,2\r\n' } },
  );
  expect((await plugin.authenticate('one')).user).toMatchObject({ username: 'ann', groups: ['dev'] });
  expect((await plugin.authenticate('two')).user).toMatchObject({ username: 'bob', uid: '2' });
});

test.each([
  ['ok,a,1\nhunter2;ann;1', /^f:2: seems to have semicolons or tabs/],
  ['hunter2\tann\t1\tdev,ops', /^f:1: seems to have semicolons or tabs/],
  ['ok,a,1\nhunter2', /^f:2: has 1 comma-separated columns/],
  ['ok,a,1\nhunter2"x,ann,1', /^f:2: has a misplaced or unclosed quote/],
  ['Token,User,UID', /^f:1: is a header/],
  ['# token,user,uid', /^f:1: is a header/],
])('a bad line is named and not quoted (%#)', (text, message) => {
  expect(() => parseTokens('f', text, ignore)).toThrow(message);
  expect(() => parseTokens('f', text, ignore)).not.toThrow(/hunter2/);
});

test('lines that do not mean what they seem to draw a warning', () => {
  const warnings = [];
  parseTokens('f', '#old,a,1\nt,b,2,dev,ops\nt, c,3', (warning) => warnings.push(warning));
  expect(warnings.join('\n')).toMatch(
    /f:1: .*live token.*\nf:2: columns after the fourth.*\nf:3: spaces.*\nf:3: repeats/,
  );
});

test('semicolons draw a warning when the commas between groups make up the columns', () => {
  const warnings = [];
  parseTokens('f', 't;ann;1;dev,ops,qa', (warning) => warnings.push(warning));
  expect(warnings).toEqual([expect.stringMatching(/^f:1: seems to have semicolons/)]);
});

test('a missing file grants nothing', async () => {
  const plugin = await runBuiltin('static', { tokens: 'absent.csv' });
  expect((await plugin.authenticate('anything')).outcome).toBe(2);
});

test('an empty column logs nobody in, and a short line has no groups', () => {
  const warnings = [];
  const table = parseTokens('f', ',ann,1\nnameless,,2\nmy-token,bob,\rtoken-2,cy,4', (warning) =>
    warnings.push(warning),
  );
  expect(findIdentity(table, '')).toBeUndefined();
  expect(findIdentity(table, 'my-token')).toEqual({ username: 'bob', uid: '', groups: [] });
  expect(findIdentity(table, 'token-2').username).toBe('cy');
  expect(warnings).toEqual(['f:1: has no token and is ignored', 'f:2: has no user, so its logins fail']);
});
