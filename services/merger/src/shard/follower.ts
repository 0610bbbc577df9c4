import { type Notifier, TimeSlice } from "@sketchd/async";
import {
  type Catalog,
  decodeDelta,
  type Delta,
  isVoid,
  type Layout,
  type LogReader,
  type LogRecord,
  messageOf,
  type Position,
  SketchdError,
  withoutDeleted,
} from "@sketchd/core";
import type { pb } from "@sketchd/proto";
import type { ShardStore } from "../state/shard-store.ts";
import type { Checkpoints } from "./checkpoints.ts";

export interface FollowerContext {
  readonly layout: Layout;
  readonly destination: string;
  readonly catalog: Catalog;
}

interface Followed {
  readonly store: ShardStore;
  readonly checkpoints: Checkpoints;
  /** The shard notifies it when a checkpoint has freed memory. */
  readonly notifier: Notifier;
  readonly onProgress: () => void;
  /** Applies the deletions up to this number. */
  readonly deleteUpTo: (number: number, signal: AbortSignal) => Promise<void>;
}

/** Applies one shard's deltas to its state, in order. */
export class Follower {
  /** The position of the next delta to apply. Others may move it only while `follow` is not running. */
  position: Position;
  readonly #shard: Followed;
  readonly #context: FollowerContext;

  constructor(from: Position, shard: Followed, context: FollowerContext) {
    this.position = from;
    this.#shard = shard;
    this.#context = context;
  }

  /** Returns when `signal` aborts, and throws a `DiscontinuityError` if the log has lost records. */
  async follow(
    deltas: LogReader,
    applyKeys: (batch: pb.KeyBatch) => Promise<unknown>,
    signal: AbortSignal,
  ): Promise<void> {
    const { store, checkpoints, notifier, onProgress, deleteUpTo } = this.#shard;
    const slices = deltas.read(this.position, signal, { transient: true });
    for await (const { records, next } of slices) {
      const slice = new TimeSlice();
      for (const record of records) {
        if (slice.isOver) await slice.next();
        if (signal.aborted) return;
        if (checkpoints.isFull) {
          // Backpressure: deltas wait in the log until a checkpoint has freed memory.
          onProgress();
          if (!(await notifier.until(() => !checkpoints.isFull, { signal }))) return;
        }
        const delta = decodeDelta(record.value, this.#nameOf(record));
        if (delta.lastDeletion > store.lastDeletion) await deleteUpTo(delta.lastDeletion, signal);
        this.#applyCells(delta, record);
        if (delta.keys) await applyKeys(delta.keys);
        this.position = { ...next, offset: record.offset + 1, epoch: record.epoch };
      }
      this.position = next;
      onProgress();
      await store.applied();
    }
  }

  #nameOf({ offset }: LogRecord): string {
    return `delta ${offset} of shard ${this.position.partition}`;
  }

  #applyCells({ version, sketches, peer, destination, lastDeletion }: Delta, record: LogRecord): void {
    const { appendTime, value } = record;
    // Later deletions are left to their sweeps, so that a replay brings all that a crashed checkpoint has half written.
    const deletions = this.#context.catalog
      .deletionsAfter(lastDeletion)
      .filter(({ number }) => number <= this.#shard.store.lastDeletion);
    const hasFormat1 = (this.#shard.store.hasFormat1 ||= version === 1);
    const isStale = isVoid(destination, this.#context.destination);
    const context = { peer, region: this.#context.layout.region, appendTime, hasFormat1, isVoid: isStale };
    try {
      for (const delta of sketches) this.#shard.store.apply(withoutDeleted(delta, deletions), context);
    } catch (cause) {
      // Skipping it would make every later count silently low.
      throw new SketchdError("unreadable", `${this.#nameOf(record)} cannot be applied: ${messageOf(cause)}`, {
        cause,
      });
    }
    // Until the next checkpoint, a restored table says that it lacks everything, and after a loss standbys refuse.
    this.#shard.checkpoints.isWanted ||= sketches.some(
      ({ restoredCoverage, gaps }) =>
        restoredCoverage?.length || gaps?.some(({ cause }) => cause === "state_lost"),
    );
    this.#shard.checkpoints.noteDelta(value.length);
  }
}
