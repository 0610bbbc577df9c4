import type { CellBatch, Change } from "@sketchd/core";

/** A page at a time. */
export type Changes = AsyncIterable<readonly Change[]> | Iterable<readonly Change[]>;

/** What a checkpoint has to write for one sketch. */
export interface Unsaved {
  /** May be committed bit by bit ahead of the offset, since a replay unions the same cells in again. */
  readonly early: Changes;
  /** Must be committed in one piece with the offset. */
  readonly atomic: readonly Change[];
  /** Called once all of it is committed. */
  saved(): void;
}

/** The cells of one sketch in one shard, as the shard writes them. How they are read depends on the kind. */
export interface Cells {
  /** Memory that a checkpoint would free. */
  readonly pendingBytes: number;
  /** Memory that stays. */
  readonly residentBytes: number;
  /** About how much a checkpoint would write now. */
  readonly unsavedBytes: number;

  restore(windows: readonly number[]): Promise<void>;
  union(run: CellBatch): void;
  /** Lets go of the windows that start before `horizon`. */
  expire(horizon: number): void;
  /** Takes what changed since the last call. Cells that come later belong to the next checkpoint. */
  takeUnsaved(): Unsaved;
}
