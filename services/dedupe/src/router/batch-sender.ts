import { discard, FORMAT_VERSION, type Log } from "@sketchd/core";
import { lastOffsetIn } from "@sketchd/fold";
import { pb } from "@sketchd/proto";
import type { InputPosition } from "../input-position.ts";

/** A source partition. Its `restarts` counts the times that its offsets were reused without a later leader epoch. */
export type Input = Pick<pb.Input, "topicId" | "partition" | "restarts">;
export type EventsByShard = ReadonlyMap<number, readonly Uint8Array[]>;
export type Extras = Pick<pb.RoutedBatch.$Properties, "watermark" | "begins" | "maySkip" | "isReset">;

/**
 * Appends one input's batches to the routed topic, and links each batch to the previous one for its shard. Calls must
 * be serialized, and the sender must not be used after a failure.
 */
export class BatchSender {
  readonly input: Input;
  readonly #routed: Log;
  /** For each shard, the end position of the last batch that it was sent. */
  readonly #sentUntil: (InputPosition | undefined)[];

  /** `from` is the position that has been announced to every shard, if there is one. */
  constructor(routed: Log, shards: number, input: Input, from?: InputPosition) {
    this.#routed = routed;
    this.input = input;
    this.#sentUntil = Array.from({ length: shards }, () => from);
  }

  /** Sends the events before `until` to the shards that have any. The events must all be of the epoch of `until`. */
  async send(byShard: EventsByShard, until: InputPosition, extras: Extras): Promise<void> {
    await Promise.all(
      Array.from(byShard, async ([shard, packed]) => {
        const batches = packed.map((events, index) =>
          index === packed.length - 1
            ? this.#encode(shard, events, until, extras)
            : this.#encode(shard, events, { epoch: until.epoch, offset: lastOffsetIn(events) + 1 }, {}),
        );
        packed.forEach(discard);
        await this.#routed.append(shard, batches);
        batches.forEach(discard);
      }),
    );
  }

  /** Sends an empty batch to all shards, or only to those whose last batch did not end at this very position. */
  announce(to: "all" | "behind", until: InputPosition, extras: Extras): Promise<void> {
    const shards = this.#sentUntil.flatMap((sent, shard) => (to === "all" || sent !== until ? [shard] : []));
    return this.send(new Map(shards.map((shard) => [shard, [new Uint8Array()]])), until, extras);
  }

  #encode(shard: number, events: Uint8Array, until: InputPosition, extras: Extras): Uint8Array {
    const after = this.#sentUntil[shard];
    this.#sentUntil[shard] = until;
    const writer = pb.RoutedBatch.encode({
      version: FORMAT_VERSION,
      input: this.input,
      after: after && { offset: after.offset, epoch: after.epoch },
      until: { offset: until.offset, epoch: until.epoch },
      ...extras,
    });
    // With the events last, the writer's buffer grows only once, and the result can be a view of it.
    return pb.RoutedBatch.encode({ events }, writer).finish(true);
  }
}
