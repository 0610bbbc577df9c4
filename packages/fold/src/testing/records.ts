import type { RecordBatch } from "@sketchd/core";

type Data = string | Uint8Array | null;

export interface TestRecord {
  value: Data;
  key?: Data;
  headers?: [string, Data][];
  /** Both deltas count from the batch's base. The offset delta defaults to the record's index. */
  timestampDelta?: number;
  offsetDelta?: number;
}

function varint(value: number): Buffer {
  const bytes = [];
  let zigzag = value < 0 ? -2 * value - 1 : 2 * value;
  for (; zigzag >= 128; zigzag = Math.floor(zigzag / 128)) bytes.push(128 + (zigzag % 128));
  return Buffer.from([...bytes, zigzag]);
}

function sized(data: Data): Uint8Array[] {
  if (data === null) return [varint(-1)];
  const bytes = typeof data === "string" ? Buffer.from(data) : data;
  return [varint(bytes.length), bytes];
}

function encodeRecord(record: TestRecord, index: number): Uint8Array[] {
  const { value, key = null, headers = [], timestampDelta = 0, offsetDelta = index } = record;
  const attributes = Buffer.of(0);
  const head = [attributes, varint(timestampDelta), varint(offsetDelta), ...sized(key), ...sized(value)];
  return sized(Buffer.concat([...head, varint(headers.length), ...headers.flat().flatMap(sized)]));
}

/** Records in Kafka's wire format, as a `Source` hands them over. */
export function batchOf(records: TestRecord[], header: Partial<RecordBatch> = {}): RecordBatch {
  const { baseOffset = 0 } = header;
  return {
    topicId: "topic",
    baseOffset,
    next: baseOffset + (records.at(-1)?.offsetDelta ?? records.length - 1) + 1,
    count: records.length,
    records: Buffer.concat(records.flatMap(encodeRecord)),
    baseTimestamp: -1,
    appendTime: undefined,
    ...header,
  };
}
