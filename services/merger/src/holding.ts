import {
  addTally,
  type Change,
  emptyTally,
  horizonAt,
  OUTCOMES,
  ROW_KINDS,
  RowKeys,
  type Rows,
  type SketchDelta,
  sketchType,
  type SketchType,
  type Tally,
} from "@sketchd/core";
import type { pb } from "@sketchd/proto";
import type { Unsaved } from "./cells/cells.ts";
import { PagedCells } from "./cells/paged-cells.ts";
import { ResidentCells } from "./cells/resident-cells.ts";
import type { Rollups } from "./cells/rollups.ts";
import { Windows } from "./cells/windows.ts";
import { Coverage, type Envelope } from "./coverage/coverage.ts";

/** All that one shard holds of one sketch. It needs no configuration: deltas and rows describe themselves. */
export class SketchStore {
  readonly id: string;
  readonly type: SketchType;
  readonly windows: Windows;
  readonly cells: PagedCells | ResidentCells;
  /** Of the events posted over HTTP. */
  readonly posted: Tally;
  lateCells: number;
  readonly coverage: Coverage;

  readonly #keys: RowKeys;
  #sweptTo = -Infinity;
  readonly #table: Rows;

  constructor(stored: pb.SketchState, table: Rows, lineage: string) {
    this.#table = table;
    this.id = stored.id;
    this.type = sketchType(stored.type);
    this.#keys = new RowKeys(stored.id);
    this.windows = new Windows(this.#keys, stored.horizon);
    this.cells =
      this.type.storage.shardBy === "key"
        ? new ResidentCells(this.type, this.#keys, table, lineage)
        : new PagedCells(this.type, this.#keys, table, this.windows, stored.rollupSeries);
    this.posted = addTally(emptyTally(), stored.tally);
    this.lateCells = stored.lateCells;
    this.coverage = new Coverage(stored);
  }

  get horizon(): number {
    return this.windows.horizon;
  }

  get hasTakenPosts(): boolean {
    return OUTCOMES.some((outcome) => outcome !== "rejected" && this.posted[outcome] > 0);
  }

  get rollups(): Rollups | undefined {
    return this.cells instanceof PagedCells ? this.cells.rollups : undefined;
  }

  async restore(): Promise<void> {
    await this.windows.restore(this.#table);
    await this.cells.restore(this.windows.between(-Infinity, Infinity));
  }

  apply(delta: SketchDelta, envelope: Envelope): void {
    const { cells, tally, expiry } = delta;
    if (expiry) this.raiseHorizon(horizonAt(expiry, envelope.appendTime));
    addTally(this.posted, tally);
    for (const run of cells) {
      if (run.window < this.horizon) {
        this.lateCells += run.stateLengths.length;
        continue;
      }
      this.cells.union(run);
      this.windows.noteChange(run.window);
    }
    this.coverage.apply(delta, envelope);
  }

  raiseHorizon(horizon: number): void {
    if (horizon <= this.horizon) return;
    this.windows.expire(horizon);
    this.cells.expire(horizon);
  }

  /** What a checkpoint writes, as of this moment. `windowRows` waits until the early cells have been counted. */
  takeUnsaved(): Unsaved & { readonly state: pb.SketchState.$Properties; windowRows(): Change[] } {
    const { id, horizon, lateCells, coverage } = this;
    const state = {
      id,
      type: this.type.name,
      horizon,
      lateCells,
      ...coverage.toStored(),
      tally: { ...this.posted },
      rollupSeries: this.rollups?.series,
    };
    return { ...this.cells.takeUnsaved(), state, windowRows: this.windows.takeUnsaved() };
  }

  get isSwept(): boolean {
    return this.#sweptTo === this.horizon;
  }

  /** Deletions of the rows behind `horizon`, which must be committed already. */
  async *sweep(horizon: number): AsyncGenerator<Change[]> {
    if (horizon === this.#sweptTo) return;
    for (const kind of ROW_KINDS) {
      for await (const page of this.#table.range(...this.#keys.between(kind, this.#sweptTo, horizon))) {
        yield page.map(([key]) => [key, undefined]);
      }
    }
  }

  /** Call once those deletions are committed. */
  swept(horizon: number): void {
    this.#sweptTo = horizon;
  }
}
