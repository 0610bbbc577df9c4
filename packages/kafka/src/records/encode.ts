import { crc32c } from "@node-rs/crc32";
import { LIMITS, type OutputRecord, SketchdError } from "@sketchd/core";
import { AT, ATTRIBUTES, MAGIC } from "./layout.ts";

/** The most bytes of records in one batch. With its header, the batch stays under Kafka's default limit of 1 MB. */
export const BATCH_BYTES = 960_000;
/** A record's attributes and header count, its timestamp delta, and four shorter varints. */
const RECORD_OVERHEAD_BYTES = 2 + 10 + 4 * 4;

/** The largest double that is a 64-bit integer. */
const TIMESTAMP_MAX = 2 ** 63 - 1024;

interface KeyValue {
  /** A string is encoded as UTF-8. */
  readonly key?: Uint8Array | string;
  /** Undefined makes a tombstone. */
  readonly value: Uint8Array | undefined;
}

/** One of sketchd's own records, which is timestamped when encoded, or a user's record that passes through. */
export type NewRecord = KeyValue | OutputRecord;

interface Transactional {
  readonly producerId: string;
  readonly producerEpoch: number;
  readonly sequence: number;
}

/** An encoded batch without its producer fields and checksum, which `seal` fills in. */
export interface UnsealedBatch {
  readonly bytes: Buffer;
  readonly count: number;
}

/** An upper bound on the records' encoded size. */
export function sizeOf(records: readonly NewRecord[]): number {
  return records.reduce((bytes, record) => bytes + sizeOfOne(record), 0);
}

function sizeOfOne(record: NewRecord): number {
  if ("body" in record) return RECORD_OVERHEAD_BYTES + record.body.length;
  const { key, value } = record;
  // A UTF-16 unit takes at most three bytes.
  const keyBytes = typeof key === "string" ? 3 * key.length : (key?.length ?? 0);
  return RECORD_OVERHEAD_BYTES + keyBytes + (value?.length ?? 0);
}

/** Splits records into lists that each fit in a batch. A record that is larger than a batch gets one of its own. */
export function* intoBatches(
  records: Iterable<NewRecord>,
  valueBytesMax: number = LIMITS.recordBytes,
  batchBytes = BATCH_BYTES,
): Generator<NewRecord[]> {
  const batch: NewRecord[] = [];
  let bytes = 0;
  for (const record of records) {
    if ("value" in record && record.value && record.value.length > valueBytesMax) {
      const problem = `A record of ${record.value.length} bytes is over the limit of ${valueBytesMax}`;
      throw new SketchdError("too_large", problem);
    }
    const size = sizeOfOne(record);
    if (batch.length > 0 && (bytes + size > batchBytes || areFarApart(batch[0]!, record))) {
      yield batch.splice(0);
      bytes = 0;
    }
    batch.push(record);
    bytes += size;
  }
  if (batch.length > 0) yield batch.splice(0);
}

/** Whether a double can't hold the timestamp delta exactly, as when one timestamp is in nanoseconds. */
function areFarApart(first: NewRecord, other: NewRecord): boolean {
  return "body" in first && "body" in other && Math.abs(other.timestamp - first.timestamp) > 2 ** 51;
}

export function encodeBatch(records: readonly NewRecord[]): Buffer {
  return seal(unsealedBatch(records));
}

/** Holds no record while the caller sends a batch, since objects that survive a wait are costly to collect. */
export function* unsealedBatches(
  records: Iterable<NewRecord>,
  batchBytes?: number,
): Generator<UnsealedBatch> {
  for (const batch of intoBatches(records, undefined, batchBytes)) yield unsealedBatch(batch.splice(0));
}

/** Doesn't compress: sketches are nearly random, and an output topic can have the broker compress its records. */
function unsealedBatch(records: readonly NewRecord[]): UnsealedBatch {
  const bytes = Buffer.allocUnsafe(AT.records + sizeOf(records));
  const now = Date.now();
  const timestampOf = (record: NewRecord): number => ("body" in record ? record.timestamp : now);
  const baseTimestamp = records[0] ? timestampOf(records[0]) : now;
  let maxTimestamp = baseTimestamp;
  let at: number = AT.records;
  for (let index = 0; index < records.length; index++) {
    const record = records[index]!;
    const timestamp = timestampOf(record);
    maxTimestamp = Math.max(maxTimestamp, timestamp);
    if ("body" in record) {
      at = writeHead(bytes, at, index, timestamp - baseTimestamp, record.body.length);
      bytes.set(record.body, at);
      at += record.body.length;
    } else {
      const keyLength = lengthOf(record.key);
      const valueLength = lengthOf(record.value);
      const bodyBytes = fieldBytes(keyLength) + fieldBytes(valueLength) + 1;
      at = writeHead(bytes, at, index, timestamp - baseTimestamp, bodyBytes);
      at = writeField(bytes, at, record.key, keyLength);
      at = writeField(bytes, at, record.value, valueLength);
      bytes[at++] = 0; // headers
    }
  }

  bytes.writeBigInt64BE(0n, AT.baseOffset);
  bytes.writeInt32BE(at - AT.leaderEpoch, AT.length);
  bytes.writeInt32BE(-1, AT.leaderEpoch);
  bytes.writeInt8(MAGIC, AT.magic);
  bytes.writeInt32BE(records.length - 1, AT.lastOffsetDelta);
  bytes.writeBigInt64BE(BigInt(Math.min(baseTimestamp, TIMESTAMP_MAX)), AT.baseTimestamp);
  bytes.writeBigInt64BE(BigInt(Math.min(maxTimestamp, TIMESTAMP_MAX)), AT.maxTimestamp);
  bytes.writeInt32BE(records.length, AT.count);
  return { bytes: bytes.subarray(0, at), count: records.length };
}

/** The body of a record that has no headers. */
export function bodyOf(key: KeyValue["key"], value: KeyValue["key"]): Uint8Array {
  const [keyLength, valueLength] = [lengthOf(key), lengthOf(value)];
  const bytes = Buffer.allocUnsafe(fieldBytes(keyLength) + fieldBytes(valueLength) + 1);
  bytes[writeField(bytes, writeField(bytes, 0, key, keyLength), value, valueLength)] = 0; // headers
  return bytes;
}

/** Fills in the producer's id, epoch and sequence number, and the checksum. */
export function seal({ bytes }: UnsealedBatch, transaction?: Transactional): Buffer {
  bytes.writeInt16BE(transaction ? ATTRIBUTES.transactional : 0, AT.attributes);
  bytes.writeBigInt64BE(BigInt(transaction?.producerId ?? -1), AT.producerId);
  bytes.writeInt16BE(transaction?.producerEpoch ?? -1, AT.producerEpoch);
  bytes.writeInt32BE(transaction?.sequence ?? -1, AT.baseSequence);
  bytes.writeUInt32BE(crc32c(bytes.subarray(AT.attributes)), AT.crc);
  return bytes;
}

// The write functions write at `at`, and return the offset after what they wrote.

function writeHead(bytes: Buffer, at: number, index: number, timeDelta: number, bodyBytes: number): number {
  at = writeVarint(bytes, at, 1 + varintBytes(timeDelta) + varintBytes(index) + bodyBytes);
  bytes[at++] = 0; // attributes
  return writeVarint(bytes, writeVarint(bytes, at, timeDelta), index);
}

function writeField(bytes: Buffer, at: number, field: KeyValue["key"], length: number): number {
  at = writeVarint(bytes, at, length);
  if (field === undefined) return at;
  if (typeof field === "string") bytes.write(field, at, length);
  else bytes.set(field, at);
  return at + length;
}

export function writeVarint(bytes: Buffer, at: number, value: number): number {
  let rest = zigzag(value);
  for (; rest > 0x7f; rest = Math.floor(rest / 128)) bytes[at++] = rest | 0x80;
  bytes[at] = rest;
  return at + 1;
}

/** Avoids bit operators, since the timestamps of one batch may lie more than 32 bits apart. */
function zigzag(value: number): number {
  return value < 0 ? -2 * value - 1 : 2 * value;
}

function varintBytes(value: number): number {
  let count = 1;
  for (let rest = zigzag(value); rest > 0x7f; rest = Math.floor(rest / 128)) count++;
  return count;
}

function lengthOf(field: KeyValue["key"]): number {
  return typeof field === "string" ? Buffer.byteLength(field) : (field?.length ?? -1);
}

function fieldBytes(length: number): number {
  return varintBytes(length) + Math.max(length, 0);
}
