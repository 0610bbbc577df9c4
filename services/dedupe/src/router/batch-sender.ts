import { discard, FORMAT_VERSION, type Log } from "@sketchd/core";
import { lastOffsetIn } from "@sketchd/fold";
import { pb } from "@sketchd/proto";
import type { InputPosition } from "../input-position.ts";

export type Input = Pick<pb.Input, "topicId" | "partition" | "restarts">;
export type EventsByShard = ReadonlyMap<number, readonly Uint8Array[]>;
type Notes = Pick<pb.RoutedBatch.$Properties, "pace" | "begins" | "maySkip">;

/**
 * Appends one input's parcels to the routed topic, and links each to the one before it in its shard. One call at a
 * time, and none after a failure.
 */
export class BatchSender {
  readonly input: Input;
  readonly #parcels: Log;
  /** How far each shard has been told. */
  readonly #told: (InputPosition | undefined)[];

  /** `from` is how far every shard has been told, if that is known. */
  constructor(parcels: Log, shards: number, input: Input, from?: InputPosition) {
    this.#parcels = parcels;
    this.input = input;
    this.#told = Array.from({ length: shards }, () => from);
  }

  /** Sends the events before `until`, which are of its epoch, to the shards that have any. */
  async send(byShard: EventsByShard, until: InputPosition, notes: Notes): Promise<void> {
    await Promise.all(
      Array.from(byShard, async ([shard, packed]) => {
        const parcels = packed.map((events, index) =>
          index === packed.length - 1
            ? this.#encode(shard, events, until, notes)
            : this.#encode(shard, events, { epoch: until.epoch, offset: lastOffsetIn(events) + 1 }, {}),
        );
        packed.forEach(discard);
        await this.#parcels.append(shard, parcels);
        parcels.forEach(discard);
      }),
    );
  }

  /** Sends a parcel with no events to all shards, or only to those that have not been told of this very position. */
  announce(whom: "all" | "behind", until: InputPosition, notes: Notes): Promise<void> {
    const shards = [...this.#told.keys()].filter((shard) => whom === "all" || this.#told[shard] !== until);
    return this.send(new Map(shards.map((shard) => [shard, [new Uint8Array()]])), until, notes);
  }

  #encode(shard: number, events: Uint8Array, until: InputPosition, notes: Notes): Uint8Array {
    const after = this.#told[shard];
    this.#told[shard] = until;
    return pb.RoutedBatch.encode({
      version: FORMAT_VERSION,
      input: this.input,
      events,
      after: after && { offset: after.offset, epoch: after.epoch },
      until: { offset: until.offset, epoch: until.epoch },
      ...notes,
    }).finish();
  }
}
