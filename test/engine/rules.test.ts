import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { abstain, allow, authenticated, deny, noOpinion, Outcome, PluginError, reject } from '../../src/sdk/index.js';
import { chainOver } from '../support/fake-chain.js';

const CACHED = { cacheForMs: 60_000 };
const cacheFor = { seconds: 60, nanos: 0 };
const FAULTS = {
  crash: (request) => {
    throw new Error(`crashed on ${request.token}`);
  },
  status: (request) => Promise.reject(new PluginError('UNAVAILABLE', `down for ${request.token}`)),
  zero: () => ({ outcome: 0, decision: 0, cacheFor }),
  unknown: () => ({ outcome: 9, decision: 9, user: { username: 'x' }, cacheFor }),
  empty: () => undefined,
};
const BEHAVIOURS = {
  authorize: {
    ...FAULTS,
    allow: () => allow('', CACHED),
    deny: () => deny('no', CACHED),
    pass: () => noOpinion('', CACHED),
  },
  authenticate: {
    ...FAULTS,
    nameless: () => authenticated({ username: '' }, CACHED),
    login: () => authenticated({ username: 'ann' }, CACHED),
    reject: ({ token }) => reject(`bad ${token}`, CACHED),
    pass: () => abstain('', CACHED),
  },
};
const isFault = (does) => does in FAULTS || does === 'nameless';

const entries = (role, more) =>
  fc.array(
    fc.record({
      does: fc.constantFrom(...Object.keys(BEHAVIOURS[role])),
      onFailure: fc.constantFrom('error', 'skip'),
      mode: fc.constantFrom('enforce', 'enforce', 'shadow'),
      ...more,
    }),
    { maxLength: 4 },
  );

async function build(role, section, list) {
  const asked = [];
  const plugins = Object.fromEntries(
    list.map(({ does }, index) => [
      `p${index}`,
      { cacheable: true, [role]: (request) => (asked.push(index), BEHAVIOURS[role][does](request)) },
    ]),
  );
  const settings = list.map(({ onFailure, mode, may, match }, index) => ({
    plugin: `p${index}`,
    onFailure,
    mode,
    ...(may && { may }),
    ...(match && { match }),
  }));
  return { asked, ...(await chainOver(plugins, { [section]: settings })) };
}

describe('for any chain', () => {
  test('an allow needs an entry that gave it, with no deny and no unskipped failure before it', () =>
    fc.assert(
      fc.asyncProperty(
        entries('authorize', { may: fc.subarray(['allow', 'deny'], { minLength: 1 }) }),
        async (list) => {
          const { authorize, asked } = await build('authorize', 'authorization', list);
          const decider = list.find(
            ({ does, mode, may, onFailure }) =>
              mode === 'enforce' && (isFault(does) ? onFailure === 'error' : may.includes(does)),
          );
          const expected = !decider ? 'no_opinion' : isFault(decider.does) ? 'failure' : decider.does;
          expect((await authorize()).result).toBe(expected);

          const faults = asked.splice(0).filter((index) => isFault(list[index].does));
          expect((await authorize()).result).toBe(expected);
          expect(asked, 'failures, and only they, are asked again').toEqual(faults);
        },
      ),
    ));

  test('a token goes only where it is routed, is never quoted, and is never refused past a failure', () =>
    fc.assert(
      fc.asyncProperty(
        entries('authenticate', {
          match: fc.constantFrom(undefined, { tokenPrefix: ['sec'] }, { tokenPrefix: ['other'] }, { jwtIssuer: ['x'] }),
        }),
        async (list) => {
          const { engine, context, asked } = await build('authenticate', 'authentication', list);
          const request = { requestId: 'r', token: 'secret-token', audiences: [] };
          const decided = await engine.authenticate(request, context({ purpose: 'review' }));
          await decided.shadows;

          const routed = list.filter(({ match }) => !match || match.tokenPrefix?.[0] === 'sec');
          expect(routed).toEqual(expect.arrayContaining(asked.map((index) => list[index])));
          expect(JSON.stringify([decided.verdict, decided.steps])).not.toContain('secret-token');

          const spoke = routed.filter(({ mode, does }) => mode === 'enforce' && does !== 'pass');
          const decider = spoke.find(({ does, onFailure }) => !isFault(does) || onFailure === 'error');
          const expected =
            decider?.does === 'login'
              ? 'authenticated'
              : !spoke[0]
                ? 'abstain'
                : isFault(spoke[0].does)
                  ? 'failure'
                  : 'rejected';
          expect(decided.verdict.result).toBe(expected);
        },
      ),
    ));
});

test('an absent section is a failure, and an empty one is no opinion', async () => {
  const absent = await chainOver({}, {});
  const empty = await chainOver({}, { authentication: [], authorization: [] });
  const verdicts = [
    await absent.authenticate('t'),
    await absent.authorize(),
    await empty.authenticate('t'),
    await empty.authorize(),
  ];
  expect(verdicts.map(({ result }) => result)).toEqual(['failure', 'failure', 'abstain', 'no_opinion']);
});

test('a reason is cut on a character boundary and loses its control characters', async () => {
  const { authorize } = await chainOver(
    { p: { authorize: () => deny(`a\nb\u001b[0m${'é'.repeat(2000)}`) } },
    { authorization: [{ plugin: 'p' }] },
  );
  expect((await authorize()).reason).toBe(`a b[0m${'é'.repeat(509)}`);
});

test('a rejection after a skipped failure is a failure, which the apiserver does not cache', async () => {
  const list = ['status', 'reject'].map((does) => ({ does, onFailure: 'skip', mode: 'enforce' }));
  const { authenticate } = await build('authenticate', 'authentication', list);
  expect(await authenticate('t')).toMatchObject({ result: 'failure', plugin: 'p0' });
});

test('a token is taken out of a revision too', async () => {
  const client = {
    calls: { authenticate: async ({ token }) => ({ outcome: Outcome.OUTCOME_REJECTED, reason: '', revision: token }) },
  };
  const { authenticate } = await chainOver({ p: { client } }, { authentication: [{ plugin: 'p' }] });
  expect(await authenticate('secret-token')).toMatchObject({
    result: 'rejected',
    revision: expect.not.stringContaining('secret'),
  });
});
