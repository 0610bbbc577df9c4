import type { Semaphore } from "@sketchd/async";
import type { Position } from "@sketchd/core";
import type { ShardStore } from "./holdings.ts";

const MiB = 1024 * 1024;
/** Over all shards. A checkpoint of fewer deltas than this would cost more than replaying them. */
const REPLAY_BYTES_MIN = 64 * MiB;
const AGE_MAX_MS = 3_600_000;

export interface Budget {
  readonly layout: { readonly shards: number };
  /** This shard's share of the memory for cells that are not yet in the table. */
  pendingBytesMax(): number;
  /** Shards fill up together, and a checkpoint holds several copies of what it writes. */
  readonly checkpointPermits: Semaphore;
}

/** When one shard checkpoints, and when its deltas must wait for that. */
export class Checkpoints {
  /** Set for what the deltas alone would not bring back soon. */
  isWanted = false;
  readonly #holdings: ShardStore;
  readonly #budget: Budget;
  #deltaBytes = 0;
  /** Held by the checkpoint under way. */
  #savingBytes = 0;
  #startedAt = performance.now();

  constructor(holdings: ShardStore, budget: Budget) {
    this.#holdings = holdings;
    this.#budget = budget;
  }

  /** Since the last one began. */
  get ageMs(): number {
    return performance.now() - this.#startedAt;
  }

  get isFull(): boolean {
    return this.#holdings.bytes("pendingBytes") + this.#savingBytes > this.#budget.pendingBytesMax();
  }

  get isDue(): boolean {
    // At half, so that deltas can go on into the other half while it is written.
    if (this.isWanted || this.#holdings.bytes("pendingBytes") > this.#budget.pendingBytesMax() / 2)
      return true;
    if (this.#deltaBytes > 0 && this.ageMs > AGE_MAX_MS) return true;
    return (
      this.#deltaBytes >
      Math.max(REPLAY_BYTES_MIN / this.#budget.layout.shards, this.#holdings.bytes("unsavedBytes"))
    );
  }

  noteDelta(bytes: number): void {
    this.#deltaBytes += bytes;
  }

  async write(position: Position): Promise<void> {
    [this.#deltaBytes, this.#startedAt, this.isWanted] = [0, performance.now(), false];
    this.#savingBytes = this.#holdings.bytes("pendingBytes");
    await this.#holdings.checkpoint(position);
    this.#savingBytes = 0;
  }
}
