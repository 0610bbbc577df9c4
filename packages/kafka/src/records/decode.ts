import { crc32c } from "@node-rs/crc32";
import { type RecordBatch, recordsOf } from "@sketchd/core";
import type { Fetched } from "../client/messages.ts";
import { AT, ATTRIBUTES, MAGIC } from "./layout.ts";

/** A batch whose records are still compressed. */
export interface RawBatch extends RecordBatch {
  readonly codec: number;
  readonly crc: number;
}

interface SplitFetch {
  readonly batches: RawBatch[];
  /** What is wrong with the batch that follows `batches`, if anything. */
  readonly damage?: string;
}

const NO_RECORDS = { count: 0, records: new Uint8Array(0), codec: 0, crc: 0, discontinuity: undefined };
const NO_TIMESTAMPS = { baseTimestamp: 0, maxTimestamp: 0, appendTime: undefined };

type Offsets = Pick<RecordBatch, "topicId" | "epoch" | "baseOffset" | "next">;

/** A placeholder for offsets that hold nothing to read. */
export function emptyBatch({ topicId, epoch, baseOffset, next }: Offsets): RawBatch {
  return { topicId, epoch, baseOffset, next, ...NO_TIMESTAMPS, ...NO_RECORDS };
}

/** Verifies the complete batches of a fetch from offset `from`, and empties markers and aborted transactions. */
export function splitBatches(
  { bytes, aborted, followsOthers }: Fetched,
  from: number,
  topicId: string,
): SplitFetch {
  // The broker lists transactions in the order in which they ended.
  const upcoming = aborted.toSorted((a, b) => b.firstOffset - a.firstOffset);
  const aborting = new Set<bigint>();
  const batches: RawBatch[] = [];

  for (let at = 0; at + AT.leaderEpoch <= bytes.length;) {
    const size = AT.leaderEpoch + bytes.readUInt32BE(at + AT.length);
    // The broker cuts the last batch off at the fetch's size, but never the first of the whole response.
    if (at + size > bytes.length)
      return at > 0 || followsOthers ? { batches } : { batches, damage: "its length is wrong" };
    const stored = bytes.subarray(at, (at += size));
    const damage = damageOf(stored);
    if (damage) return { batches, damage };

    const batch = readHeader(stored, topicId);
    // The checksum doesn't cover the base offset.
    if (batch.next <= from || batch.baseOffset < (batches.at(-1)?.next ?? 0)) {
      return { batches, damage: "its offset is out of order" };
    }

    const attributes = stored.readInt16BE(AT.attributes);
    if (!(attributes & ATTRIBUTES.transactional)) {
      batches.push(attributes & ATTRIBUTES.control ? emptyBatch(batch) : batch);
      continue;
    }
    for (let first; (first = upcoming.at(-1)) && first.firstOffset < batch.next; upcoming.pop()) {
      aborting.add(first.producerId);
    }
    const producerId = stored.readBigInt64BE(AT.producerId);
    const isMarker = (attributes & ATTRIBUTES.control) !== 0;
    batches.push(isMarker || aborting.has(producerId) ? emptyBatch(batch) : batch);
    if (isMarker && isAbort(batch)) aborting.delete(producerId);
  }
  return { batches };
}

function damageOf(stored: Buffer): string | undefined {
  if (stored[AT.magic] !== MAGIC) return `it is not in record format ${MAGIC}`;
  if (stored.length < AT.records) return "its length is wrong";
  if (crc32c(stored.subarray(AT.attributes)) !== stored.readUInt32BE(AT.crc)) return "its checksum is wrong";
  return undefined;
}

function readHeader(stored: Buffer, topicId: string): RawBatch {
  const int64 = (at: number): number => stored.readInt32BE(at) * 2 ** 32 + stored.readUInt32BE(at + 4);
  const attributes = stored.readInt16BE(AT.attributes);
  const baseOffset = int64(AT.baseOffset);
  const count = stored.readInt32BE(AT.count);
  const maxTimestamp = int64(AT.maxTimestamp);
  return {
    topicId,
    epoch: stored.readInt32BE(AT.leaderEpoch),
    baseOffset,
    // Compaction removes records, even all of them, but keeps the last offset delta.
    next: baseOffset + stored.readInt32BE(AT.lastOffsetDelta) + 1,
    baseTimestamp: int64(AT.baseTimestamp),
    appendTime: attributes & ATTRIBUTES.appendTime ? maxTimestamp : undefined,
    maxTimestamp,
    count,
    records: stored.subarray(AT.records),
    codec: count > 0 ? attributes & ATTRIBUTES.codec : 0,
    crc: stored.readUInt32BE(AT.crc),
    discontinuity: undefined,
  };
}

/** A marker's key is a version and a type, two bytes each. */
function isAbort(marker: RecordBatch): boolean {
  return recordsOf(marker)[0]?.key?.[3] === 0;
}
