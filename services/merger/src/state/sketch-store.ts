import {
  absentInBoth,
  addTally,
  type Change,
  emptyTally,
  horizonAt,
  type Rows,
  type SketchDelta,
  type SketchType,
  sketchType,
  type Tally,
} from "@sketchd/core";
import type { pb } from "@sketchd/proto";
import type { Cells } from "./cells.ts";
import { Coverage, type DeltaContext } from "./coverage/coverage.ts";
import { tombstones } from "./deletion.ts";
import type { Commit, Snapshot } from "./dirty.ts";
import { FilterCells } from "./filters/filter-cells.ts";
import type { Rollup } from "./paged/blocks.ts";
import { PagedCells } from "./paged/paged-cells.ts";
import { ROW_KINDS, RowKeys } from "./rows.ts";
import { Windows } from "./windows.ts";

/** One sketch's state in one shard. It needs no configuration, since deltas and rows describe themselves. */
export class SketchStore {
  readonly id: string;
  readonly type: SketchType;
  windows: Windows;
  cells: Cells;
  /** Set while a deletion removes rows. Until `reopen` has ended, `windows` and `cells` disagree with the table. */
  isDeleting = false;
  readonly coverage: Coverage;
  /** The tally of the events that were posted over HTTP. */
  readonly posted: Tally;
  /** How many cells arrived for windows that had already expired. */
  lateCells: number;
  /** The bits of the `by` fields that no event has had. */
  absentFields: number;
  /** The rows of the windows before this have been deleted from the table. */
  sweptTo = -Infinity;
  readonly #keys: RowKeys;
  readonly #table: Rows;
  readonly #commit: Commit;

  constructor(stored: pb.SketchState, table: Rows, commit: Commit, rollups: readonly Rollup[]) {
    this.#table = table;
    this.#keys = new RowKeys(stored.id);
    this.id = stored.id;
    this.type = sketchType(stored.type);
    this.#commit = commit;
    ({ windows: this.windows, cells: this.cells } = this.#open(stored.horizon, rollups));
    this.coverage = new Coverage(stored);
    this.posted = addTally(emptyTally(), stored.tally);
    this.lateCells = stored.lateCells;
    this.absentFields = stored.absentFields;
  }

  get horizon(): number {
    return this.windows.horizon;
  }

  get isDropped(): boolean {
    return this.horizon === Infinity;
  }

  get residentBytes(): number {
    return this.cells.residentBytes ?? 0;
  }

  async restore(format1Lineage: string): Promise<void> {
    await this.windows.restore(this.#table);
    await this.cells.restore?.(format1Lineage);
  }

  /** Reads the sketch from the table again. Nothing of it may await a checkpoint. */
  async reopen(rollups: readonly Rollup[]): Promise<void> {
    this.cells.close?.();
    ({ windows: this.windows, cells: this.cells } = this.#open(this.horizon, rollups));
    await this.restore("");
  }

  apply(delta: SketchDelta, context: DeltaContext): void {
    if (delta.expiry) this.raiseHorizon(horizonAt(delta.expiry, context.appendTime));
    addTally(this.posted, delta.tally);
    if (delta.cells.length > 0 && !context.peer)
      this.absentFields = absentInBoth(this.absentFields, delta.absentFields ?? 0);
    for (const batch of delta.cells) {
      if (batch.window < this.horizon) {
        this.lateCells += batch.stateLengths.length;
        continue;
      }
      this.cells.union(batch, context.peer);
      this.windows.noteChange(batch.window);
    }
    this.coverage.apply(delta, context);
  }

  raiseHorizon(horizon: number): void {
    if (horizon <= this.horizon) return;
    this.windows.expire(horizon);
    this.cells.expire(horizon);
  }

  toStored(): pb.SketchState.$Properties {
    const { id, type, horizon, lateCells, absentFields, coverage, posted } = this;
    return {
      id,
      type: type.name,
      horizon,
      lateCells,
      absentFields,
      tally: { ...posted },
      ...coverage.toStored(),
    };
  }

  snapshots(): Snapshot[] {
    return [this.cells.snapshot(), this.windows.snapshot()];
  }

  /** Tombstones for the rows of the windows before `horizon`, which a checkpoint must already have stored. */
  async *sweep(horizon: number): AsyncGenerator<Change[]> {
    if (horizon === this.sweptTo) return;
    for (const kind of ROW_KINDS)
      yield* tombstones(this.#table, this.#keys.between(kind, this.sweptTo, horizon));
  }

  #open(horizon: number, rollups: readonly Rollup[]): Pick<SketchStore, "windows" | "cells"> {
    const windows = new Windows(this.#keys, horizon);
    const rows = { type: this.type, keys: this.#keys, table: this.#table, windows };
    const isFilter = this.type.storage.form === "filter";
    return { windows, cells: isFilter ? new FilterCells(rows, this.#commit) : new PagedCells(rows, rollups) };
  }
}
