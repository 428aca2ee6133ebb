/**
 * Cedar's earlier answers. Most of a call to the library goes to taking in the request, and a set of policies says the
 * same of all requests that agree on what it reads.
 */
import type { Diagnostics } from '@cedar-policy/cedar-wasm/nodejs';
import { LRUCache } from 'lru-cache';
import type { ParsedSet } from './engine.js';
import { type CedarRequest, isSame } from './entities.js';
import { type Mentions, mentionedGroups } from './query.js';
import type { Read } from './reads.js';

/** A longer value is rare, and would be copied into a key for each set. */
const MAX_VALUE_CHARACTERS = 512;
/** About what an entry takes apart from its key. */
const ENTRY_CHARACTERS = 200;

const answers = new LRUCache<string, Diagnostics>({
  maxSize: 4 * 2 ** 20,
  sizeCalculation: ({ reason }, key) => ENTRY_CHARACTERS + key.length + 8 * reason.length,
});

function valueOf({ principal, resource }: CedarRequest, read: Read): unknown {
  // Cedar is given one entity for the two if they have the same ID.
  const entity = read.startsWith('principal') || isSame(principal, resource) ? principal : resource;
  const dot = read.indexOf('.');
  if (dot < 0) return entity.uid.id;
  const attribute = read.slice(dot + 1);
  return Object.hasOwn(entity.attrs, attribute) ? entity.attrs[attribute] : null;
}

/** Undefined if the answer is not to be kept. */
export function keyOf(set: ParsedSet, mentions: Mentions, access: CedarRequest): string | undefined {
  if (!mentions.reads) return undefined;
  const { principal, resource, verb } = access;
  const values = [verb, ...mentions.reads.map((read) => valueOf(access, read))];
  if (values.some((value) => typeof value === 'string' && value.length > MAX_VALUE_CHARACTERS)) return undefined;
  const types = [principal.uid.type, resource.uid.type, isSame(principal, resource)];
  return set.key + JSON.stringify([types, values, mentionedGroups(access, mentions)]);
}

export function recallAnswer(key: string | undefined): Diagnostics | undefined {
  return key === undefined ? undefined : answers.get(key);
}

/** Whether it was kept. One with an error is not, since the message names the entities, which the key leaves out. */
export function keepAnswer(key: string | undefined, answer: Diagnostics): boolean {
  if (key === undefined || answer.errors.length > 0) return false;
  answers.set(key, answer);
  return true;
}
