import { expect, test } from 'vitest';
import { Outcome } from '../../../gen/kubeauth/plugin/v1/authenticator.js';
import { createToken, renderIssuedTokens } from '../../../src/plugins/static/issued-tokens.js';
import { toUserInfo } from '../../../src/sdk/answers.js';
import { durationToMs } from '../../../src/support/duration.js';
import { runBuiltin } from '../../support/builtin.js';

const { token, sha256 } = createToken();
const RECORD = { sha256, user: 'ann', uid: '7', groups: ['dev'], expires: '1970-01-01T03:00:00+01:00' };
const EXPIRES_MS = 7_200_000;

const start = (text, now = 0, config = { tokens: 'listed' }) =>
  runBuiltin(
    'static',
    { ...config, issuedTokens: 'issued' },
    { files: { issued: text, listed: 'fixed,bob,2' }, inProcess: false, clock: () => now },
  );

test('a token logs in its owner, under an id that the audit log can show', async () => {
  const plugin = await start(renderIssuedTokens([RECORD]));
  const extra = { 'authentication.kubernetes.io/credential-id': [`TOKEN=${sha256.slice(0, 12)}`] };
  expect((await plugin.authenticate(token)).user).toEqual(
    toUserInfo({ username: 'ann', uid: '7', groups: ['dev'], extra }),
  );
  expect((await plugin.authenticate('fixed')).user.username).toBe('bob');
  for (const other of [createToken().token, sha256])
    expect((await plugin.authenticate(other)).outcome).toBe(Outcome.OUTCOME_ABSTAIN);
  expect(token).toMatch(/^kab_[\w-]{43}$/);
});

test.each([
  [0, Outcome.OUTCOME_AUTHENTICATED, 3_600_000],
  [EXPIRES_MS - 1, Outcome.OUTCOME_AUTHENTICATED, 1],
  [EXPIRES_MS, Outcome.OUTCOME_REJECTED, 0],
])('at %i ms its outcome is %i, which a bridge may keep for %i ms', async (now, outcome, keptMs) => {
  const answer = await (await start(renderIssuedTokens([RECORD]), now, {})).authenticate(token);
  expect([answer.outcome, durationToMs(answer.cacheFor), answer.user.username]).toEqual([outcome, keptMs, 'ann']);
});

test.each([
  ['issued', ' \n', token],
  ['listed', '', 'fixed'],
])('emptying the %s file revokes its token under a new revision', async (file, text, revoked) => {
  const plugin = await start(renderIssuedTokens([RECORD]));
  const { revision } = await plugin.authenticate(revoked);
  await plugin.write({ [file]: text });
  await expect.poll(() => plugin.authenticate(revoked)).toMatchObject({ outcome: Outcome.OUTCOME_ABSTAIN });
  expect(plugin.state.revision).not.toBe(revision);
});

test.each([
  ['{', 'is not valid JSON'],
  ['{"version":2,"tokens":[]}', 'at version'],
  ['[]', 'at its top level'],
  ...[`0${sha256}`, `${sha256}x`].map((hash) => [
    renderIssuedTokens([{ ...RECORD, sha256: hash }]),
    'at tokens[0].sha256',
  ]),
  [renderIssuedTokens([RECORD, { ...RECORD, expires: 'never' }]), 'at tokens[1].expires'],
])('a damaged file is refused (%#)', (text, message) => expect(start(text)).rejects.toThrow(message));

test('before the first token is issued there is no file, and the plugin abstains', async () => {
  const plugin = await runBuiltin('static', { issuedTokens: 'absent' });
  expect((await plugin.authenticate(token)).outcome).toBe(Outcome.OUTCOME_ABSTAIN);
});
