import { getHeapStatistics } from "node:v8";
import { memory } from "@sketchd/async";

/** The rest of the share for unsaved state is for the buffers of checkpoints and rollup builds. */
const DIRTY_SHARE = 2 / 3;
/** Dirty cells are heap objects, and V8 ends a process whose heap passes its limit, however large the budget is. */
const HEAP_BYTES_MAX = getHeapStatistics().heap_size_limit / 4;

/** The memory for state that is not yet in the tables, which a merger's shards divide evenly. */
export class DirtyBudget {
  readonly #shardCount: () => number;
  readonly #account = memory.open("unsaved");
  readonly #listeners = new Set<() => void>();

  constructor(shardCount: () => number) {
    this.#shardCount = shardCount;
  }

  get bytesPerShard(): number {
    return this.#bytesMax / this.#shardCount();
  }

  /**
   * A shard may exceed its part by one delta, and a delta of many windows takes forty times its size. So once the
   * shards together hold well over the budget, all of them wait.
   */
  get isExhausted(): boolean {
    return this.#account.bytes > this.#bytesMax / DIRTY_SHARE;
  }

  /** Adds to what the shards hold, or subtracts from it. */
  charge(bytes: number): void {
    const wasExhausted = bytes < 0 && this.isExhausted;
    this.#account.bytes += bytes;
    if (wasExhausted) for (const listener of this.#listeners) listener();
  }

  /** Calls `listener` when the budget may no longer be exhausted. Returns a function that stops that. */
  subscribe(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  get #bytesMax(): number {
    return Math.min(memory.shareOf("unsaved") * DIRTY_SHARE, HEAP_BYTES_MAX);
  }
}
