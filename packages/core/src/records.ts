import type { RecordBatch } from "./ports/source.ts";

export interface StoredRecord {
  readonly offset: number;
  readonly timestamp: number;
  readonly key: Uint8Array | undefined;
  readonly value: Uint8Array | undefined;
  /** Key, value and headers, in Kafka's wire format. */
  readonly body: Uint8Array;
}

/** Views of a batch's records. Not for the hot path, which reads them in place, with no object for each. */
export function recordsOf(batch: Omit<RecordBatch, "topicId">): StoredRecord[] {
  const { records: bytes, count, baseOffset, baseTimestamp, appendTime } = batch;
  let at = 0;
  const varint = (): number => {
    let value = 0;
    for (let weight = 1; ; weight *= 128) {
      const byte = bytes[at++] ?? 0;
      value += (byte & 0x7f) * weight;
      if (byte < 0x80) return value % 2 === 0 ? value / 2 : -(value + 1) / 2;
    }
  };
  const field = (): Uint8Array | undefined => {
    const length = varint();
    return length < 0 ? undefined : bytes.subarray(at, (at += length));
  };

  const records: StoredRecord[] = [];
  while (records.length < count && at < bytes.length) {
    const end = varint() + at;
    if (end <= at) break;
    at++; // attributes
    const created = baseTimestamp + varint();
    const offset = baseOffset + varint();
    const body = bytes.subarray(at, end);
    records.push({ offset, timestamp: appendTime ?? created, body, key: field(), value: field() });
    at = end;
  }
  return records;
}
