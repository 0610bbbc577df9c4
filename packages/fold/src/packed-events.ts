// A chunk is what one routed batch carries: a sequence of events, each in this format, with little-endian numbers:
//
//   offset (f64) | timestamp (f64) | partitionHash (i32) | id length (i32, -1 for none) | body length (i32) | id | body
//
// The body is the record's key, value and headers, in Kafka's format. `partitionHash` picks the record's output partition.
import {
  type DedupeDefinition,
  listAt,
  type OutputRecord,
  type RecordBatch,
  splitBatch,
} from "@sketchd/core";
import { NO_ID, Packed } from "../assembly/codes.ts";
import { Kernel } from "./kernel.ts";
import { Plan } from "./plan.ts";

/** Only very large records make a kernel use more than this for each shard, or for its input. */
const BUFFER_BYTES_MAX = 2 ** 20;
const INPUT_BYTES_MAX = 8 * 2 ** 20;

/** An event in a chunk. Fields are read on demand, since thousands of events are in memory at once. */
export class PackedEvent {
  readonly chunk: DataView;
  readonly #at: number;

  constructor(chunk: DataView, at: number) {
    this.chunk = chunk;
    this.#at = at;
  }

  get hasId(): boolean {
    return this.chunk.getInt32(this.#at + Packed.IdLength, true) !== NO_ID;
  }

  /** Where the id's bytes are in the chunk. */
  get idAt(): number {
    return this.#at + Packed.Id;
  }

  /** 0 if the event has no readable id. */
  get idLength(): number {
    return Math.max(this.chunk.getInt32(this.#at + Packed.IdLength, true), 0);
  }

  /** The id's bytes as a Latin-1 string. */
  get id(): string | undefined {
    const { buffer, byteOffset } = this.chunk;
    return this.hasId
      ? Buffer.from(buffer, byteOffset + this.idAt, this.idLength).toString("latin1")
      : undefined;
  }

  /** Where the next event starts in the chunk. */
  get end(): number {
    return this.idAt + this.idLength + this.chunk.getUint32(this.#at + Packed.BodyLength, true);
  }

  /** The event's offset in its source partition. */
  get offset(): number {
    return this.chunk.getFloat64(this.#at + Packed.Offset, true);
  }

  get timestamp(): number {
    return this.chunk.getFloat64(this.#at + Packed.Timestamp, true);
  }

  /** The record's body is a view of the chunk. */
  toRecord(): OutputRecord {
    const { chunk } = this;
    const bodyAt = this.idAt + this.idLength;
    return {
      partitionHash: chunk.getInt32(this.#at + Packed.PartitionHash, true),
      timestamp: this.timestamp,
      body: new Uint8Array(chunk.buffer, chunk.byteOffset + bodyAt, this.end - bodyAt),
    };
  }
}

/** Packs records by shard, so that duplicates reach the same one. Reuse an instance, since each has its own kernel. */
export class EventPacker {
  readonly #definition: Pick<DedupeDefinition, "key" | "order">;
  readonly #shards: number;
  #kernel: Kernel;
  #batches = new Map<number, Uint8Array[]>();
  #damagedAt: number | undefined;

  constructor(definition: Pick<DedupeDefinition, "key" | "order">, shards: number) {
    this.#definition = definition;
    this.#shards = shards;
    this.#kernel = this.#newKernel();
  }

  /** Packs the records from offset `from` on. Returns the offset of the first damaged record, if there is one. */
  pack(batch: RecordBatch, partition: number, from: number): number | undefined {
    this.#damagedAt = undefined;
    this.#kernel.exports.setSourcePartition(partition);
    for (const slice of splitBatch(batch, from)) if (slice.count > 0) this.#kernel.readBatch(slice, from);
    return this.#damagedAt;
  }

  /** Removes and returns each shard's chunks, in order. */
  drain(): Map<number, Uint8Array[]> {
    this.#kernel.exports.drainChunks();
    const batches = this.#batches;
    this.#batches = new Map();
    // WebAssembly memory never shrinks.
    if (this.#kernel.exports.touchedBytes() > INPUT_BYTES_MAX + this.#shards * BUFFER_BYTES_MAX)
      this.#kernel = this.#newKernel();
    return batches;
  }

  /** The shard of every event that has this id. */
  shardOf(id: Uint8Array): number {
    const start = this.#kernel.exports.reserveInput(id.length);
    this.#kernel.bytes.set(id, start);
    return this.#kernel.exports.routingHashOf(start, id.length) % this.#shards;
  }

  #newKernel(): Kernel {
    const kernel: Kernel = new Kernel({
      onReject: (offset) => (this.#damagedAt ??= offset),
      onRoutedBatch: (shard, start, length) => {
        listAt(this.#batches, shard).push(Buffer.copyBytesFrom(kernel.bytes, start, length));
      },
    });
    new Plan(kernel).startPacking(this.#definition, this.#shards);
    return kernel;
  }
}

/** Returns the offset of the last event of a chunk, which must not be empty. */
export function lastOffsetIn(events: Uint8Array): number {
  const chunk = new DataView(events.buffer, events.byteOffset, events.length);
  let event = new PackedEvent(chunk, 0);
  while (event.end < events.length) event = new PackedEvent(chunk, event.end);
  return event.offset;
}

export function unpackEvents(events: Uint8Array): PackedEvent[] {
  const chunk = new DataView(events.buffer, events.byteOffset, events.length);
  const unpacked: PackedEvent[] = [];
  for (let at = 0; at < events.length;) {
    const event = new PackedEvent(chunk, at);
    at = event.end;
    if (at > events.length) throw new RangeError("an event is cut short");
    unpacked.push(event);
  }
  return unpacked;
}
