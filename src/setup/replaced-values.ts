/** Tells which values of a manifest `init --update` replaced, since one of them may have been set by hand. */
import { isDeepStrictEqual } from 'node:util';
import { cleanText } from '../support/text.js';
import { identityOf, isMapping, nameOf } from './keep-additions.js';
import { fromYaml } from './kubeconfig.js';

const MAX_SHOWN = 20;
const MAX_VALUE_LENGTH = 200;
/** The list of the pods' files, which changes with bridge.yaml and keeps what was added. */
const FILE_LIST = /\.volumes\[config\]\.secret\.(secretName|items)$/;

function show(value: unknown): string {
  return cleanText(JSON.stringify(value), MAX_VALUE_LENGTH);
}

function isNamedList(value: unknown): value is unknown[] {
  return Array.isArray(value) && value.every((item) => identityOf(item) !== undefined);
}

function findSame(item: unknown, list: readonly unknown[]): unknown {
  return list.find((other) => identityOf(other) === identityOf(item));
}

function* compare(place: string, before: unknown, now: unknown): Generator<string> {
  if (isDeepStrictEqual(before, now) || FILE_LIST.test(place)) return;
  if (now === undefined) {
    yield `${place} is no longer there`;
  } else if (isNamedList(before) && isNamedList(now)) {
    for (const item of before) yield* compare(`${place}[${String(nameOf(item))}]`, item, findSame(item, now));
  } else if (isMapping(before) && isMapping(now)) {
    const values = new Map(Object.entries(now));
    for (const [key, value] of Object.entries(before)) yield* compare(`${place}.${key}`, value, values.get(key));
  } else {
    yield `${place} was ${show(before)}, and is now ${show(now)}`;
  }
}

/** `before` and `now` are the texts of the file `name`. */
export function listReplacedValues(name: string, before: string, now: string): string[] {
  const objects = fromYaml(name, now);
  const replaced = fromYaml(name, before)
    .filter(isMapping)
    .flatMap((object) => [
      ...compare(`${String(object.kind)}[${String(nameOf(object))}]`, object, findSame(object, objects)),
    ]);
  const rest = replaced.length > MAX_SHOWN ? [`and ${replaced.length - MAX_SHOWN} more values`] : [];
  return [...replaced.slice(0, MAX_SHOWN), ...rest].map((line) => `${name}: ${cleanText(line)}`);
}
