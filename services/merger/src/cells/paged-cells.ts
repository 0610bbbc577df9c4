import {
  type CellBatch,
  type CellState,
  type Change,
  forEachCell,
  hasBranches,
  type RowKeys,
  type Rows,
  type SketchType,
  stateOfRow,
} from "@sketchd/core";
import type { Stretch } from "./blocks.ts";
import { CellTree, differs, rowOf, unite } from "./cell-tree.ts";
import type { Cells, Unsaved } from "./cells.ts";
import { PackedUnions } from "./packed-unions.ts";
import { pagesOf } from "./pages.ts";
import { rank, type Ranking, Rankings } from "./rankings.ts";
import { Rollups } from "./rollups.ts";
import { type CellPart, StoredCells, TOTAL, type Wanted } from "./stored-cells.ts";
import { type UnsavedWindow, withUnsaved } from "./unsaved-cells.ts";
import type { Windows } from "./windows.ts";

/** 4 MB of dense cells at the default precision. */
const CELLS_PER_PAGE = 256;
/** 8 MB of full rows. */
const CHUNKED_CELLS_PER_PAGE = 32;
/** They are ranked all at once, and for every question. */
const UNSAVED_WINDOWS_RANKED_MAX = 1024;

type ByWindow = Map<number, PackedUnions>;

/** The windows that start in [from, to). */
export interface Period {
  readonly from: number;
  readonly to: number;
  /** Times within it that no part may reach across. */
  readonly cuts: readonly number[];
}

/**
 * Cells that live in the table. Memory holds only the union of what arrived since the last checkpoint, so
 * applying a delta never reads the disk. A reader gets both parts of a cell; if a checkpoint meanwhile makes
 * them overlap, their union is the same.
 */
export class PagedCells implements Cells {
  readonly residentBytes = 0;
  pendingBytes = 0;
  /** Exact sets have none: each would take as much disk again as the cells. */
  readonly rollups: Rollups | undefined;
  #pending: ByWindow = new Map();
  /** Of the pending windows, those that the table doesn't know. */
  #firstSeen = new Set<number>();
  /** Taken by a checkpoint that is still being written. */
  #saving: ByWindow = new Map();
  #lastCheckpoint = { pendingBytes: 1, writtenBytes: 0 };
  readonly #cellsPerPage: number;
  readonly #stored: StoredCells;
  readonly #rankings: Rankings;
  readonly #type: SketchType;
  readonly #keys: RowKeys;
  readonly #table: Rows;
  readonly #windows: Windows;

  constructor(type: SketchType, keys: RowKeys, table: Rows, windows: Windows, rollupSeries: string) {
    this.#cellsPerPage = type.storage.chunking ? CHUNKED_CELLS_PER_PAGE : CELLS_PER_PAGE;
    this.#stored = new StoredCells(type, keys, table, this.#cellsPerPage);
    this.#rankings = new Rankings(type, this.#stored);
    this.#type = type;
    this.#keys = keys;
    this.#table = table;
    this.#windows = windows;
    if (!type.storage.chunking)
      this.rollups = new Rollups(type, keys, table, windows, this.#stored, rollupSeries);
  }

  /**
   * A pending cell may be one key, and the rows that it changes 16 KB each, so this goes by the last checkpoint.
   * It never exceeds that: scaled up, one late key's cost would outrun the deltas, and put off the next for an hour.
   */
  get unsavedBytes(): number {
    const { pendingBytes, writtenBytes } = this.#lastCheckpoint;
    return writtenBytes * Math.min(1, this.pendingBytes / pendingBytes);
  }

  async restore(): Promise<void> {
    await this.rollups?.restore();
  }

  union(run: CellBatch): void {
    const { window } = run;
    if (!this.#windows.has(window)) this.#firstSeen.add(window);
    let groups = this.#pending.get(window);
    if (!groups) this.#pending.set(window, (groups = new PackedUnions(this.#type)));
    const before = groups.byteLength;
    forEachCell(run, (group, state) => groups.add(group, state));
    this.pendingBytes += groups.byteLength - before;
  }

  expire(horizon: number): void {
    for (const [window, groups] of this.#pending) {
      if (window >= horizon) continue;
      this.#pending.delete(window);
      this.pendingBytes -= groups.byteLength;
    }
  }

  takeUnsaved(): Unsaved {
    const { horizon } = this.#windows;
    const early = this.#unionWithStored(this.#pending, this.#firstSeen, this.pendingBytes);
    [this.#saving, this.#pending, this.pendingBytes] = [this.#pending, new Map<number, PackedUnions>(), 0];
    this.#firstSeen = new Set();
    const saved = (): void => {
      if (this.#saving.size > 0) this.#stored.forget();
      this.#rankings.forget(this.#saving.keys());
      this.#saving = new Map();
      this.rollups?.forgetBefore(horizon);
    };
    return { early, atomic: [], saved };
  }

  /**
   * The parts of the cells in window order, and about how many rows they take. With `keys`, it leaves out the
   * chunks that can hold none of them.
   */
  scan(
    period: Period,
    wanted: Wanted,
    keys?: Uint32Array,
  ): { rows: number; pages: AsyncIterable<CellPart[]> } {
    const stretches = this.#stretchesOf(period, wanted === TOTAL);
    const isOnePart = wanted === TOTAL && period.cuts.every((cut) => cut <= period.from || cut >= period.to);
    const stored = isOnePart ? this.#stored.readTotal(stretches) : this.#stored.read(stretches, wanted);
    const pages = withUnsaved(stored, this.#unsavedIn(period), wanted);
    return {
      rows: stretches.reduce((sum, stretch) => sum + this.#rowsIn(stretch, wanted), 0),
      pages: this.#type.storage.chunking ? this.#withChunks(pages, keys) : pages,
    };
  }

  /** Rankings that between them take in every part of every cell, if those can be had. */
  async rank(period: Period): Promise<Ranking[] | undefined> {
    const windows = this.#unsavedIn(period);
    if (windows.length > UNSAVED_WINDOWS_RANKED_MAX) return undefined;
    const stored = this.rollups && this.#rankings.of(this.#stretchesOf(period, false));
    if (!stored) return undefined;
    const unsaved = windows.map((each) =>
      rank(
        this.#type,
        withUnsaved([], [each], () => true),
      ),
    );
    return Promise.all([...stored, ...unsaved]);
  }

  #stretchesOf({ from, to, cuts }: Period, isTotal: boolean): Stretch[] {
    const windows = this.#windows.between(from, to);
    return (
      this.rollups?.cover(windows, [from, to, ...cuts], { isTotal }) ?? (windows.length > 0 ? [windows] : [])
    );
  }

  /** To be held from a scan's start: a checkpoint may move a cell to the table after the scan has passed its row. */
  #unsavedIn({ from, to }: Period): UnsavedWindow[] {
    const start = Math.max(from, this.#windows.horizon);
    return [...this.#pending, ...this.#saving].filter(([window]) => window >= start && window < to);
  }

  #rowsIn(stretch: Stretch, wanted: Wanted): number {
    if (typeof wanted === "object") return wanted.length * (Array.isArray(stretch) ? stretch.length : 1);
    if (Array.isArray(stretch)) return this.#windows.storedCellsIn(stretch);
    return wanted === TOTAL ? 1 : stretch.groups;
  }

  async *#withChunks(pages: AsyncIterable<CellPart[]>, keys?: Uint32Array): AsyncGenerator<CellPart[]> {
    for await (const page of pages) {
      let parts: CellPart[] = [];
      for (const part of page) {
        const { window, group, state: row } = part;
        if (!ArrayBuffer.isView(row) || !hasBranches(row)) {
          parts.push(part);
          continue;
        }
        const own = stateOfRow(row);
        yield own ? [...parts, { window, group, state: own }] : parts;
        parts = [];
        for await (const states of this.#treeOf(window, group).below("", keys))
          yield states.map((state) => ({ window, group, state }));
      }
      yield parts;
    }
  }

  #treeOf(window: number, group: string): CellTree {
    return new CellTree(this.#type, this.#table, (path) =>
      path ? this.#keys.chunk(window, group, path) : this.#keys.cell(window, group),
    );
  }

  async *#unionWithStored(
    cells: ByWindow,
    firstSeen: ReadonlySet<number>,
    pendingBytes: number,
  ): AsyncGenerator<Change[]> {
    let writtenBytes = 0;
    for (const pages of [
      this.#changesFor(cells, firstSeen),
      this.rollups?.changesFor(cells, firstSeen) ?? [],
    ]) {
      for await (const changes of pages) {
        for (const [, row] of changes) writtenBytes += row!.length;
        yield changes;
      }
    }
    if (pendingBytes > 0) this.#lastCheckpoint = { pendingBytes, writtenBytes };
  }

  async *#changesFor(cells: ByWindow, firstSeen: ReadonlySet<number>): AsyncGenerator<Change[]> {
    for (const page of pagesOf(partsOf(cells), this.#cellsPerPage)) {
      const keys = page.map(({ window, group }) => this.#keys.cell(window, group));
      // A new window has at most the rows of a checkpoint that crashed, and the replay brings those again.
      const isNew = !this.#type.storage.chunking && page.every(({ window }) => firstSeen.has(window));
      const stored = isNew ? [] : await this.#table.get(keys);
      const changes: Change[] = [];
      for (const [index, { window, group, state }] of page.entries()) {
        const before = stored[index];
        if (!before) this.#windows.countStoredCell(window);
        // Nearly every cell fits its row, and a tree for each would slow a checkpoint of millions.
        const after = rowOf(this.#type, before, unite(this.#type, before, state));
        if (!after) yield* this.#treeOf(window, group).add("", before, state);
        else if (differs(before, after)) changes.push([keys[index]!, after]);
      }
      yield changes;
    }
  }
}

function* partsOf(cells: ByWindow): Generator<CellPart<CellState>> {
  for (const [window, unions] of cells) for (const [group, state] of unions) yield { window, group, state };
}
