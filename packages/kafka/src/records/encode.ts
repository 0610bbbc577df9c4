import { crc32c } from "@node-rs/crc32";
import { LIMITS, SketchdError } from "@sketchd/core";
import { AT, ATTRIBUTES, MAGIC } from "./layout.ts";

/** Of the records in one batch: with its header, still under Kafka's default limit of 1 MB. */
export const BATCH_BYTES = 960_000;
/** Attributes, timestamp delta and header count, and four varints. */
const RECORD_OVERHEAD_BYTES = 3 + 4 * 3;

export interface NewRecord {
  readonly key?: Uint8Array;
  /** None makes a tombstone. */
  readonly value: Uint8Array | undefined;
}

interface Transactional {
  readonly producerId: string;
  readonly producerEpoch: number;
  readonly sequence: number;
}

/** An upper bound. */
export function sizeOf(records: readonly NewRecord[]): number {
  return records.reduce((bytes, record) => bytes + sizeOfOne(record), 0);
}

function sizeOfOne({ key, value }: NewRecord): number {
  return RECORD_OVERHEAD_BYTES + (key?.length ?? 0) + (value?.length ?? 0);
}

/** Splits records into runs that each fit a batch. */
export function* intoBatches(records: Iterable<NewRecord>): Generator<NewRecord[]> {
  let run: NewRecord[] = [];
  let bytes = 0;
  for (const record of records) {
    if (record.value && record.value.length > LIMITS.recordBytes) {
      const problem = `A record of ${record.value.length} bytes is over the limit of ${LIMITS.recordBytes}`;
      throw new SketchdError("too_large", problem);
    }
    if (run.length > 0 && bytes + sizeOfOne(record) > BATCH_BYTES) {
      yield run;
      run = [];
      bytes = 0;
    }
    run.push(record);
    bytes += sizeOfOne(record);
  }
  if (run.length > 0) yield run;
}

/** Uncompressed, since sketches are close to random. */
export function encodeBatch(records: readonly NewRecord[], transaction?: Transactional): Buffer {
  const bytes = Buffer.allocUnsafe(AT.records + sizeOf(records));
  let at: number = AT.records;
  const varint = (value: number): void => {
    let rest = zigzag(value);
    for (; rest > 0x7f; rest >>>= 7) bytes[at++] = rest | 0x80;
    bytes[at++] = rest;
  };
  const field = (value: Uint8Array | undefined): void => {
    varint(value?.length ?? -1);
    if (!value) return;
    bytes.set(value, at);
    at += value.length;
  };
  records.forEach(({ key, value }, index) => {
    varint(3 + varintBytes(index) + fieldBytes(key) + fieldBytes(value));
    bytes[at++] = 0; // attributes
    varint(0); // timestamp delta
    varint(index);
    field(key);
    field(value);
    varint(0); // headers
  });

  const now = BigInt(Date.now());
  bytes.writeBigInt64BE(0n, AT.baseOffset);
  bytes.writeInt32BE(at - AT.leaderEpoch, AT.length);
  bytes.writeInt32BE(-1, AT.leaderEpoch);
  bytes.writeInt8(MAGIC, AT.magic);
  bytes.writeInt16BE(transaction ? ATTRIBUTES.transactional : 0, AT.attributes);
  bytes.writeInt32BE(records.length - 1, AT.lastOffsetDelta);
  bytes.writeBigInt64BE(now, AT.baseTimestamp);
  bytes.writeBigInt64BE(now, AT.maxTimestamp);
  bytes.writeBigInt64BE(BigInt(transaction?.producerId ?? -1), AT.producerId);
  bytes.writeInt16BE(transaction?.producerEpoch ?? -1, AT.producerEpoch);
  bytes.writeInt32BE(transaction?.sequence ?? -1, AT.baseSequence);
  bytes.writeInt32BE(records.length, AT.count);
  bytes.writeUInt32BE(crc32c(bytes.subarray(AT.attributes, at)), AT.crc);
  return bytes.subarray(0, at);
}

function zigzag(value: number): number {
  return (value << 1) ^ (value >> 31);
}

function varintBytes(value: number): number {
  return Math.ceil((32 - Math.clz32(zigzag(value) | 1)) / 7);
}

function fieldBytes(value: Uint8Array | undefined): number {
  return value ? varintBytes(value.length) + value.length : 1;
}
