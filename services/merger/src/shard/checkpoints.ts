import type { Semaphore } from "@sketchd/async";
import type { Position } from "@sketchd/core";
import type { ShardStore } from "../state/shard-store.ts";

const MiB = 1024 * 1024;
/** All shards share this. Checkpointing fewer deltas would cost more than replaying them. */
const REPLAY_BYTES_MIN = 64 * MiB;
const AGE_MAX_MS = 3_600_000;

export interface CheckpointBudget {
  readonly layout: { readonly shards: number };
  /** This shard's share of the memory for cells that are not yet in the table. */
  dirtyBytesMax(): number;
  /** Limits concurrent checkpoints: shards fill up together, and each checkpoint holds several copies of its rows. */
  readonly checkpointPermits: Semaphore;
}

/** Decides when one shard checkpoints, and when its deltas must wait for a checkpoint. */
export class Checkpoints {
  /** Set to request a checkpoint of state that a replay of the deltas would not bring back. */
  isWanted = false;
  readonly #store: ShardStore;
  readonly #budget: CheckpointBudget;
  #deltaBytes = 0;
  /** The memory that the running checkpoint holds. */
  #savingBytes = 0;
  #startedAt = performance.now();

  constructor(store: ShardStore, budget: CheckpointBudget) {
    this.#store = store;
    this.#budget = budget;
  }

  /** The time since the last checkpoint began. */
  get ageMs(): number {
    return performance.now() - this.#startedAt;
  }

  get isFull(): boolean {
    return this.#store.dirtyBytes + this.#savingBytes > this.#budget.dirtyBytesMax();
  }

  get isDue(): boolean {
    // A checkpoint starts at half the budget, so that deltas can fill the other half while it is written.
    if (this.isWanted || this.#store.dirtyBytes > this.#budget.dirtyBytesMax() / 2) return true;
    if (this.#store.wantsCheckpoint) return true;
    if (this.#deltaBytes > 0 && this.ageMs > AGE_MAX_MS) return true;
    return (
      this.#deltaBytes > Math.max(REPLAY_BYTES_MIN / this.#budget.layout.shards, this.#store.checkpointBytes)
    );
  }

  noteDelta(bytes: number): void {
    this.#deltaBytes += bytes;
  }

  async write(position: Position): Promise<void> {
    [this.#deltaBytes, this.#startedAt, this.isWanted] = [0, performance.now(), false];
    this.#savingBytes = this.#store.dirtyBytes;
    await this.#store.checkpoint(position);
    this.#savingBytes = 0;
  }
}
