/** Kubernetes' protobuf, for the few small messages that the proxy reads or writes. */
import { BinaryReader, BinaryWriter, WireType } from '@bufbuild/protobuf/wire';

/** What a whole object starts with, before the envelope that names its type. */
const MAGIC = Buffer.from('k8s\0');

/** By field number: the key in JSON, the layout of a nested message, and whether the field repeats. */
export type Layout = Record<number, [key: string, nested?: Layout | undefined, repeats?: true]>;

function decodeMessage(bytes: Uint8Array, layout: Layout): Record<string, unknown> {
  const message: Record<string, unknown> = {};
  const lists: Record<string, unknown[]> = {};
  for (const reader = new BinaryReader(bytes); reader.pos < reader.len;) {
    const [number, wireType] = reader.tag();
    const field = layout[number];
    if (!field || wireType !== WireType.LengthDelimited) {
      reader.skip(wireType);
      continue;
    }
    const [key, nested, repeats] = field;
    const value = nested ? decodeMessage(reader.bytes(), nested) : reader.string();
    if (repeats) (lists[key] ??= []).push(value);
    else message[key] = value;
  }
  return { ...message, ...lists };
}

export function isProtobuf(body: Buffer): boolean {
  return body.subarray(0, MAGIC.length).equals(MAGIC);
}

/** The text fields of the object that `layout` names, as JSON would have them. It throws if the body is malformed. */
export function decodeObject(body: Buffer, layout: Layout): unknown {
  return decodeMessage(body.subarray(MAGIC.length), { 2: ['object', layout] }).object;
}

/** By field number. A nested message is given as its bytes. */
type Fields = Record<number, string | number | Uint8Array>;

export function encodeFields(fields: Fields): Uint8Array {
  const writer = new BinaryWriter();
  for (const [number, value] of Object.entries(fields)) {
    if (typeof value === 'number') writer.tag(Number(number), WireType.Varint).int32(value);
    else writer.tag(Number(number), WireType.LengthDelimited).bytes(Buffer.from(value));
  }
  return writer.finish();
}

/** A whole object of the core API. */
export function encodeObject(kind: string, fields: Fields): Buffer {
  return Buffer.concat([MAGIC, encodeFields({ 1: encodeFields({ 1: 'v1', 2: kind }), 2: encodeFields(fields) })]);
}
