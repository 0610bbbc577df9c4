import {
  addTally,
  type Change,
  emptyTally,
  type Mark,
  type Rows,
  type SketchDelta,
  type SketchType,
  sketchType,
  type Tally,
  RowKeys,
} from "@sketchd/core";
import { pb } from "@sketchd/proto";
import type { Unsaved } from "./cells.ts";
import type { Coverage } from "./freshness.ts";
import { PagedCells } from "./paged-cells.ts";
import { ResidentCells } from "./resident-cells.ts";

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
  /** How much it holds of other regions. Replaced, never changed. */
  peers: Readonly<Record<string, Mark>>;

  readonly #keys: RowKeys;
  /** With how many cells each has on disk. */
  readonly #windows = new Map<number, number>();
  #changedWindows = new Set<number>();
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
        : new PagedCells(this.type, this.#keys, table, (window) => this.#countStoredCell(window));
    this.posted = addTally(emptyTally(), stored.tally);
    this.lateCells = stored.lateCells;
    this.horizon = stored.horizon;
    this.peers = stored.peers as Record<string, Mark>;
    this.coverage = {
      topic: stored.topic,
      asOf: stored.asOf ?? undefined,
      lost: stored.lost,
      lostAt: stored.lostAt,
    };
  }

  async restore(): Promise<void> {
    for await (const page of this.#table.range(...this.#keys.between("window", this.horizon, Infinity))) {
      for (const [key, value] of page)
        this.#windows.set(this.#keys.windowOf(key), pb.WindowState.decode(value).cells);
    }
    await this.cells.restore([...this.#windows.keys()]);
  }

  apply({ runs, tally, mark }: SketchDelta, peer: string): void {
    addTally(this.posted, tally);
    for (const run of runs) {
      if (run.window < this.horizon) {
        this.lateCells += run.stateLengths.length;
        continue;
      }
      this.cells.union(run);
      if (!this.#windows.has(run.window)) this.#windows.set(run.window, 0);
      this.#changedWindows.add(run.window);
    }
    // A replicator that starts over repeats old marks.
    if (peer && mark && mark.asOf > (this.peers[peer]?.asOf ?? 0))
      this.peers = { ...this.peers, [peer]: mark };
  }

  raiseHorizon(horizon: number): void {
    if (horizon <= this.horizon) return;
    this.horizon = horizon;
    this.cells.expire(horizon);
    for (const window of this.#windows.keys()) if (window < horizon) this.#windows.delete(window);
  }

  /** Those that hold cells and start in [from, to), ascending. */
  windowsBetween(from: number, to: number): number[] {
    return [...this.#windows.keys()].filter((window) => window >= from && window < to).sort((a, b) => a - b);
  }

  storedCellsIn(windows: readonly number[]): number {
    return windows.reduce((sum, window) => sum + (this.#windows.get(window) ?? 0), 0);
  }

  /** What a checkpoint writes, as of this moment. `windowRows` waits until the early cells have been counted. */
  takeUnsaved(): Unsaved & { readonly state: pb.SketchState.$Properties; windowRows(): Change[] } {
    const { id, horizon, lateCells, coverage, peers } = this;
    const changed = [...this.#changedWindows].filter((window) => window >= horizon);
    this.#changedWindows = new Set();
    const state = {
      id,
      type: this.type.name,
      horizon,
      lateCells,
      ...coverage,
      peers,
      tally: { ...this.posted },
    };
    const windowRows = (): Change[] =>
      changed.map((window) => [
        this.#keys.window(window),
        pb.WindowState.encode({ cells: this.#windows.get(window) }).finish(),
      ]);
    return { ...this.cells.takeUnsaved(), state, windowRows };
  }

  get isSwept(): boolean {
    return this.#sweptTo === this.horizon;
  }

  /** Deletions of the rows behind `horizon`, which must be committed already. */
  async *sweep(horizon: number): AsyncGenerator<Change[]> {
    if (horizon === this.#sweptTo) return;
    for (const kind of ["cell", "chunk", "piece", "window"] as const) {
      for await (const page of this.#table.range(...this.#keys.between(kind, this.#sweptTo, horizon))) {
        yield page.map(([key]) => [key, undefined]);
      }
    }
  }

  /** Call once those deletions are committed. */
  swept(horizon: number): void {
    this.#sweptTo = horizon;
  }

  #countStoredCell(window: number): void {
    const cells = this.#windows.get(window);
    if (cells !== undefined) this.#windows.set(window, cells + 1);
  }
}
