import { getHeapStatistics } from "node:v8";
import { memory } from "@sketchd/async";

/** The rest of the share for unsaved state is for the buffers of checkpoints and rollup builds. */
const DIRTY_SHARE = 2 / 3;
/**
 * The part of the requests' idle memory that dirty state borrows. Checkpoints rewrite the same rows and pages, so fewer
 * of them cost less. It takes a checkpoint to give the memory back, so the rest is left for the requests meanwhile.
 */
const BORROWED_SHARE = 1 / 2;
/** Dirty cells are heap objects, and V8 ends a process whose heap passes its limit, however large the budget is. */
const HEAP_BYTES_MAX = getHeapStatistics().heap_size_limit / 4;
/** The fractions of the budget at which the largest shard checkpoints, at which deltas wait, and at which all do. */
const LEVELS = { due: 3 / 4, full: 1, exhausted: 1.25 } as const;
/** A shard may use this much of an even part whatever the others hold, so that a stalled one doesn't stop the rest. */
const GUARANTEED_SHARE = 1 / 4;
/** Standbys write their state to disk once they hold this part of the budget. Usually their owners checkpoint first. */
const STANDBY_SHARE = 1 / 2;

/** What one shard holds. */
export interface DirtyShare {
  readonly isStandby: boolean;
  dirtyBytes: number;
  /** The memory that its running checkpoint holds. */
  savingBytes: number;
}

/**
 * The memory for state that is not yet in the tables, which a merger's shards share. The shard that has most checkpoints
 * first. Shards then fill up one after another, and each checkpoint gets several times what an even division would give it,
 * for the same rows and pages that it writes.
 *
 * What standbys hold makes owned shards checkpoint sooner, but never makes them wait.
 */
export class DirtyBudget {
  readonly #shardCount: () => number;
  readonly #account = memory.open("unsaved");
  readonly #shares = new Set<DirtyShare>();
  readonly #listeners = new Set<() => void>();
  #standbyBytes = 0;

  constructor(shardCount: () => number) {
    this.#shardCount = shardCount;
  }

  get bytesMax(): number {
    const borrowed = BORROWED_SHARE * memory.idleBytesOf(["posts", "questions", "scans"]);
    return Math.min(memory.shareOf("unsaved") * DIRTY_SHARE + borrowed, HEAP_BYTES_MAX);
  }

  /** An even part of the budget, without what it borrows. */
  get bytesPerShard(): number {
    return Math.min(memory.shareOf("unsaved") * DIRTY_SHARE, HEAP_BYTES_MAX) / this.#shardCount();
  }

  /** A delta of many windows takes forty times its size, so even shards that hold little wait in the end. */
  isFull({ isStandby, dirtyBytes, savingBytes }: DirtyShare): boolean {
    const bytes = isStandby ? this.#account.bytes : this.#ownedBytes;
    if (this.#isOver("exhausted", bytes)) return true;
    return this.#isOver("full", bytes) && dirtyBytes + savingBytes > GUARANTEED_SHARE * this.bytesPerShard;
  }

  isDue({ isStandby, dirtyBytes }: DirtyShare): boolean {
    // Deltas can fill the other half while it is written.
    if (dirtyBytes > this.bytesMax / 2) return true;
    const isShort = isStandby
      ? this.#isOver("full") || this.#standbyBytes > STANDBY_SHARE * this.bytesMax
      : this.#isOver("due");
    if (!isShort || dirtyBytes < (GUARANTEED_SHARE * this.bytesPerShard) / 2) return false;
    return [...this.#shares].every(
      (other) => other.isStandby !== isStandby || other.savingBytes > 0 || other.dirtyBytes <= dirtyBytes,
    );
  }

  /** Records what a shard holds now. */
  update(share: DirtyShare, dirtyBytes: number, savingBytes: number): void {
    const [level, wasSaving] = [this.#level, share.savingBytes];
    const moreBytes = dirtyBytes + savingBytes - share.dirtyBytes - share.savingBytes;
    this.#account.bytes += moreBytes;
    if (share.isStandby) this.#standbyBytes += moreBytes;
    Object.assign(share, { dirtyBytes, savingBytes });
    if (dirtyBytes + savingBytes > 0) this.#shares.add(share);
    else this.#shares.delete(share);
    if (level !== this.#level || wasSaving !== savingBytes)
      for (const listener of this.#listeners) listener();
  }

  /** Calls `listener` when another shard may have changed what is due or full. Returns a function that stops that. */
  subscribe(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  get #ownedBytes(): number {
    return this.#account.bytes - this.#standbyBytes;
  }

  #isOver(level: keyof typeof LEVELS, bytes = this.#account.bytes): boolean {
    return bytes > LEVELS[level] * this.bytesMax;
  }

  /** How many levels the whole and its owned part have passed. An update moves both the same way. */
  get #level(): number {
    const { bytesMax } = this;
    const passedBy = (bytes: number): number =>
      Object.values(LEVELS).filter((level) => bytes > level * bytesMax).length;
    return passedBy(this.#account.bytes) + passedBy(this.#ownedBytes);
  }
}
