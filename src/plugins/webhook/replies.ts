import { STATUS_CODES } from 'node:http';
import { z } from 'zod';
import { PluginError } from '../../sdk/errors.js';
import type { HttpReply } from '../../support/http-client.js';

function parseJson<T>(text: string, schema: z.ZodType<T>): T | undefined {
  try {
    return schema.safeParse(JSON.parse(text)).data;
  } catch {
    return undefined;
  }
}

const words = z.string().trim().min(1);
const errorMessage = z.union([
  z.object({ error: z.object({ message: words }) }).transform(({ error }) => error.message),
  z.object({ message: words }).transform(({ message }) => message),
  z.object({ error: words }).transform(({ error }) => error),
]);

/** The webhook's own words where its body has any, and otherwise the HTTP status. */
export function describeError({ status, text }: HttpReply): string {
  return parseJson(text, errorMessage) ?? `the webhook answered HTTP ${status} ${STATUS_CODES[status] ?? ''}`.trim();
}

/** The `status` of a successful reply. Anything else is a failure. */
export function readStatus<T>(reply: HttpReply, schema: z.ZodType<T>): T {
  if (reply.status < 200 || reply.status > 206) {
    throw new PluginError(reply.status === 429 ? 'RESOURCE_EXHAUSTED' : 'UNAVAILABLE', describeError(reply));
  }
  const body = parseJson(reply.text, z.object({ status: schema }));
  if (!body)
    throw new PluginError(
      'INTERNAL',
      'the webhook answered with something other than a JSON object with a valid status',
    );
  return body.status;
}
