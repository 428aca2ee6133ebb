import { STATUS_CODES } from 'node:http';
import * as z from 'zod';
import { unlessMalformed } from '../../kubernetes/model/json-fields.js';
import type { HttpReply } from '../../net/http-client.js';
import { parseJson } from '../../support/json.js';
import { PluginError } from '../../wire/status.js';

const words = z.string().trim().min(1);
const errorMessage = z.union([
  z.object({ error: z.object({ message: words }) }).transform(({ error }) => error.message),
  z.object({ message: words }).transform(({ message }) => message),
  z.object({ error: words }).transform(({ error }) => error),
]);

/** The webhook's own words where its body has any, and otherwise the HTTP status. */
export function describeError({ status, text }: HttpReply): string {
  return (
    errorMessage.safeParse(parseJson(text)).data ??
    `the webhook answered HTTP ${status} ${STATUS_CODES[status] ?? ''}`.trim()
  );
}

/** The `status` of a successful reply. Anything else is a failure. */
export function readStatus<T>(reply: HttpReply, read: (body: unknown) => T | undefined): T {
  if (reply.status < 200 || reply.status > 206) {
    throw new PluginError(reply.status === 429 ? 'RESOURCE_EXHAUSTED' : 'UNAVAILABLE', describeError(reply));
  }
  const status = unlessMalformed(() => read(parseJson(reply.text)));
  if (!status)
    throw new PluginError(
      'INTERNAL',
      'the webhook answered with something other than a JSON object with a valid status',
    );
  return status;
}
