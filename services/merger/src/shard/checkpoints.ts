import { memory } from "@sketchd/async";
import type { Position } from "@sketchd/core";
import type { ShardStore } from "../state/shard-store.ts";
import type { SketchStore } from "../state/sketch-store.ts";
import type { DirtyBudget, DirtyShare } from "./dirty-budget.ts";

const MiB = 1024 * 1024;
/** All shards share this. Checkpointing fewer deltas would cost more than replaying them. */
const REPLAY_BYTES_MIN = 64 * MiB;
const AGE_MAX_MS = 3_600_000;
/** The rows of changed windows are committed in one piece, which must stay quick to encode. */
const CHANGED_WINDOWS_MAX = 32_768;

export interface CheckpointBudget {
  readonly layout: { readonly shards: number };
  readonly dirtyBudget: DirtyBudget;
}

/** Accounts for one shard's memory. Decides when the shard checkpoints, and when its deltas must wait for a checkpoint. */
export class Checkpoints {
  /** Set to request a checkpoint of state that a replay of the deltas would not bring back. */
  isWanted = false;
  readonly #store: ShardStore;
  readonly #budget: CheckpointBudget;
  #deltaBytes = 0;
  #share: DirtyShare;
  readonly #indexes = memory.open("indexes");
  #isClosed = false;
  readonly #counts = { begun: 0, written: 0 };
  #startedAt = performance.now();

  constructor(store: ShardStore, budget: CheckpointBudget, isStandby = false) {
    this.#share = { isStandby, dirtyBytes: 0, savingBytes: 0 };
    this.#store = store;
    this.#budget = budget;
  }

  /** The time since the last checkpoint began. */
  get ageMs(): number {
    return performance.now() - this.#startedAt;
  }

  /** All that the shard holds, apart from its entries in the process's caches. */
  get memoryBytes(): number {
    const { memoryBytes, dirtyBytes } = this.#store;
    return memoryBytes - dirtyBytes + this.#dirtyBytes + this.#share.savingBytes + this.#indexBytes;
  }

  get isFull(): boolean {
    return this.#changedWindows > CHANGED_WINDOWS_MAX || this.#budget.dirtyBudget.isFull(this.#share);
  }

  get isDue(): boolean {
    if (this.#budget.dirtyBudget.isDue(this.#share)) return true;
    // A standby's checkpoint saves no replay, so only memory is a reason for one.
    if (this.#share.isStandby)
      return this.#changedWindows > CHANGED_WINDOWS_MAX || this.#store.keyspace.wantsCheckpoint;
    if (this.isWanted) return true;
    if (this.#changedWindows > CHANGED_WINDOWS_MAX / 2) return true;
    if (this.#store.wantsCheckpoint) return true;
    if (this.#deltaBytes > 0 && this.ageMs > AGE_MAX_MS) return true;
    return (
      this.#deltaBytes > Math.max(REPLAY_BYTES_MIN / this.#budget.layout.shards, this.#store.checkpointBytes)
    );
  }

  noteDelta(bytes: number): void {
    this.#deltaBytes += bytes;
    this.account();
  }

  /** Asks for a checkpoint that begins after this call. The returned function says whether it has been written. */
  request(): () => boolean {
    const { begun } = this.#counts;
    this.isWanted = true;
    return () => this.#counts.written > begun;
  }

  async write(position: Position): Promise<void> {
    [this.#deltaBytes, this.#startedAt, this.isWanted] = [0, performance.now(), false];
    const number = ++this.#counts.begun;
    const savingBytes = this.#dirtyBytes;
    const written = this.#store.checkpoint(position);
    this.account(savingBytes);
    await written;
    this.#counts.written = number;
    this.account(0);
  }

  /** Brings the process's accounts up to date with the shard's state. */
  account(savingBytes = this.#share.savingBytes): void {
    const { dirtyBudget } = this.#budget;
    this.#indexes.bytes = this.#isClosed ? 0 : this.#indexBytes;
    if (this.#isClosed) dirtyBudget.update(this.#share, 0, 0);
    else dirtyBudget.update(this.#share, this.#dirtyBytes, savingBytes);
  }

  /** Makes a standby's state that of an owned shard. No checkpoint may be running. */
  promote(): void {
    this.#budget.dirtyBudget.update(this.#share, 0, 0);
    this.#share = { isStandby: false, dirtyBytes: 0, savingBytes: 0 };
    this.account();
  }

  /** Call once the shard's state is discarded. */
  close(): void {
    this.#isClosed = true;
    this.account();
  }

  get #dirtyBytes(): number {
    return this.#store.dirtyBytes + this.#sum(({ windows }) => windows.dirtyBytes);
  }

  get #indexBytes(): number {
    return this.#sum(({ windows, cells }) => windows.indexBytes + (cells.indexBytes ?? 0));
  }

  get #changedWindows(): number {
    return this.#sum(({ windows }) => windows.changedCount);
  }

  #sum(read: (sketch: SketchStore) => number): number {
    return this.#store.sketches().reduce((sum, sketch) => sum + read(sketch), 0);
  }
}
