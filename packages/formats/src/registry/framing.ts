// How Confluent's serializers name a value's schema. These bytes precede the value, or are the header `__value_schema_id`:
//
//   0x00 | id, a big-endian int32 | Protobuf's message indexes
//   0x01 | GUID, 16 bytes         | Protobuf's message indexes     (only in the header)
import { RecordCursor, type StoredRecord } from "@sketchd/core";
import { uuidText } from "../decoding/values.ts";

const HEADER = Buffer.from("__value_schema_id");
const ID_END = 5;
const GUID_END = 17;

/** An id, which is unique within a registry context, or a GUID. */
export type SchemaId = number | string;

export interface Frame {
  readonly id: SchemaId;
  /** The serialized value, after its message indexes if it has any. */
  readonly payload: Uint8Array;
}

/** Returns undefined if the record names no schema. The header takes precedence, as in Confluent's deserializers. */
export function frameOf({ value, body }: StoredRecord): Frame | undefined {
  if (!value) return undefined;
  const header = schemaHeader(body);
  const bytes = header ?? value;
  const isGuid = header?.[0] === 1 && header.length >= GUID_END;
  const id = isGuid ? uuidText(Buffer.from(header.subarray(1, GUID_END))) : idOf(bytes);
  if (id === undefined) return undefined;
  const rest = bytes.subarray(isGuid ? GUID_END : ID_END);
  return { id, payload: header ? Buffer.concat([rest, value]) : rest };
}

/** Schema ids are never negative. */
function idOf(bytes: Uint8Array): number | undefined {
  if (bytes.length < ID_END || bytes[0] !== 0) return undefined;
  const id = (bytes[1]! << 24) | (bytes[2]! << 16) | (bytes[3]! << 8) | bytes[4]!;
  return id < 0 ? undefined : id;
}

/** If the header is repeated, the last one counts. */
function schemaHeader(body: Uint8Array): Uint8Array | undefined {
  const cursor = new RecordCursor(body);
  for (let field = 0; field < 2; field++) {
    const length = cursor.varint();
    cursor.at += Math.max(length, 0);
  }
  let found: Uint8Array | undefined;
  for (let left = cursor.varint(); left > 0 && cursor.at < body.length; left--) {
    const [name, value] = [cursor.field(), cursor.field()];
    if (name && HEADER.equals(name)) found = value;
  }
  return found;
}
