import {
  addTally,
  type Change,
  emptyTally,
  type Rows,
  type SketchDelta,
  type SketchType,
  sketchType,
  type Tally,
} from "@sketchd/core";
import type { pb } from "@sketchd/proto";
import type { Unsaved } from "./cells.ts";
import type { Coverage } from "./freshness.ts";
import { PagedCells } from "./paged-cells.ts";
import { ResidentCells } from "./resident-cells.ts";
import { RowKeys } from "./rows.ts";

const PRESENT = new Uint8Array(1);

/** All that one shard holds of one sketch. It needs no configuration: deltas and rows describe themselves. */
export class Holding {
  readonly id: string;
  readonly type: SketchType;
  readonly cells: PagedCells | ResidentCells;
  /** Of the events posted over HTTP. */
  readonly posted: Tally;
  lateCells: number;
  /** Windows that start before this are gone. */
  horizon: number;
  /** The best known. It outlives an owner, so the next can answer while the workers are down. */
  coverage: Coverage;

  readonly #keys: RowKeys;
  readonly #windows = new Set<number>();
  #unsavedWindows: number[] = [];
  #sweptTo = -Infinity;
  readonly #table: Rows;

  constructor(stored: pb.SketchState, table: Rows, history: string) {
    this.#table = table;
    this.id = stored.id;
    this.type = sketchType(stored.type);
    this.#keys = new RowKeys(stored.id);
    this.cells =
      this.type.spread === "key"
        ? new ResidentCells(this.type, this.#keys, table, history)
        : new PagedCells(this.type, this.#keys, table);
    this.posted = addTally(emptyTally(), stored.tally);
    this.lateCells = stored.lateCells;
    this.horizon = stored.horizon;
    this.coverage = { asOf: stored.asOf ?? undefined, lost: stored.lost, lostAt: stored.lostAt };
  }

  async restore(): Promise<void> {
    for await (const page of this.#table.range(...this.#keys.between("window", this.horizon, Infinity))) {
      for (const [key] of page) this.#windows.add(this.#keys.windowOf(key));
    }
    await this.cells.restore([...this.#windows]);
  }

  apply({ runs, tally }: SketchDelta): void {
    addTally(this.posted, tally);
    for (const run of runs) {
      if (run.window < this.horizon) {
        this.lateCells += run.stateLengths.length;
        continue;
      }
      this.cells.union(run);
      if (!this.#windows.has(run.window)) {
        this.#windows.add(run.window);
        this.#unsavedWindows.push(run.window);
      }
    }
  }

  raiseHorizon(horizon: number): void {
    if (horizon <= this.horizon) return;
    this.horizon = horizon;
    this.cells.expire(horizon);
    for (const window of this.#windows) if (window < horizon) this.#windows.delete(window);
  }

  /** Those that hold cells and start in [from, to), ascending. */
  windowsBetween(from: number, to: number): number[] {
    return [...this.#windows].filter((window) => window >= from && window < to).sort((a, b) => a - b);
  }

  /** What a checkpoint writes, as of this moment. */
  takeUnsaved(): Unsaved & { readonly state: pb.SketchState.$Properties } {
    const { id, horizon, lateCells, coverage } = this;
    const unsaved = this.cells.takeUnsaved();
    const windows = this.#unsavedWindows
      .filter((window) => window >= horizon)
      .map((window): Change => [this.#keys.window(window), PRESENT]);
    this.#unsavedWindows = [];
    const state = { id, type: this.type.name, horizon, lateCells, ...coverage, tally: { ...this.posted } };
    return { ...unsaved, atomic: [...unsaved.atomic, ...windows], state };
  }

  get isSwept(): boolean {
    return this.#sweptTo === this.horizon;
  }

  /** Deletions of the rows behind `horizon`, which must be committed already. */
  async *sweep(horizon: number): AsyncGenerator<Change[]> {
    if (horizon === this.#sweptTo) return;
    for (const kind of ["cell", "piece", "window"] as const) {
      for await (const page of this.#table.range(...this.#keys.between(kind, this.#sweptTo, horizon))) {
        yield page.map(([key]) => [key, undefined]);
      }
    }
    this.#sweptTo = horizon;
  }
}
