import type { RecordBatch } from "../ports/source.ts";

export interface StoredRecord {
  readonly offset: number;
  readonly timestamp: number;
  readonly key: Uint8Array | undefined;
  readonly value: Uint8Array | undefined;
  /** Key, value and headers, in Kafka's wire format. */
  readonly body: Uint8Array;
}

/** Reads the parts of records in Kafka's wire format. Past the end, it reads zeros. */
export class RecordCursor {
  at = 0;
  readonly #bytes: Uint8Array;

  constructor(bytes: Uint8Array) {
    this.#bytes = bytes;
  }

  varint(): number {
    let value = 0;
    for (let weight = 1; ; weight *= 128) {
      const byte = this.#bytes[this.at++] ?? 0;
      value += (byte & 0x7f) * weight;
      if (byte < 0x80) return value % 2 === 0 ? value / 2 : -(value + 1) / 2;
    }
  }

  /** Reads a key or a value, which is undefined if it is null. */
  field(): Uint8Array | undefined {
    const length = this.varint();
    return length < 0 ? undefined : this.#bytes.subarray(this.at, (this.at += length));
  }
}

/** Views of a batch's records. The hot path reads records in place instead, without an object for each. */
export function recordsOf(batch: Omit<RecordBatch, "topicId">): StoredRecord[] {
  const { records: bytes, count, baseOffset, baseTimestamp, appendTime } = batch;
  const cursor = new RecordCursor(bytes);
  const records: StoredRecord[] = [];
  while (records.length < count && cursor.at < bytes.length) {
    const end = cursor.varint() + cursor.at;
    if (end <= cursor.at) break;
    cursor.at++; // attributes
    const created = baseTimestamp + cursor.varint();
    const offset = baseOffset + cursor.varint();
    const body = bytes.subarray(cursor.at, end);
    const [key, value] = [cursor.field(), cursor.field()];
    records.push({ offset, timestamp: appendTime ?? created, body, key, value });
    cursor.at = end;
  }
  return records;
}
