// A parcel's events lie end to end, with little-endian numbers:
//
//   offset (f64) | timestamp (f64) | spread (i32) | id length (i32, -1 for none) | body length (i32) | id | body
//
// where the body is the record's key, value and headers, as Kafka had them.
import { type DedupeDefinition, listAt, type OutputRecord, type RecordBatch } from "@sketchd/core";
import { NO_ID, Packed } from "../assembly/codes.ts";
import { Kernel } from "./kernel.ts";
import { Plan } from "./plan.ts";

export interface PackedEvent extends OutputRecord {
  /** In its source partition. */
  readonly offset: number;
  /** Its bytes, one character each. Unset if the event has none that can be read. */
  readonly id: string | undefined;
}

/** Sorts records into parcels by shard, so that copies meet. Make one and keep it: each holds a kernel of its own. */
export class Packer {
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

/** Their bodies are views of `events`. */
export function unpackEvents(events: Uint8Array): PackedEvent[] {
  const { buffer, byteOffset, length } = events;
  const [bytes, view] = [Buffer.from(buffer, byteOffset, length), new DataView(buffer, byteOffset, length)];
  const unpacked: PackedEvent[] = [];
  for (let at = 0; at < length;) {
    const idLength = view.getInt32(at + Packed.IdLength, true);
    const bodyLength = view.getUint32(at + Packed.BodyLength, true);
    const bodyAt = at + Packed.Id + Math.max(idLength, 0);
    if (bodyAt + bodyLength > length) throw new RangeError("an event is cut short");
    unpacked.push({
      offset: view.getFloat64(at + Packed.Offset, true),
      timestamp: view.getFloat64(at + Packed.Timestamp, true),
      spread: view.getInt32(at + Packed.Spread, true),
      id: idLength === NO_ID ? undefined : bytes.toString("latin1", at + Packed.Id, bodyAt),
      body: new Uint8Array(buffer, byteOffset + bodyAt, bodyLength),
    });
    at = bodyAt + bodyLength;
  }
  return unpacked;
}
