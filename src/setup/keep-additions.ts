/** Carries what someone added to a manifest by hand over to the version that `init --update` writes. */

export function isMapping(value: unknown): value is Record<string, unknown> {
  return value instanceof Object && !Array.isArray(value);
}

export function nameOf(item: unknown): unknown {
  if (!isMapping(item)) return undefined;
  return isMapping(item.metadata) ? item.metadata.name : item.name;
}

/** What tells an object, container, volume, mount or variable from the others in its list. */
export function identityOf(item: unknown): string | undefined {
  const name = nameOf(item);
  return name === undefined || !isMapping(item) ? undefined : JSON.stringify([item.kind, name, item.mountPath]);
}

/** Lists of named items are merged by name. Any other list is written anew. */
export function keepAddedItems(written: readonly unknown[], present: readonly unknown[]): unknown[] {
  const identities = written.map(identityOf);
  if (identities.includes(undefined)) return [...written];
  const byIdentity = new Map(present.map((item) => [identityOf(item), item]));
  return [
    ...written.map((item, index) => keepAdditions(item, byIdentity.get(identities[index]))),
    ...present.filter((item) => isMapping(item) && !identities.includes(identityOf(item))),
  ];
}

/** `written`, with the keys and named items that only `present` has. Where both have a value, `written` wins. */
export function keepAdditions(written: unknown, present: unknown): unknown {
  if (Array.isArray(written) && Array.isArray(present)) return keepAddedItems(written, present);
  if (!isMapping(written) || !isMapping(present)) return written;
  const merged = new Map(Object.entries(written));
  for (const [key, value] of Object.entries(present)) {
    merged.set(key, merged.has(key) ? keepAdditions(merged.get(key), value) : value);
  }
  return Object.fromEntries(merged);
}
