import { demand, Skip, verdictOf, type Check, type PluginUnderTest } from '../check.js';
import type { Answer } from '../messages.js';
import { randomToken } from '../samples.js';
import { shapeCheck } from './calls.js';

const MAX_NAME_BYTES = 4096;
export const part = (json: object): string => Buffer.from(JSON.stringify(json)).toString('base64url');

export function tokenOf(request: object): string {
  return 'token' in request ? String(request.token) : '';
}

/** Tokens of common shapes, and the author's with their second half replaced. */
function junkTokens(subject?: PluginUnderTest): { token: string }[] {
  const near = (subject?.samples.authenticate ?? [])
    .map(tokenOf)
    .map((token) => token.slice(0, token.length / 2) + randomToken());
  const jwt = `${part({ alg: 'none' })}.${part({ iss: 'https://conformance.invalid', sub: randomToken() })}.`;
  const tokens = [
    randomToken(),
    jwt,
    `k8s-aws-v1.${randomToken()}`,
    `a.b.${randomToken()}`,
    `é山😀 %s "'\\ ${randomToken()}`,
    ...near,
  ];
  return tokens.map((token) => ({ token }));
}

export async function logins(
  subject: PluginUnderTest,
  change: object = {},
): Promise<{ request: object; answer: Answer }[]> {
  const found = [];
  for (const request of subject.samples.authenticate) {
    if ((await verdictOf(subject, 'authenticate', request)).result !== 'authenticated') continue;
    found.push({
      request: { ...request, ...change },
      answer: await subject.connection.ask('authenticate', { ...request, ...change }),
    });
  }
  if (found.length === 0) throw new Skip('no token that logs in is known; give one in --cases');
  return found;
}

function jwtExpiry(token: string): number {
  return Number(/"exp": *(\d+)/.exec(Buffer.from(token.split('.')[1] ?? '', 'base64url').toString())?.[1] ?? Infinity);
}

export const authenticateChecks: Check[] = [
  shapeCheck(
    'authenticate',
    {
      id: 'junk',
      rule: 'authenticator.proto: anyone chooses the token, so junk gets a verdict',
      advice: 'Return OUTCOME_ABSTAIN or OUTCOME_REJECTED for a token that you cannot parse.',
    },
    junkTokens,
  ),
  shapeCheck(
    'authenticate',
    {
      id: 'large',
      rule: 'authenticator.proto: a token may have 128 KiB',
      advice: 'Return OUTCOME_ABSTAIN or OUTCOME_REJECTED for a token longer than any of yours.',
    },
    () => [{ token: randomToken().padEnd(128 * 1024, 'x') }],
  ),
  {
    id: 'random-token',
    rule: 'authenticator.proto: a random or empty token never authenticates',
    advice: 'Verify the whole token before returning OUTCOME_AUTHENTICATED.',
    async run(subject) {
      for (const request of [{ token: '' }, ...junkTokens(subject)]) {
        const answer = await subject.connection.ask('authenticate', request);
        demand(answer.result !== 'authenticated', request, answer);
      }
    },
  },
  {
    id: 'token-secrecy',
    rule: 'authenticator.proto: the token appears in no reason or status message',
    advice: 'Say what is wrong with a token without quoting it, or any long part of it.',
    async run(subject) {
      for (const request of [...junkTokens(subject), ...subject.samples.authenticate]) {
        const { response, failure } = await subject.connection.ask('authenticate', request);
        const said = [response?.reason, response?.holderMessage, response?.revision, failure?.message].join(' ');
        const token = tokenOf(request);
        demand(
          token.length < 8 || !said.includes(token.slice(-16)),
          request,
          'a reason, revision or status message that quotes the token',
        );
      }
    },
  },
  {
    id: 'identity',
    rule: 'user.proto: a login has a username, and it and the uid have at most 4 KiB',
    advice: 'Set user.username with every OUTCOME_AUTHENTICATED.',
    async run(subject) {
      for (const { request, answer } of await logins(subject)) {
        const { username = '', uid = '' } = answer.response?.user ?? {};
        demand(
          username !== '' && Math.max(Buffer.byteLength(username), Buffer.byteLength(uid)) <= MAX_NAME_BYTES,
          request,
          answer,
        );
      }
    },
  },
  {
    id: 'audiences',
    rule: "authenticator.proto: audiences are never an unchecked copy of the request's",
    advice: 'Leave audiences empty unless the token itself names them.',
    async run(subject) {
      const audience = `https://${randomToken()}.invalid`;
      for (const { request, answer } of await logins(subject, { audiences: [audience] })) {
        demand(answer.result !== 'authenticated' || !answer.response?.audiences?.includes(audience), request, answer);
      }
    },
  },
  {
    id: 'complete-groups',
    rule: 'authenticator.proto: groups_incomplete is set only for a request that invites it',
    advice: 'Without accepts_incomplete_groups, list every group or reject the token.',
    async run(subject) {
      for (const { request, answer } of await logins(subject))
        demand(!answer.response?.groupsIncomplete, request, answer);
    },
  },
  {
    id: 'expiry',
    rule: "authenticator.proto: cache_for does not pass the token's expiry",
    advice: 'Cap cache_for at the time left until exp.',
    async run(subject) {
      const askedAt = Date.now() / 1000;
      const jwts = (await logins(subject)).filter(({ request }) => Number.isFinite(jwtExpiry(tokenOf(request))));
      if (jwts.length === 0) throw new Skip('no token that logs in is a JWT with an exp');
      for (const { request, answer } of jwts) {
        demand(
          (answer.response?.cacheFor?.seconds ?? 0) <= Math.max(0, jwtExpiry(tokenOf(request)) - askedAt + 1),
          request,
          answer,
        );
      }
    },
  },
];
