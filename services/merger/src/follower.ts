import { type Notifier, retry } from "@sketchd/async";
import {
  type Catalog,
  decodeDelta,
  describeDiscontinuity,
  type Discontinuity,
  DiscontinuityError,
  encodeDeltas,
  isVoid,
  type Layout,
  type Log,
  type Logger,
  type LogRecord,
  messageOf,
  type Position,
  SketchdError,
} from "@sketchd/core";
import type { pb } from "@sketchd/proto";
import type { Checkpoints } from "./checkpoints.ts";
import { lossesOf } from "./coverage/losses.ts";
import type { ShardStore } from "./holdings.ts";

export interface FollowerContext {
  readonly layout: Layout;
  readonly deltas: Log;
  readonly destination: string;
  readonly catalog: Catalog;
  /** By shard, how far its last life in this process got. A truncation below that shows from no checkpoint. */
  readonly lastPositions: Map<number, Position>;
  readonly log: Logger;
}

interface Followed {
  readonly holdings: ShardStore;
  readonly checkpoints: Checkpoints;
  /** Told whenever the position moves. */
  readonly notifier: Notifier;
  applyKeys(batch: pb.KeyBatch): Promise<void>;
}

/** Applies one shard's deltas to its state, in order. Where the log has lost some, it records the gaps and goes on. */
export class Follower {
  /** Of the next delta to apply. */
  #position: Position;
  readonly #shard: Followed;
  readonly #context: FollowerContext;

  constructor(from: Position, shard: Followed, context: FollowerContext) {
    this.#position = from;
    this.#shard = shard;
    this.#context = context;
  }

  get position(): Position {
    return this.#position;
  }

  /** Call before the position is compared with any offset of the log. */
  async verify(signal: AbortSignal): Promise<void> {
    const { deltas, lastPositions } = this.#context;
    const checkpoint = this.#position;
    const last = lastPositions.get(checkpoint.partition);
    const sinceLast = last && (await deltas.findDiscontinuity(last));
    if (sinceLast?.cause === "truncated") await this.#recordLosses(sinceLast, signal);
    lastPositions.delete(checkpoint.partition);

    const discontinuity = await deltas.findDiscontinuity(checkpoint);
    if (discontinuity || checkpoint.topicId !== deltas.id) await this.#recordLosses(discontinuity, signal);
    this.#position = discontinuity?.to ?? { ...checkpoint, topicId: deltas.id };
    // A checkpoint of format 1 is to name its topic soon.
    this.#shard.checkpoints.isWanted ||= !this.#shard.holdings.isNew && checkpoint.topicId !== deltas.id;
  }

  async run(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      try {
        await this.#follow(signal);
      } catch (error) {
        if (!(error instanceof DiscontinuityError)) throw error;
        // Another owner may have checkpointed and trimmed the deltas, so only the table can tell of a loss.
        if (error.discontinuity.cause === "trimmed") throw new SketchdError("unavailable", error.message);
        await this.#recordLosses(error.discontinuity, signal);
        this.#position = error.discontinuity.to;
      } finally {
        this.#context.lastPositions.set(this.#position.partition, this.#position);
      }
    }
  }

  async #follow(signal: AbortSignal): Promise<void> {
    const { checkpoints, notifier } = this.#shard;
    for await (const { records, next } of this.#context.deltas.read(this.#position, signal, {
      transient: true,
    })) {
      for (const record of records) {
        if (checkpoints.isFull) {
          // Deltas that come faster than checkpoints go wait in the log.
          notifier.notify();
          if (!(await notifier.until(() => !checkpoints.isFull, { signal }))) return;
        }
        const keys = this.#apply(record);
        if (keys) await this.#shard.applyKeys(keys);
        this.#position = { ...next, offset: record.offset + 1, epoch: record.epoch };
      }
      this.#position = next;
      notifier.notify();
    }
  }

  /** Returns the part that has to wait for the disk. */
  #apply({ offset, appendTime, value }: LogRecord): pb.KeyBatch | null {
    const what = `delta ${offset} of shard ${this.#position.partition}`;
    const { version, sketches, peer, keys, destination } = decodeDelta(value, what);
    const { region } = this.#context.layout;
    const hasFormat1 = (this.#shard.holdings.hasFormat1 ||= version === 1);
    const envelope = {
      peer,
      region,
      appendTime,
      hasFormat1,
      isVoid: isVoid(destination, this.#context.destination),
    };
    try {
      for (const delta of sketches) this.#shard.holdings.apply(delta, envelope);
    } catch (cause) {
      // Skipping it would make every later count silently low.
      throw new SketchdError("unreadable", `${what} cannot be applied: ${messageOf(cause)}`, { cause });
    }
    this.#shard.checkpoints.noteDelta(value.length);
    return keys;
  }

  async #recordLosses(discontinuity: Discontinuity | undefined, signal: AbortSignal): Promise<void> {
    const { catalog, deltas, layout, log } = this.#context;
    const { holdings, checkpoints } = this.#shard;
    const shard = this.#position.partition;
    await catalog.catchUp(signal).catch((error: unknown) => {
      throw signal.aborted ? new SketchdError("unavailable", `shard ${shard} is being given up`) : error;
    });
    const losses = lossesOf(holdings, catalog, discontinuity);
    if (!discontinuity && losses.length === 0) return;

    const reason = discontinuity ? describeDiscontinuity(discontinuity) : "the deltas and the state are new";
    log.error({ shard, reason, gaps: losses.length }, "the shard's deltas have lost records");
    const envelope = {
      peer: "",
      region: layout.region,
      appendTime: Date.now(),
      isVoid: false,
      hasFormat1: holdings.hasFormat1,
    };
    for (const delta of losses) holdings.apply(delta, envelope);
    checkpoints.isWanted = true;
    if (losses.length === 0) return;
    // Logged too: a truncation doesn't show again after a crash, and the replay may yet bring an earlier accept.
    await retry(() => deltas.append(shard, encodeDeltas(losses)), {
      signal,
      onRetry: ({ message }) => log.warn({ shard, reason: message }, "cannot record the gaps yet"),
    });
  }
}
