import { crc32c } from "@node-rs/crc32";
import { LIMITS, type OutputRecord, SketchdError } from "@sketchd/core";
import { AT, ATTRIBUTES, MAGIC } from "./layout.ts";

/** Of the records in one batch: with its header, still under Kafka's default limit of 1 MB. */
export const BATCH_BYTES = 960_000;
/** Attributes and header count, a timestamp delta, and four shorter varints. */
const RECORD_OVERHEAD_BYTES = 2 + 10 + 4 * 4;

/** The largest double that is a 64-bit integer. */
const TIMESTAMP_MAX = 2 ** 63 - 1024;

interface KeyValue {
  readonly key?: Uint8Array;
  /** None makes a tombstone. */
  readonly value: Uint8Array | undefined;
}

/** One of sketchd's own, stamped as it is sent, or one that passes through. */
export type NewRecord = KeyValue | OutputRecord;

interface Transactional {
  readonly producerId: string;
  readonly producerEpoch: number;
  readonly sequence: number;
}

/** An upper bound. */
export function sizeOf(records: readonly NewRecord[]): number {
  return records.reduce((bytes, record) => bytes + sizeOfOne(record), 0);
}

function sizeOfOne(record: NewRecord): number {
  const content =
    "body" in record ? record.body.length : (record.key?.length ?? 0) + (record.value?.length ?? 0);
  return RECORD_OVERHEAD_BYTES + content;
}

/** Splits records into runs that each fit a batch. One that is larger than a batch stands alone. */
export function* intoBatches(
  records: Iterable<NewRecord>,
  valueBytesMax: number = LIMITS.recordBytes,
  batchBytes = BATCH_BYTES,
): Generator<NewRecord[]> {
  let run: NewRecord[] = [];
  let bytes = 0;
  for (const record of records) {
    if ("value" in record && record.value && record.value.length > valueBytesMax) {
      const problem = `A record of ${record.value.length} bytes is over the limit of ${valueBytesMax}`;
      throw new SketchdError("too_large", problem);
    }
    const size = sizeOfOne(record);
    if (run.length > 0 && (bytes + size > batchBytes || areFarApart(run[0]!, record))) {
      yield run;
      run = [];
      bytes = 0;
    }
    run.push(record);
    bytes += size;
  }
  if (run.length > 0) yield run;
}

/** As with a timestamp in nanoseconds. A double could not hold their distance exactly. */
function areFarApart(first: NewRecord, other: NewRecord): boolean {
  return "body" in first && "body" in other && Math.abs(other.timestamp - first.timestamp) > 2 ** 51;
}

/** Uncompressed: sketches are close to random, and a topic can have the broker compress what passes through. */
export function encodeBatch(records: readonly NewRecord[], transaction?: Transactional): Buffer {
  const bytes = Buffer.allocUnsafe(AT.records + sizeOf(records));
  let at: number = AT.records;
  const varint = (value: number): void => {
    let rest = zigzag(value);
    for (; rest > 0x7f; rest = Math.floor(rest / 128)) bytes[at++] = rest | 0x80;
    bytes[at++] = rest;
  };
  const raw = (content: Uint8Array): void => {
    bytes.set(content, at);
    at += content.length;
  };
  const field = (content: Uint8Array | undefined): void => {
    varint(content?.length ?? -1);
    if (content) raw(content);
  };

  const now = Date.now();
  const timestampOf = (record: NewRecord): number => ("body" in record ? record.timestamp : now);
  const baseTimestamp = records[0] ? timestampOf(records[0]) : now;
  let maxTimestamp = baseTimestamp;
  records.forEach((record, index) => {
    const timestampDelta = timestampOf(record) - baseTimestamp;
    maxTimestamp = Math.max(maxTimestamp, timestampOf(record));
    const bodyBytes =
      "body" in record ? record.body.length : fieldBytes(record.key) + fieldBytes(record.value) + 1;
    varint(1 + varintBytes(timestampDelta) + varintBytes(index) + bodyBytes);
    bytes[at++] = 0; // attributes
    varint(timestampDelta);
    varint(index);
    if ("body" in record) return raw(record.body);
    field(record.key);
    field(record.value);
    varint(0); // headers
  });

  bytes.writeBigInt64BE(0n, AT.baseOffset);
  bytes.writeInt32BE(at - AT.leaderEpoch, AT.length);
  bytes.writeInt32BE(-1, AT.leaderEpoch);
  bytes.writeInt8(MAGIC, AT.magic);
  bytes.writeInt16BE(transaction ? ATTRIBUTES.transactional : 0, AT.attributes);
  bytes.writeInt32BE(records.length - 1, AT.lastOffsetDelta);
  bytes.writeBigInt64BE(BigInt(Math.min(baseTimestamp, TIMESTAMP_MAX)), AT.baseTimestamp);
  bytes.writeBigInt64BE(BigInt(Math.min(maxTimestamp, TIMESTAMP_MAX)), AT.maxTimestamp);
  bytes.writeBigInt64BE(BigInt(transaction?.producerId ?? -1), AT.producerId);
  bytes.writeInt16BE(transaction?.producerEpoch ?? -1, AT.producerEpoch);
  bytes.writeInt32BE(transaction?.sequence ?? -1, AT.baseSequence);
  bytes.writeInt32BE(records.length, AT.count);
  bytes.writeUInt32BE(crc32c(bytes.subarray(AT.attributes, at)), AT.crc);
  return bytes.subarray(0, at);
}

/** In arithmetic, since the timestamps of one batch may lie more than 32 bits apart. */
function zigzag(value: number): number {
  return value < 0 ? -2 * value - 1 : 2 * value;
}

function varintBytes(value: number): number {
  let count = 1;
  for (let rest = zigzag(value); rest > 0x7f; rest = Math.floor(rest / 128)) count++;
  return count;
}

function fieldBytes(value: Uint8Array | undefined): number {
  return value ? varintBytes(value.length) + value.length : 1;
}
