/** The authorization requests among the samples, in a form that is easy to vary. */
import * as z from 'zod';
import { Skip, type PluginUnderTest } from './check.js';

const text = z.string().default('');
const selector = z.array(z.object({ key: text, operator: text, values: z.array(z.string()) })).default([]);
const resourceSchema = z.object({
  verb: text,
  apiGroup: text,
  apiVersion: text,
  resource: text,
  subresource: text,
  namespace: text,
  name: text,
  labelSelector: selector,
  fieldSelector: selector,
});
const accessSchema = z.looseObject({
  user: z.looseObject({
    username: text,
    groups: z.array(z.string()).default([]),
    extra: z.record(z.string(), z.object({ values: z.array(z.string()) })).optional(),
  }),
  resource: resourceSchema.optional(),
  nonResource: z.object({ verb: text, path: text }).optional(),
});

/** A name that no rule has. */
export const OTHER = 'conformance-other';

export type Access = z.infer<typeof accessSchema>;
export type Resource = z.infer<typeof resourceSchema>;

export function vary(request: Access, change: Partial<Resource>): Access {
  return { ...request, resource: request.resource && { ...request.resource, ...change } };
}

export async function resultOf({ connection }: PluginUnderTest, request: object): Promise<string> {
  return (await connection.ask('authorize', request)).result;
}

export function accessSamples(subject: PluginUnderTest): Access[] {
  return subject.samples.authorize.map((sample) => accessSchema.parse(sample));
}

/** The samples that get this verdict. Without one there is nothing to vary. */
export async function samplesWith(subject: PluginUnderTest, verdict: 'allow' | 'deny'): Promise<Access[]> {
  const found = [];
  for (const sample of accessSamples(subject)) if ((await resultOf(subject, sample)) === verdict) found.push(sample);
  if (found.length === 0)
    throw new Skip(`no request that gets ${verdict} is known; if there is one, give it in --cases`);
  return found;
}

/** Leaves out what is empty, as a case would. */
export function brief({ user, resource, nonResource }: Access): object {
  const given = Object.entries(resource ?? {}).filter(([, value]) => value.length > 0);
  const extras = Object.entries(user.extra ?? {}).map(([key, { values }]): [string, string[]] => [key, values]);
  const extra = extras.length > 0 ? Object.fromEntries(extras) : undefined;
  return {
    user: user.username,
    groups: user.groups,
    extra,
    resource: resource && Object.fromEntries(given),
    nonResource,
  };
}

export function withGroups(request: Access, groups: string[]): Access {
  return { ...request, user: { ...request.user, groups } };
}

/** For each name in a request, that name, a way to put another in its place, and its field. */
export function namesIn(sample: Access): [name: string, withName: (name: string) => Access, field: string][] {
  const { user, resource, nonResource } = sample;
  const names: ReturnType<typeof namesIn> = [
    [user.username, (username) => ({ ...sample, user: { ...user, username } }), 'user'],
    [resource?.apiGroup ?? '', (apiGroup) => vary(sample, { apiGroup }), 'apiGroup'],
    [resource?.subresource ?? '', (subresource) => vary(sample, { subresource }), 'subresource'],
    [resource?.resource ?? '', (name) => vary(sample, { resource: name }), 'resource'],
    [resource?.namespace ?? '', (namespace) => vary(sample, { namespace }), 'namespace'],
    [resource?.name ?? '', (name) => vary(sample, { name }), 'name'],
    [nonResource?.path ?? '', (path) => ({ ...sample, nonResource: { verb: nonResource?.verb ?? '', path } }), 'path'],
  ];
  for (const [index, group] of user.groups.entries())
    names.push([group, (name) => withGroups(sample, user.groups.with(index, name)), 'group']);
  return names.filter(([name]) => name.length > 1);
}

export function otherEnding(name: string): string {
  return name.slice(0, -1) + (name.endsWith('x') ? 'y' : 'x');
}

export function otherStart(name: string): string {
  return (name.startsWith('x') ? 'y' : 'x') + name.slice(1);
}

/**
 * A name that is taken for this one because a prefix or a suffix lacks its separator, as "devx-a" is for "dev-a".
 * A case with such a name in the same field says that it is meant.
 */
export async function findRunOn(
  subject: PluginUnderTest,
  field: string,
  name: string,
  isAlike: (other: string) => Promise<boolean>,
): Promise<string | undefined> {
  const named = accessSamples(subject).flatMap(namesIn);
  const written = named.flatMap(([other, , otherField]) => (otherField === field ? [other] : []));
  const isMeant = async (runsOn: (other: string) => boolean): Promise<boolean> => {
    const results = await Promise.all(written.filter(runsOn).map(isAlike));
    return results.includes(true);
  };
  for (const { index, 0: separator } of name.matchAll(/(?<=[a-z\d])[-:@./_](?=[a-z\d])/gi)) {
    const head = name.slice(0, index);
    const tail = name.slice(index + 1);
    const sides = [
      {
        runOn: `${head}x${separator}${tail}`,
        changed: otherEnding(head) + separator + tail,
        runsOn: (other: string) => other.startsWith(head) && !other.startsWith(head + separator),
      },
      {
        runOn: `${head}${separator}x${tail}`,
        changed: head + separator + otherStart(tail),
        runsOn: (other: string) => other.endsWith(tail) && !other.endsWith(separator + tail),
      },
    ];
    // In a regular expression, a dot that is not escaped matches any character.
    if (separator === '.') {
      const runsOn = (other: string): boolean => other.startsWith(head) && !other.startsWith(`${head}.`);
      sides.push({ runOn: `${head}x${tail}`, changed: otherEnding(head) + separator + tail, runsOn });
    }
    for (const { runOn, changed, runsOn } of sides)
      if ((await isAlike(runOn)) && !(await isAlike(changed)) && !(await isMeant(runsOn))) return runOn;
  }
  return undefined;
}
