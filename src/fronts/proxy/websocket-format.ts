/** The frames that a WebSocket server sends (RFC 6455), and how each of Kubernetes' subprotocols reports an error. */
import type { IncomingHttpHeaders } from 'node:http';
import { isPodStream } from '../../kubernetes/model/cluster-request.js';
import type { Attributes } from '../../kubernetes/model/target.js';
import { cleanText } from '../../support/text.js';
import type { Ending, StreamFormat } from './framed-stream.js';
import { endingToJson, toErrorEvent } from './watch-formats.js';

const FINAL = 0x80;
const OPCODES = { text: 1, binary: 2, close: 8 };
const CLOSE_CODES = { normal: 1000, policyViolation: 1008, tryAgainLater: 1013 };
/** In place of a length, these say that it follows in two bytes, or in eight. */
const LENGTH_IN_TWO = 126;
const LENGTH_IN_EIGHT = 127;
const MAX_CLOSE_REASON_BYTES = 123;
const MAX_MESSAGE_BYTES = 4096;
const ERROR_CHANNEL = 3;
const CHANNEL_PROTOCOL = /^(?:v(\d)\.)?(base64\.)?channel\.k8s\.io$/;
const FIRST_VERSION_WITH_STATUS = 4;

/** The payload has under 64 KiB. */
function toFrame(opcode: number, payload: Buffer): Buffer {
  const { length } = payload;
  const lengthBytes = length < LENGTH_IN_TWO ? [length] : [LENGTH_IN_TWO, length >> 8, length & 0xff];
  return Buffer.concat([Buffer.from([FINAL | opcode, ...lengthBytes]), payload]);
}

function toCloseFrame(closeCode: number, { brief, requestId }: Ending): Buffer {
  const id = `; request id ${requestId}`;
  const reason = cleanText(brief, MAX_CLOSE_REASON_BYTES - id.length) + id;
  return toFrame(OPCODES.close, Buffer.concat([Buffer.from([closeCode >> 8, closeCode & 0xff]), Buffer.from(reason)]));
}

function closeAsFailure(ending: Ending): Buffer {
  return toCloseFrame(ending.code === 503 ? CLOSE_CODES.tryAgainLater : CLOSE_CODES.policyViolation, ending);
}

function endCommand(ending: Ending, version: number, isBase64: boolean): Buffer {
  const error = Buffer.from(version >= FIRST_VERSION_WITH_STATUS ? endingToJson(ending) : ending.message);
  const frame = isBase64
    ? toFrame(OPCODES.text, Buffer.from(`${ERROR_CHANNEL}${error.toString('base64')}`))
    : toFrame(OPCODES.binary, Buffer.concat([Buffer.from([ERROR_CHANNEL]), error]));
  // After any other code, kubectl shows the close and drops what the error channel said.
  return Buffer.concat([frame, toCloseFrame(CLOSE_CODES.normal, ending)]);
}

function endWatch(ending: Ending): Buffer {
  if (ending.mayResume) return closeAsFailure(ending);
  return Buffer.concat([toFrame(OPCODES.text, toErrorEvent(ending)), closeAsFailure(ending)]);
}

class WebSocketFormat implements StreamFormat {
  /** What has come of the current frame's header, until that is whole. */
  private header: number[] = [];
  private payloadLeft = 0;
  private isFragmented = false;

  constructor(private readonly toLastFrames: (ending: Ending) => Buffer) {}

  get isBetweenMessages(): boolean {
    return this.header.length === 0 && this.payloadLeft === 0 && !this.isFragmented;
  }

  skipMessage(chunk: Buffer, from: number): number {
    let at = from;
    do {
      const skipped = Math.min(this.payloadLeft, chunk.length - at);
      this.payloadLeft -= skipped;
      at += skipped;
      if (skipped === 0) this.readHeaderByte(chunk.readUInt8(at++));
    } while (at < chunk.length && !this.isBetweenMessages);
    return at;
  }

  encode(ending: Ending): Buffer {
    return this.toLastFrames({ ...ending, message: cleanText(ending.message, MAX_MESSAGE_BYTES) });
  }

  private readHeaderByte(byte: number): void {
    this.header.push(byte);
    const [first = 0, length, ...more] = this.header;
    const moreBytes = length === LENGTH_IN_EIGHT ? 8 : length === LENGTH_IN_TWO ? 2 : 0;
    if (length === undefined || more.length < moreBytes) return;
    this.payloadLeft = moreBytes === 0 ? length : more.reduce((sum, next) => sum * 256 + next, 0);
    this.header = [];
    // A control frame may come between the fragments of a message.
    const isControl = (first & OPCODES.close) !== 0;
    if (!isControl) this.isFragmented = (first & FINAL) === 0;
  }
}

export function createWebSocketFormat(
  attributes: Attributes,
  request: IncomingHttpHeaders,
  reply: IncomingHttpHeaders,
): StreamFormat {
  const { verb, subresource } = attributes.resource ?? {};
  // A client that names no subprotocol gets the first version. A forwarded port numbers its channels in another way.
  const channels = CHANNEL_PROTOCOL.exec(reply['sec-websocket-protocol'] || 'channel.k8s.io');
  if (channels && isPodStream(attributes) && subresource !== 'portforward') {
    const [, version = '1', base64] = channels;
    return new WebSocketFormat((ending) => endCommand(ending, Number(version), base64 !== undefined));
  }
  const isJsonWatch = verb === 'watch' && !/protobuf|cbor|yaml/.test(request.accept ?? '');
  return new WebSocketFormat(isJsonWatch ? endWatch : closeAsFailure);
}
