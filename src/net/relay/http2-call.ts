/** One GET over HTTP/2: whether it may share a connection, and the reading of its reply. */
import type { IncomingHttpHeaders } from 'node:http';
import { type ClientHttp2Stream, constants } from 'node:http2';
import type { RequestHead } from '../connection-pool.js';
import { type Reply, ReplyBody, type Sending } from './messages.js';

/** A load balancer may close the whole connection, with everyone's streams, for a head that is over its limit. */
const MAX_HEAD_BYTES = 8 * 1024;
/** What HTTP/2 reckons for a header besides its text. */
const HEADER_OVERHEAD_BYTES = 32;
const PLAIN_NAME = /^[\w!#$%&'*+.^`|~-]+$/;
const PLAIN_VALUE = /^(?! )[ -~]*(?<! )$/;
const PLAIN_TARGET = /^\/[!-~]*$/;
/** A chunk takes some 200 bytes besides its data, so those that wait for a reader are joined up to this size. */
const JOINED_BYTES = 1024;
const NO_BYTES = Buffer.alloc(0);

/**
 * Whether a head is small, and all in printable ASCII. Node's HTTP/2 client checks no value: it cuts each character to
 * one byte, which could make one name into another, and a control character breaks the whole connection.
 */
export function isPlain({ target, headers }: RequestHead): boolean {
  let bytes = target.length;
  for (const [name, values] of Object.entries(headers)) {
    if (!PLAIN_NAME.test(name)) return false;
    for (const value of [values ?? []].flat().map(String)) {
      bytes += name.length + value.length + HEADER_OVERHEAD_BYTES;
      if (!PLAIN_VALUE.test(value)) return false;
    }
  }
  return bytes <= MAX_HEAD_BYTES && PLAIN_TARGET.test(target);
}

/** A chunk is a slice of what the connection read for all its streams, and would keep all of that in memory. */
function copyOf(chunk: Buffer): Buffer {
  const copy = Buffer.allocUnsafeSlow(chunk.length);
  chunk.copy(copy);
  return copy;
}

/**
 * Node ends a stream in the same way whether the server finished it, reset it with NO_ERROR or CANCEL, or hung up.
 * The one difference is in the order: only for a finished stream does it push the end before it marks the stream closed.
 */
function readBody(stream: ClientHttp2Stream): ReplyBody {
  const push = stream.push.bind(stream);
  let joined = NO_BYTES;
  const pushJoined = (): void => {
    const chunk = joined;
    joined = NO_BYTES;
    if (chunk.length > 0) push(copyOf(chunk));
  };
  const body = new ReplyBody(() => {
    pushJoined();
    stream.resume();
  });
  stream.push = (chunk: Buffer | null): boolean => {
    if (chunk && !stream.isPaused()) return push(copyOf(chunk));
    if (chunk) {
      joined = Buffer.concat([joined, chunk]);
      if (joined.length >= JOINED_BYTES) pushJoined();
      return stream.readableLength < stream.readableHighWaterMark;
    }
    pushJoined();
    if (body.isWhole || body.destroyed) return push(null);
    if (stream.closed || stream.destroyed) {
      // Node goes on using the stream after this call, and would throw if it were destroyed now.
      process.nextTick(() => stream.destroy());
      return push(null);
    }
    // Each read passes data to the body. Left in the stream, it would be lost if the connection closed now.
    while (stream.read() !== null);
    body.finish();
    stream.resume();
    return push(null);
  };
  stream.on('data', (chunk: Buffer) => {
    if (!body.push(chunk)) stream.pause();
  });
  stream.on('close', () => {
    if (!body.isWhole) body.destroy(new Error('the reply was cut short'));
  });
  return body;
}

/** Resolves once the reply has begun, or with undefined if the stream closes before that. */
export function receiveReply(stream: ClientHttp2Stream, sending: Sending): Promise<Reply | undefined> {
  const body = readBody(stream.on('error', () => undefined));
  sending.onCarrier({ incoming: stream });
  sending.closed.onCancel(() => stream.close(constants.NGHTTP2_CANCEL));
  return new Promise((resolve) => {
    const giveUp = (): void => resolve(undefined);
    stream.on('close', giveUp).once('response', ({ ':status': status = 0, ...rest }) => {
      const headers: IncomingHttpHeaders = Object.fromEntries(Object.entries(rest));
      stream.off('close', giveUp);
      resolve({ status, headers, body });
    });
  });
}
