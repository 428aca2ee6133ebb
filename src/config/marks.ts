/**
 * What the schema says of a key besides its form. A key with no mark is part of the policy hash and needs a restart,
 * so one that is added without a thought errs on the safe side.
 */
import * as z from 'zod';

const marked = { local: new WeakSet<z.core.$ZodType>(), reloads: new WeakSet<z.core.$ZodType>() };

/** Marks a key that bridges may differ in while they decide alike, such as an address or a capacity. */
export function local<Schema extends z.ZodType>(schema: Schema): Schema {
  marked.local.add(schema);
  return schema;
}

/** Marks a key whose change takes effect when the file reloads. */
export function reloads<Schema extends z.ZodType>(schema: Schema): Schema {
  marked.reloads.add(schema);
  return schema;
}

/** The keys of `value` that the schema knows and that lack the mark, at any depth. */
export function omitMarked(mark: keyof typeof marked, schema: z.ZodObject, value: object): Record<string, unknown> {
  const omitIn = (inner: z.core.$ZodType, part: unknown): unknown => {
    if (inner instanceof z.ZodOptional || inner instanceof z.ZodPrefault) return omitIn(inner.unwrap(), part);
    if (!(part instanceof Object)) return part;
    if (inner instanceof z.ZodObject) return omitMarked(mark, inner, part);
    if (!(inner instanceof z.ZodRecord)) return part;
    return Object.fromEntries(Object.entries(part).map(([key, item]) => [key, omitIn(inner.valueType, item)]));
  };
  const kept = Object.entries<z.core.$ZodType>(schema.shape).filter(([, inner]) => !marked[mark].has(inner));
  return Object.fromEntries(kept.map(([key, inner]) => [key, omitIn(inner, Reflect.get(value, key))]));
}
