import type * as z from 'zod';
import { toDotPath } from 'zod/v4/core';
import { ACCESS_VERSION } from '../../kubernetes/model/access-objects.js';
import { UserError } from '../../support/errors.js';
import { cleanText } from '../../support/text.js';

function isOfKind(object: unknown, kind: string): object is object {
  return object instanceof Object && Reflect.get(object, 'kind') === kind;
}

/** The manifests of one kind among those that a command was given. */
export function parseGiven<Parsed>(objects: readonly unknown[], kind: string, schema: z.ZodType<Parsed>): Parsed[] {
  return objects
    .filter((object) => isOfKind(object, kind))
    .map((object) => {
      const { data, error } = schema.safeParse(object);
      if (!error) return data;
      const problems = error.issues.map(({ path, message }) => `${toDotPath(path)}: ${message}`).join('; ');
      const shown = cleanText(JSON.stringify(Reflect.get(object, 'metadata')), 200);
      throw new UserError(`the ${kind} with the metadata ${shown} is not valid for ${ACCESS_VERSION}: ${problems}`);
    });
}
