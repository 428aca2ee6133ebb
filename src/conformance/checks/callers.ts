/** Rules that do not read enough of who is asking, or that hold for only some of what that person asks. */
import { AUTHENTICATED, parseServiceAccount, UNAUTHENTICATED } from '../../kubernetes/model/impersonation.js';
import {
  type Access,
  accessSamples,
  brief,
  namesIn,
  OTHER,
  resultOf,
  samplesWith,
  vary,
  withGroups,
} from '../access.js';
import { type Check, demand, type PluginUnderTest, verdictOf } from '../check.js';
import { USER } from '../samples.js';

type User = Access['user'];

const STRANGERS: User[] = [
  { username: OTHER, groups: [AUTHENTICATED] },
  { username: OTHER, groups: [] },
  { username: 'system:anonymous', groups: [UNAUTHENTICATED] },
];
const UNHEARD_OF = { verb: OTHER, apiGroup: OTHER, resource: OTHER, subresource: '', namespace: OTHER, name: OTHER };
const PATH = { verb: 'get', path: '/metrics' };

const by = (user: User, request: Access): Access => ({ ...request, user });
const onPath = ({ user }: Access): Access => ({ user, nonResource: PATH });
const targetOf = ({ resource, nonResource }: Access): string => JSON.stringify([resource, nonResource]);

/** The kit's own samples say nothing of what the author means. */
const isAuthors = ({ user }: Access): boolean => user.username !== USER.username;
const hasNoOwnGroup = ({ user }: Access): boolean =>
  user.groups.every((group) => group === AUTHENTICATED || group === UNAUTHENTICATED);

/** The same names, with each username as a group and each group as a username. */
function listMixUps({ username, groups }: User): User[] {
  return [{ username: OTHER, groups: [username] }, ...groups.map((group) => ({ username: group, groups: [] }))];
}

/** With no `values`, the key is left out. */
function withExtra(request: Access, key: string, values?: string[]): Access {
  const others = Object.entries(request.user.extra ?? {}).filter(([other]) => other !== key);
  return by({ ...request.user, extra: Object.fromEntries(values ? [...others, [key, { values }]] : others) }, request);
}

/** A name such as "ann@example.com" or "team:blue", as its own part and the part that says where it is from. */
interface Qualified {
  own: string;
  /** With the same own part, from somewhere else. */
  foreign: string;
  /** From that other place, with another own part. */
  unrelated: string;
}

function splitName(name: string): Qualified | undefined {
  const account = parseServiceAccount(name);
  const [, local] = /^([^@]+)@[^@]+$/.exec(name) ?? [];
  const [, last] = /^.+:([^:]+)$/.exec(name) ?? [];
  const own = local ?? last;
  if (own === undefined) return undefined;
  const elsewhere = (part: string): string => {
    if (account) return `system:serviceaccount:${OTHER}:${part}`;
    return local ? `${part}@${OTHER}.example` : `${OTHER}:${part}`;
  };
  return { own, foreign: elsewhere(own), unrelated: elsewhere(OTHER) };
}

/** Whether the verdict is about the person, since it holds for a request that no rule can name. */
async function isDeniedAll(subject: PluginUnderTest, sample: Access): Promise<boolean> {
  const request = vary(sample, UNHEARD_OF);
  if (!sample.resource || (await resultOf(subject, request)) !== 'deny') return false;
  return (await resultOf(subject, by({ username: OTHER, groups: [AUTHENTICATED] }, request))) !== 'deny';
}

export const callerChecks: Check[] = [
  {
    id: 'any-caller',
    rule: 'an allow reads who is asking, and keeps usernames and groups apart',
    advice: 'Compare the user or a group in each branch of the rule. If it is for everyone, add a case with no groups.',
    async run(subject) {
      const allowed = (await samplesWith(subject, 'allow')).filter(isAuthors);
      const forEveryone = new Set(allowed.filter(hasNoOwnGroup).map(targetOf));
      for (const sample of allowed) {
        const findAllowed = async (users: readonly User[]): Promise<Access | undefined> => {
          for (const request of users.map((user) => by(user, sample)))
            if ((await resultOf(subject, request)) === 'allow') return request;
          return undefined;
        };
        const stranger = await findAllowed(STRANGERS);
        if (stranger && forEveryone.has(targetOf(sample))) continue;
        const mistaken = stranger ?? (await findAllowed(listMixUps(sample.user)));
        if (mistaken) demand(false, brief(mistaken), `allow, as for ${JSON.stringify(brief(sample))}`);
      }
    },
  },
  {
    id: 'name-origin',
    rule: "an allow or an exception reads all of a name: an account's namespace, an address's domain, and a prefix",
    advice: 'Compare the whole name. If any origin will do, add a case with that name from a second one.',
    async run(subject) {
      const samples = accessSamples(subject);
      const written = samples.flatMap(({ user }) => [user.username, ...user.groups]);
      for (const sample of samples) {
        const result = await resultOf(subject, sample);
        // A deny that is wider than its name lets nobody in.
        for (const [name, withName, field] of result === 'deny' ? [] : namesIn(sample)) {
          const parts = field === 'user' || field === 'group' ? splitName(name) : undefined;
          const isAlike = async (other: string): Promise<boolean> =>
            (await resultOf(subject, withName(other))) === result;
          if (!parts || !(await isAlike(parts.foreign)) || (await isAlike(parts.unrelated))) continue;
          const namesakes = written.filter((other) => other !== name && splitName(other)?.own === parts.own);
          const isMeant = (await Promise.all(namesakes.map(isAlike))).includes(true);
          demand(isMeant, brief(withName(parts.foreign)), `${result}, as for ${JSON.stringify(name)}`);
        }
      }
    },
  },
  {
    id: 'extra-value',
    rule: 'an allow that needs a key of the extras reads its value, which may be "false"',
    advice: 'Compare the values of that key. If any value will do, add a case with a second one.',
    async run(subject) {
      const allowed = await samplesWith(subject, 'allow');
      for (const sample of allowed) {
        for (const key of Object.keys(sample.user.extra ?? {})) {
          const written = new Set(allowed.flatMap(({ user }) => user.extra?.[key]?.values.join() ?? []));
          if (written.size > 1 || (await resultOf(subject, withExtra(sample, key))) === 'allow') continue;
          const request = withExtra(sample, key, [OTHER]);
          demand((await resultOf(subject, request)) !== 'allow', brief(request), `allow, whatever ${key} holds`);
        }
      }
    },
  },
  {
    id: 'denied-person',
    rule: 'someone who is denied even an unknown resource is denied each request in the cases, and paths too',
    advice: 'Look for that deny before anything else. For what you mean to leave open, add a case with that user.',
    async run(subject) {
      const samples = accessSamples(subject);
      for (const denied of await samplesWith(subject, 'deny')) {
        if (!(await isDeniedAll(subject, denied))) continue;
        const { user } = denied;
        const own = samples.filter((sample) => sample.user.username === user.username);
        const isPathMeant = own.some(({ nonResource }) => nonResource);
        const stated = new Set(own.map(targetOf));
        const others = samples.filter(
          (sample) => !stated.has(targetOf(sample)) && !(isPathMeant && sample.nonResource),
        );
        for (const request of others.map((sample) => by(user, sample))) {
          const result = await resultOf(subject, request);
          demand(
            result === 'deny',
            brief(request),
            `${result}, though that user is denied a resource that no rule names`,
          );
        }
      }
    },
  },
  {
    id: 'odd-requests',
    rule: 'each user in the cases gets a verdict on any request, and not only on their own',
    advice: 'A request may have a path and no resource, and any field may be empty or unknown. Return no opinion.',
    async run(subject) {
      for (const sample of accessSamples(subject)) {
        const changes = Object.keys(UNHEARD_OF).flatMap((field) =>
          ['', OTHER, 'constructor'].map((value) => ({ [field]: value })),
        );
        const requests = [onPath(sample), withGroups(sample, []), ...changes.map((change) => vary(sample, change))];
        for (const request of requests) await verdictOf(subject, 'authorize', request);
      }
    },
  },
];
