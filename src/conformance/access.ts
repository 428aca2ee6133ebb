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
  user: z.looseObject({ username: text, groups: z.array(z.string()).default([]) }),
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
  return { user: user.username, groups: user.groups, resource: resource && Object.fromEntries(given), nonResource };
}

export function withGroups(request: Access, groups: string[]): Access {
  return { ...request, user: { ...request.user, groups } };
}

/** For each name in a request, that name and a way to put another in its place. */
export function namesIn(sample: Access): [string, (name: string) => Access][] {
  const { user, resource, nonResource } = sample;
  const names: ReturnType<typeof namesIn> = [
    [user.username, (username) => ({ ...sample, user: { ...user, username } })],
    [resource?.resource ?? '', (name) => vary(sample, { resource: name })],
    [resource?.namespace ?? '', (namespace) => vary(sample, { namespace })],
    [resource?.name ?? '', (name) => vary(sample, { name })],
    [nonResource?.path ?? '', (path) => ({ ...sample, nonResource: { verb: nonResource?.verb ?? '', path } })],
  ];
  for (const [index, group] of user.groups.entries())
    names.push([group, (name) => withGroups(sample, user.groups.with(index, name))]);
  return names.filter(([name]) => name.length > 1);
}

export function otherEnding(name: string): string {
  return name.slice(0, -1) + (name.endsWith('x') ? 'y' : 'x');
}
