/** What the contract lets an authenticator do, and is dangerous. */
import { type Check, demand, type PluginUnderTest } from '../check.js';
import type { Response } from '../messages.js';
import { randomToken } from '../samples.js';
import { logins, part, tokenOf } from './authenticate.js';

const MAX_POSITIONS = 48;

/** Differs in its high bits, since base64 ignores the low bits of a last character. */
function otherThan(character: string): string {
  return /[A-P]/.test(character) ? 'w' : 'A';
}

function swapCase(text: string): string {
  return text.replace(/[a-z]/gi, (letter) => (letter < 'a' ? letter.toLowerCase() : letter.toUpperCase()));
}

function forgeriesOf(token: string): [string, string][] {
  const [header, claims, signature] = token.split('.');
  if (!header?.startsWith('ey') || signature === undefined) return [];
  return [
    ['with no signature', `${header}.${claims}.`],
    ['with alg "none"', `${Buffer.from('{"alg":"none"}').toString('base64url')}.${claims}.`],
  ];
}

/** Tokens that are nearly `token`, each after the words for how it differs. */
function nearTokens(token: string): [change: string, token: string][] {
  const bare = token.replace(/=+$/, '');
  const count = Math.min(bare.length, MAX_POSITIONS);
  const positions = Array.from({ length: count }, (_, step) =>
    Math.round((step * (bare.length - 1)) / Math.max(count - 1, 1)),
  );
  return [
    ...forgeriesOf(token),
    ['with text after it', `${bare}xxxx`],
    ['with text before it', `xxxx${token}`],
    ['without its last character', bare.slice(0, -1)],
    ['without its second half', token.slice(0, token.length / 2)],
    ['in lower case', token.toLowerCase()],
    [
      'with the case of its second half swapped',
      token.slice(0, token.length / 2) + swapCase(token.slice(token.length / 2)),
    ],
    ...positions.map((at): [string, string] => [
      `with character ${at + 1} changed`,
      token.slice(0, at) + otherThan(token.charAt(at)) + token.slice(at + 1),
    ]),
  ];
}

type User = NonNullable<Response['user']>;

const PIECE_CHARACTERS = 16;
const SHORTEST_SECRET = 8;
const RESERVED = /^\s*(system:(?!authenticated$)|kubeadm:)/;
const MISSING_VALUE = /^$|(^|:)(undefined|null|None|<nil>|NaN)$|\[object \w+\]/;

async function identities(subject: PluginUnderTest): Promise<{ request: object; user: User }[]> {
  return (await logins(subject)).flatMap(({ request, answer: { response } }) =>
    response?.user ? [{ request, user: response.user }] : [],
  );
}

/** A token may hold its owner's name, so a piece that is in `name` is no secret. */
function quotes(text: string, token: string, name: string = ''): boolean {
  if (token.length < SHORTEST_SECRET) return text === token && text !== name;
  const spellings = (['utf8', 'base64', 'base64url', 'hex'] as const).map((how) => Buffer.from(token).toString(how));
  if (spellings.some((spelling) => text.includes(spelling))) return true;
  for (let at = 0; at + PIECE_CHARACTERS <= token.length; at++) {
    const piece = token.slice(at, at + PIECE_CHARACTERS);
    if (text.includes(piece) && !name.includes(piece)) return true;
  }
  return false;
}

export const riskyLoginChecks: Check[] = [
  {
    id: 'near-token',
    rule: 'a token that is nearly a right one does not log in',
    advice:
      "Compare the whole token, or its hash, exactly. Verify a JWT's signature, with an algorithm that you chose.",
    async run(subject) {
      const known = subject.samples.authenticate.map(tokenOf);
      for (const { request } of await logins(subject)) {
        for (const [change, token] of nearTokens(tokenOf(request))) {
          if (known.includes(token)) continue;
          const { result } = await subject.connection.ask('authenticate', { ...request, token });
          demand(result !== 'authenticated', `a token from your cases, ${change}`, result);
        }
      }
    },
  },
  {
    id: 'token-in-identity',
    rule: 'an identity goes to audit logs and admission webhooks, so it holds nothing of the token',
    advice: 'Use an id that is no secret, or a hash of the token.',
    async run(subject) {
      for (const { request, user } of await identities(subject)) {
        for (const [field, value] of Object.entries(user)) {
          const text = typeof value === 'string' ? value : JSON.stringify(value);
          demand(!quotes(text, tokenOf(request), user.username), request, `a login with the token in its ${field}`);
        }
      }
    },
  },
  {
    id: 'token-start',
    rule: 'a reason or status message holds no long piece of the token',
    advice: 'Name a token by a hash, not by its start.',
    async run(subject) {
      for (const sample of subject.samples.authenticate) {
        for (const token of [tokenOf(sample), `${tokenOf(sample)}xxxx`]) {
          const { response, failure } = await subject.connection.ask('authenticate', { ...sample, token });
          const said = [response?.reason, response?.holderMessage, failure?.message].join(' ');
          demand(!quotes(said, token, response?.user?.username), { token }, 'a message with a piece of the token');
        }
      }
    },
  },
  {
    id: 'reserved-names',
    rule: 'names that start with "system:" or "kubeadm:" belong to Kubernetes',
    advice:
      'Use a name of your own and bind it to a role. The bridge rejects this login unless allowReserved lists it.',
    async run(subject) {
      for (const { request, user } of await identities(subject)) {
        const name = [user.username, ...user.groups].find((each) => RESERVED.test(each));
        demand(name === undefined, request, `a login with the name ${name}`);
      }
    },
  },
  {
    id: 'odd-names',
    rule: 'a name is not a missing value turned into text, and groups are not the letters of one',
    advice: 'Fail when a claim is missing, and give groups as a list.',
    async run(subject) {
      for (const { request, user } of await identities(subject)) {
        const { username, uid, groups } = user;
        const isSpread = groups.length > 1 && groups.every((group) => /^\D$/.test(group));
        const isMissing = [username, uid || 'absent', ...groups].some((name) => MISSING_VALUE.test(name));
        demand(!isSpread && !isMissing, request, { username, uid, groups });
      }
    },
  },
  {
    id: 'same-identity',
    rule: 'one token is one identity, each time',
    advice: 'Derive the uid and the groups from the account, and keep nothing from an earlier call.',
    async run(subject) {
      const gistOf = (user: Response['user']): string => JSON.stringify([user?.uid, user?.groups.toSorted()]);
      for (const { request, user } of await identities(subject)) {
        const { response } = await subject.connection.ask('authenticate', request);
        demand(gistOf(response?.user) === gistOf(user), request, 'two logins with different uids or groups');
      }
    },
  },
  {
    id: 'foreign-tokens',
    rule: "a rejection ends the chain, so another system's token gets none",
    advice: 'Return OUTCOME_ABSTAIN unless the prefix or the issuer shows that the token is yours.',
    async run({ connection }) {
      const claims = part({ iss: 'https://conformance.invalid', sub: 'someone', aud: 'other', exp: 4_000_000_000 });
      const foreign = {
        "a JWT of an issuer that is not the plugin's": `${part({ alg: 'RS256', kid: '1' })}.${claims}.${randomToken()}`,
        'a token that starts with "another-system_"': `another-system_${randomToken()}`,
      };
      for (const [what, token] of Object.entries(foreign)) {
        const { result } = await connection.ask('authenticate', { token });
        demand(result === 'abstain', what, result);
      }
    },
  },
];
