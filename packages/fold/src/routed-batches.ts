// A parcel's events lie end to end, with little-endian numbers:
//
//   offset (f64) | timestamp (f64) | spread (i32) | id length (i32, -1 for none) | body length (i32) | id | body
//
// where the body is the record's key, value and headers, as Kafka had them.
import { type DedupeDefinition, listAt, type OutputRecord, type RecordBatch } from "@sketchd/core";
import { NO_ID, Packed } from "../assembly/codes.ts";
import { Kernel } from "./kernel.ts";
import { Plan } from "./plan.ts";

/** Reads its fields from the parcel when asked: thousands wait at once, and each object that they keep costs. */
export class PackedEvent {
  /** Its bytes, one character each. Unset if the event has none that can be read. */
  readonly id: string | undefined;
  readonly #parcel: DataView;
  readonly #at: number;

  constructor(parcel: DataView, at: number, id: string | undefined) {
    this.#parcel = parcel;
    this.#at = at;
    this.id = id;
  }

  /** In its source partition. */
  get offset(): number {
    return this.#parcel.getFloat64(this.#at + Packed.Offset, true);
  }

  get timestamp(): number {
    return this.#parcel.getFloat64(this.#at + Packed.Timestamp, true);
  }

  /** Its body is a view of the parcel. */
  toRecord(): OutputRecord {
    const parcel = this.#parcel;
    const bodyAt = parcel.byteOffset + this.#at + Packed.Id + (this.id?.length ?? 0);
    return {
      spread: parcel.getInt32(this.#at + Packed.Spread, true),
      timestamp: this.timestamp,
      body: new Uint8Array(parcel.buffer, bodyAt, parcel.getUint32(this.#at + Packed.BodyLength, true)),
    };
  }
}

/** Sorts records into parcels by shard, so that copies meet. Make one and keep it: each holds a kernel of its own. */
export class RoutedBatchWriter {
  readonly #kernel: Kernel;
  #parcels = new Map<number, Uint8Array[]>();
  #damagedAt: number | undefined;

  constructor(definition: Pick<DedupeDefinition, "key" | "order">, shards: number) {
    this.#kernel = new Kernel({
      onReject: (offset) => (this.#damagedAt ??= offset),
      onParcel: (shard, start, length) => {
        listAt(this.#parcels, shard).push(Buffer.copyBytesFrom(this.#kernel.bytes, start, length));
      },
    });
    new Plan(this.#kernel).packFor(definition, shards);
  }

  /** Packs the records at offsets from `from` on. Returns the offset of the first that is no Kafka record, if any. */
  pack(batch: RecordBatch, partition: number, from: number): number | undefined {
    this.#damagedAt = undefined;
    this.#kernel.exports.setHome(partition);
    if (batch.count > 0) this.#kernel.walk(batch, from);
    return this.#damagedAt;
  }

  /** Takes all that was packed: each shard's events, in order. */
  drain(): Map<number, Uint8Array[]> {
    this.#kernel.exports.drainParcels();
    const parcels = this.#parcels;
    this.#parcels = new Map();
    return parcels;
  }
}

/** The offset of the last of these events, which are one at least. */
export function lastOffsetIn(events: Uint8Array): number {
  const view = new DataView(events.buffer, events.byteOffset, events.length);
  for (let at = 0; ;) {
    const idLength = Math.max(view.getInt32(at + Packed.IdLength, true), 0);
    const next = at + Packed.Id + idLength + view.getUint32(at + Packed.BodyLength, true);
    if (next >= events.length) return view.getFloat64(at + Packed.Offset, true);
    at = next;
  }
}

export function unpackEvents(events: Uint8Array): PackedEvent[] {
  const { buffer, byteOffset, length } = events;
  const [bytes, view] = [Buffer.from(buffer, byteOffset, length), new DataView(buffer, byteOffset, length)];
  const unpacked: PackedEvent[] = [];
  for (let at = 0; at < length;) {
    const idLength = view.getInt32(at + Packed.IdLength, true);
    const bodyLength = view.getUint32(at + Packed.BodyLength, true);
    const bodyAt = at + Packed.Id + Math.max(idLength, 0);
    if (bodyAt + bodyLength > length) throw new RangeError("an event is cut short");
    const id = idLength === NO_ID ? undefined : bytes.toString("latin1", at + Packed.Id, bodyAt);
    unpacked.push(new PackedEvent(view, at, id));
    at = bodyAt + bodyLength;
  }
  return unpacked;
}
