import type { Change, Run } from "@sketchd/core";

/** What a checkpoint has to write for one sketch. */
export interface Unsaved {
  /** May be committed bit by bit ahead of the offset, since a replay unions the same cells in again. */
  readonly early: AsyncIterable<readonly Change[]> | Iterable<readonly Change[]>;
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
  union(run: Run): void;
  /** Lets go of the windows that start before `horizon`. */
  expire(horizon: number): void;
  /** Takes what changed since the last call. Cells that come later belong to the next checkpoint. */
  takeUnsaved(): Unsaved;
}
