/** The part of a request that some policies can see, and what it costs Cedar to read. */
import type { EntityJson } from '@cedar-policy/cedar-wasm/nodejs';
import type { Analysis } from './analysis.js';
import type { Query } from './engine.js';
import { ACTION, GROUP, isSame, LIST_ATTRIBUTES, type CedarRequest, type Entity } from './entities.js';

const CHARACTERS_PER_VALUE = 32;

/** What some policies mention. They cannot tell whether any other group or list is there, so Cedar is spared those. */
export interface Mentions {
  groups: ReadonlySet<string>;
  lists: ReadonlySet<string>;
  readsTime: boolean;
  reads: Analysis['reads'];
}

const NONE: ReadonlySet<string> = new Set();
const setOf = (names: readonly string[]): ReadonlySet<string> => (names.length > 0 ? new Set(names) : NONE);

export function mentionsOf(policies: readonly Pick<Analysis, 'groups' | 'lists' | 'readsTime' | 'reads'>[]): Mentions {
  const areReadsKnown = policies.every(({ reads }) => reads);
  return {
    groups: setOf(policies.flatMap(({ groups }) => groups)),
    lists: setOf(policies.flatMap(({ lists }) => lists)),
    readsTime: policies.some(({ readsTime }) => readsTime),
    reads: areReadsKnown ? [...new Set(policies.flatMap(({ reads = [] }) => reads))] : undefined,
  };
}

/** The principal's groups that the policies name. */
export function mentionedGroups({ groups }: CedarRequest, mentions: Mentions): string[] {
  const [fewer, more] = groups.size < mentions.groups.size ? [groups, mentions.groups] : [mentions.groups, groups];
  return [...fewer].filter((id) => more.has(id));
}

function withLists({ uid, attrs }: Entity, lists: Mentions['lists']): Entity {
  const seen = Object.entries(attrs).filter(([name]) => lists.has(name) || !LIST_ATTRIBUTES.includes(name));
  return { uid, attrs: Object.fromEntries(seen) };
}

/** Its own cost does not grow with the parts of the request that it leaves out. */
export function queryOf(access: CedarRequest, mentions: Mentions, now: number): Query {
  const { principal, groups, verb, resource } = access;
  const target = resource.uid.type === GROUP ? resource.uid.id : undefined;
  const named = mentionedGroups(access, mentions)
    .filter((id) => id !== target)
    .map((id) => ({ type: GROUP, id }));
  const parents = target !== undefined && groups.has(target) ? [...named, resource.uid] : named;
  const entities: EntityJson[] = [{ ...withLists(principal, mentions.lists), parents }];
  if (!isSame(principal, resource)) entities.push({ ...withLists(resource, mentions.lists), parents: [] });
  for (const uid of named) entities.push({ uid, attrs: { name: uid.id }, parents: [] });
  const context: Query['context'] = mentions.readsTime
    ? { now: { __extn: { fn: 'datetime', arg: new Date(now).toISOString() } } }
    : {};
  return { principal: principal.uid, action: { type: ACTION, id: verb }, resource: resource.uid, context, entities };
}

/** The number of values in a query, with long text counting as several. It stops counting once it is past `limit`. */
export function weigh(value: unknown, limit: number): number {
  if (typeof value === 'string') return 1 + value.length / CHARACTERS_PER_VALUE;
  if (!(value instanceof Object)) return 1;
  if (Array.isArray(value) && value.length > limit) return value.length;
  let weight = 1;
  for (const child of Object.values(value)) if (weight <= limit) weight += weigh(child, limit - weight);
  return weight;
}
