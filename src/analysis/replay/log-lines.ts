import { createReadStream } from 'node:fs';
import { Readable } from 'node:stream';
import { StringDecoder } from 'node:string_decoder';
import { createGunzip } from 'node:zlib';
import { codeOf, messageOf, UserError } from '../../support/errors.js';

/** An audit event holds the request and the response at most, and each of those has at most 3 MiB. */
export const MAX_LINE_CHARACTERS = 16 * 1024 * 1024;
const CHUNK_BYTES = 256 * 1024;
const GZIP_FIRST_BYTE = 0x1f;

async function* bytesOf(file: string): AsyncGenerator<Buffer> {
  const source: AsyncIterable<Buffer> =
    file === '-' ? process.stdin : createReadStream(file, { highWaterMark: CHUNK_BYTES });
  const chunks = source[Symbol.asyncIterator]();
  const first = await chunks.next();
  if (first.done) return;
  const head = first.value;
  async function* all(): AsyncGenerator<Buffer> {
    yield head;
    yield* { [Symbol.asyncIterator]: () => chunks };
  }
  // By its content, since standard input has no name. No line of JSON starts with this byte.
  yield* head[0] === GZIP_FIRST_BYTE
    ? Readable.from(all()).compose<Readable>(createGunzip({ chunkSize: CHUNK_BYTES }))
    : all();
}

/** A file's lines, a batch at a time, whether or not it is gzipped. `-` is standard input. A line over the limit comes as undefined. */
export async function* readLines(file: string): AsyncGenerator<(string | undefined)[]> {
  const decoder = new StringDecoder();
  let rest: string | undefined = '';
  try {
    for await (const chunk of bytesOf(file)) {
      const [first = '', ...others] = decoder.write(chunk).split('\n');
      rest = rest === undefined || rest.length + first.length > MAX_LINE_CHARACTERS ? undefined : rest + first;
      if (others.length === 0) continue;
      const last = others.pop();
      yield [rest, ...others];
      rest = last;
    }
  } catch (error) {
    const advice =
      codeOf(error) === 'ENOENT' ? 'no such file; correct the path' : `cannot be read to its end (${messageOf(error)})`;
    throw new UserError(`${file}: ${advice}`);
  }
  if (rest !== '') yield [rest];
}
