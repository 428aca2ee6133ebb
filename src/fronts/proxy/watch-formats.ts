/** The forms in which the apiserver sends a watch, each with the `ERROR` event by which it ends one. */
import type { IncomingHttpHeaders } from 'node:http';
import { failureStatusToJson } from '../../kubernetes/model/review-json.js';
import type { Ending, StreamFormat } from './framed-stream.js';
import { encodeFields, encodeObject } from './protobuf.js';
import { REASONS } from './refusal.js';

const NEWLINE = 0x0a;
const LENGTH_BYTES = 4;
const NOTHING = Buffer.alloc(0);

/** As a Kubernetes `Status`. */
export function endingToJson({ code, message }: Ending): string {
  return failureStatusToJson(code, REASONS[code], message);
}

export function toErrorEvent(ending: Ending): Buffer {
  return Buffer.from(`{"type":"ERROR","object":${endingToJson(ending)}}\n`);
}

/** One event to a line. */
class JsonWatch implements StreamFormat {
  isBetweenMessages = true;

  skipMessage(chunk: Buffer, from: number): number {
    const end = chunk.indexOf(NEWLINE, from);
    this.isBetweenMessages = end >= 0;
    return end >= 0 ? end + 1 : chunk.length;
  }

  encode(ending: Ending): Buffer {
    return ending.mayResume ? NOTHING : toErrorEvent(ending);
  }
}

/** Each event comes after its length. */
class ProtobufWatch implements StreamFormat {
  private lengthBytesRead = 0;
  private bytesLeft = 0;

  get isBetweenMessages(): boolean {
    return this.lengthBytesRead === 0;
  }

  skipMessage(chunk: Buffer, from: number): number {
    let at = from;
    for (; this.lengthBytesRead < LENGTH_BYTES; this.lengthBytesRead++) {
      if (at === chunk.length) return at;
      this.bytesLeft = this.bytesLeft * 256 + chunk.readUInt8(at++);
    }
    const skipped = Math.min(this.bytesLeft, chunk.length - at);
    this.bytesLeft -= skipped;
    if (this.bytesLeft === 0) this.lengthBytesRead = 0;
    return at + skipped;
  }

  encode({ code, message, mayResume }: Ending): Buffer {
    if (mayResume) return NOTHING;
    const status = encodeObject('Status', { 2: 'Failure', 3: message, 4: REASONS[code], 6: code });
    const event = encodeFields({ 1: 'ERROR', 2: encodeFields({ 1: status }) });
    const length = Buffer.alloc(LENGTH_BYTES);
    length.writeUInt32BE(event.length);
    return Buffer.concat([length, event]);
  }
}

/** Undefined for a reply to which no event can be added, such as a compressed one. */
export function findWatchFormat(headers: IncomingHttpHeaders): StreamFormat | undefined {
  if (headers['content-encoding'] !== undefined || headers['content-length'] !== undefined) return undefined;
  const [type] = headers['content-type']?.split(';') ?? [];
  if (type === 'application/json') return new JsonWatch();
  return type === 'application/vnd.kubernetes.protobuf' ? new ProtobufWatch() : undefined;
}
