import type { IncomingMessage } from 'node:http';
import { promisify } from 'node:util';
import { brotliDecompress, gunzip, inflate } from 'node:zlib';
import { CodedError, codeOf } from '../support/errors.js';

const DECODERS = new Map([
  ['gzip', promisify(gunzip)],
  ['x-gzip', promisify(gunzip)],
  ['deflate', promisify(inflate)],
  ['br', promisify(brotliDecompress)],
]);

export class ReplyTooLarge extends CodedError {
  readonly code = 'REPLY_TOO_LARGE';
}

/** The text of an HTTP reply, decompressed if need be. It throws once either form is over `maxBytes`. */
export async function readBody(reply: IncomingMessage, maxBytes: number): Promise<string> {
  const tooLarge = (): Error => new ReplyTooLarge(`the reply is over ${maxBytes} bytes`);
  const chunks: Buffer[] = [];
  let size = 0;
  const body: AsyncIterable<Buffer> = reply;
  for await (const chunk of body) {
    if ((size += chunk.length) > maxBytes) throw tooLarge();
    chunks.push(chunk);
  }
  const bytes = Buffer.concat(chunks);
  const decode = DECODERS.get(reply.headers['content-encoding']?.toLowerCase() ?? '');
  if (!decode || size === 0) return new TextDecoder().decode(bytes);
  try {
    return new TextDecoder().decode(await decode(bytes, { maxOutputLength: maxBytes }));
  } catch (error) {
    throw codeOf(error) === 'ERR_BUFFER_TOO_LARGE' ? tooLarge() : new Error('the reply is not compressed as it says');
  }
}
