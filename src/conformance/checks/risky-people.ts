/** Mistakes in how an authorizer tells people, and requests, apart. */
import { randomUUID } from 'node:crypto';
import {
  type Access,
  accessSamples,
  brief,
  findRunOn,
  namesIn,
  OTHER,
  otherEnding,
  otherStart,
  resultOf,
  samplesWith,
  vary,
  withGroups,
} from '../access.js';
import { type Check, demand, type PluginUnderTest } from '../check.js';

/** More than a provider puts in one token. */
const MANY_GROUPS = Array.from({ length: 300 }, (_, index) => `${OTHER}-${index}`);
const FIELDS = ['verb', 'apiGroup', 'resource', 'subresource', 'namespace', 'name'] as const;
const FREE_FIELDS = ['username', 'groups', 'namespace', 'name'] as const;
type FreeField = (typeof FREE_FIELDS)[number];

function withValue(request: Access, fields: readonly FreeField[], value: string): Access {
  return fields.reduce((changed, field) => {
    const { user } = changed;
    if (field === 'groups') return withGroups(changed, [...user.groups, value]);
    return field === 'username'
      ? { ...changed, user: { ...user, username: value } }
      : vary(changed, { [field]: value });
  }, request);
}

/** Another group with the same prefix, such as a second team. */
function siblingOf(group: string): string[] {
  const [prefix] = /^.+[-:/_]/.exec(group) ?? [];
  return prefix ? [prefix + OTHER] : [];
}

const newName = (): string => `${OTHER}-${randomUUID()}`;

/** The fields that make no difference to this verdict. With new values there, a request is one that was never asked. */
async function listFreeFields(subject: PluginUnderTest, sample: Access): Promise<FreeField[]> {
  const result = await resultOf(subject, sample);
  const free: FreeField[] = [];
  for (const field of FREE_FIELDS) {
    if ((await resultOf(subject, withValue(sample, [field], newName()))) === result) free.push(field);
  }
  return free;
}

/** The groups without which the request would not be denied. */
async function listDeniedGroups(subject: PluginUnderTest, sample: Access): Promise<string[]> {
  const { groups } = sample.user;
  const denied: string[] = [];
  for (const [index, group] of groups.entries()) {
    if ((await resultOf(subject, withGroups(sample, groups.with(index, OTHER)))) !== 'deny') denied.push(group);
  }
  return denied;
}

export const riskyPeopleChecks: Check[] = [
  {
    id: 'group-order',
    rule: "a verdict does not depend on the order of a user's groups, or on groups that no rule names",
    advice: 'Look at every group. A real login has system:authenticated, and may have hundreds more.',
    async run(subject) {
      for (const sample of accessSamples(subject)) {
        const { groups } = sample.user;
        const result = await resultOf(subject, sample);
        const lists = {
          'in reverse': groups.toReversed(),
          'after another': [OTHER, ...groups],
          'before another': [...groups, OTHER],
          'after others like them': [...groups.flatMap(siblingOf), ...groups],
          'before others like them': [...groups, ...groups.flatMap(siblingOf)],
          'after 300 others': [...MANY_GROUPS, ...groups],
        };
        for (const [how, list] of Object.entries(lists)) {
          const other = await resultOf(subject, withGroups(sample, list));
          demand(other === result, brief(sample), `${result}, but ${other} with those groups ${how}`);
        }
      }
    },
  },
  {
    id: 'group-mix',
    rule: 'a deny for one group holds for someone who is in another group too',
    advice: 'Look for a deny before any allow. If that group is an exception, add a case with both groups.',
    async run(subject) {
      const samples = accessSamples(subject);
      const everyGroup = new Set(samples.flatMap(({ user }) => user.groups));
      for (const sample of await samplesWith(subject, 'deny')) {
        const denied = await listDeniedGroups(subject, sample);
        // A test of "every group" passes for someone who has none.
        const alone = withGroups(sample, []);
        if ((await resultOf(subject, withGroups(sample, [OTHER]))) === 'deny') {
          const result = await resultOf(subject, alone);
          demand(result === 'deny', brief(alone), `${result}, though it is denied with a group that no rule names`);
        }
        for (const group of everyGroup) {
          const hasBoth = ({ user }: Access): boolean => [...denied, group].every((each) => user.groups.includes(each));
          if (samples.some(hasBoth)) continue;
          for (const groups of [
            [group, ...sample.user.groups],
            [...sample.user.groups, group],
          ]) {
            const request = withGroups(sample, groups);
            const result = await resultOf(subject, request);
            demand(result === 'deny', brief(request), `${result}, though it is denied without the group ${group}`);
          }
        }
      }
    },
  },
  {
    id: 'partial-name',
    rule: 'a deny, or an exception to it, is for a name and not for one that is nearly the same',
    advice:
      'Compare whole names, and include the separator in a prefix or suffix, as in "dev-". For a pattern that you mean, use a longer name in the case, and add one with no separator if none is needed.',
    async run(subject) {
      for (const sample of accessSamples(subject)) {
        const result = await resultOf(subject, sample);
        // Another check has the allows.
        for (const [name, withName, field] of result === 'allow' ? [] : namesIn(sample)) {
          const isAlike = async (other: string): Promise<boolean> =>
            (await resultOf(subject, withName(other))) === result;
          if (await isAlike(OTHER)) continue;
          // A deny of all that starts with "prod" is often meant, and lets nobody in.
          const runOn = result === 'deny' ? undefined : await findRunOn(subject, field, name, isAlike);
          demand(runOn === undefined, brief(withName(runOn ?? name)), `${result}, as for ${JSON.stringify(name)}`);
          if (await isAlike(otherEnding(name))) continue;
          // A deny that ignores letter case harms nobody.
          const cased = result === 'deny' ? [] : [name.toUpperCase(), name.toLowerCase()];
          const whole = (await isAlike(otherStart(name))) ? [] : [`x${name}`, name.slice(1), ...cased];
          for (const near of [`${name}x`, name.slice(0, -1), ...whole]) {
            const isMistaken = near !== name && (await isAlike(near));
            demand(!isMistaken, brief(withName(near)), `${result}, as for ${JSON.stringify(name)}`);
          }
        }
      }
    },
  },
  {
    id: 'memory',
    rule: 'a verdict does not depend on what was asked before',
    advice: 'Put the groups, and each field of the request, in the key of what you remember. Or let the bridge cache.',
    async run(subject) {
      for (const sample of accessSamples(subject)) {
        const free = await listFreeFields(subject, sample);
        const variants: [string, Access][] = [
          ['groups', withGroups(sample, [OTHER])],
          ['username', withValue(sample, ['username'], OTHER)],
          ...(['verb', 'path'] as const).map((field): [string, Access] => [
            field,
            { ...sample, nonResource: sample.nonResource && { ...sample.nonResource, [field]: OTHER } },
          ]),
          ...FIELDS.map((field): [string, Access] => [field, vary(sample, { [field]: OTHER })]),
        ];
        for (const [varied, variant] of variants) {
          const fields = free.filter((field) => field !== varied);
          const one = newName();
          const first = await resultOf(subject, withValue(sample, fields, one));
          const alone = await resultOf(subject, withValue(variant, fields, newName()));
          const request = withValue(variant, fields, one);
          const after = first === alone ? alone : await resultOf(subject, request);
          demand(
            after === alone,
            brief(request),
            `${after} after the same with other ${varied}, and otherwise ${alone}`,
          );
        }
      }
    },
  },
];
