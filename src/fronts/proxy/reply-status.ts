/** The `Status` in a reply with which the apiserver refuses a request. */
import type { Readable } from 'node:stream';
import * as z from 'zod';
import { parseJson } from '../../support/json.js';
import { decodeObject, isProtobuf, type Layout } from './protobuf.js';

const MAX_BODY_BYTES = 16 * 1024;
const STATUS: Layout = { 2: ['status'], 3: ['message'], 4: ['reason'] };

const failure = z.object({ status: z.literal('Failure'), message: z.string(), reason: z.string().optional() });

export type FailureStatus = z.output<typeof failure>;

/** Undefined for any other body. */
export function parseFailureStatus(body: Buffer): FailureStatus | undefined {
  try {
    return failure.safeParse(isProtobuf(body) ? decodeObject(body, STATUS) : parseJson(body.toString())).data;
  } catch {
    return undefined;
  }
}

/** Reads along as the reply goes to the client, and calls `onStatus` at its end if it was a small `Status`. */
export function overhearStatus(reply: Readable, onStatus: (status: FailureStatus) => void): void {
  const chunks: Buffer[] = [];
  let size = 0;
  reply.on('data', (chunk: Buffer) => {
    size += chunk.length;
    if (size <= MAX_BODY_BYTES) chunks.push(chunk);
  });
  reply.on('end', () => {
    const status = size <= MAX_BODY_BYTES ? parseFailureStatus(Buffer.concat(chunks)) : undefined;
    if (status) onStatus(status);
  });
}
