import type { CellBatch, Change } from "@sketchd/core";
import {
  type CellPart,
  type Cells,
  type GroupSelector,
  type Period,
  type Scan,
  type SketchRows,
  TOTAL,
} from "../cells.ts";
import { DirtyMap, type Snapshot } from "../dirty.ts";
import { hasBranches, stateOfRow } from "../rows.ts";
import { isRun, type ReadSegment, type Rollup } from "./blocks.ts";
import { CellTree } from "./cell-tree.ts";
import { type Addition, CellWriter } from "./cell-writer.ts";
import { PackedUnions } from "./packed-unions.ts";
import { rank, type Ranking, Rankings } from "./rankings.ts";
import { type RollupBuilder, Rollups } from "./rollups.ts";
import { StoredCells } from "./stored-cells.ts";
import { type UnsavedWindow, withUnsaved } from "./unsaved-cells.ts";

/** Every top question ranks all its unsaved windows at once, since their rankings can't be cached. */
const UNSAVED_WINDOWS_RANKED_MAX = 1024;
/** What V8 spends on a dirty window besides its cells: a few arrays, and entries in the maps here. */
const WINDOW_OVERHEAD_BYTES = 1280;

type ByWindow = ReadonlyMap<number, PackedUnions>;

/**
 * Cells that live in the table. Memory holds only the union of what arrived since the last checkpoint, so
 * applying a delta never reads the disk. A reader gets both parts of a cell; if a concurrent checkpoint makes
 * them overlap, their union is the same.
 */
export class PagedCells implements Cells {
  readonly #changes = new DirtyMap<number, PackedUnions>();
  /** The dirty windows that the table does not have yet. */
  #newWindows = new Set<number>();
  #lastCheckpoint = { dirtyBytes: 1, writtenBytes: 0 };
  readonly #rows: SketchRows;
  readonly #stored: StoredCells;
  readonly #rankings: Rankings;
  readonly #rollups: Rollups | undefined;

  constructor(rows: SketchRows, rollups: readonly Rollup[]) {
    this.#rows = rows;
    this.#stored = new StoredCells(rows);
    this.#rankings = new Rankings(rows.type, this.#stored);
    if (rows.type.storage.hasRollups) this.#rollups = new Rollups(rows, this.#stored, rollups);
  }

  get dirtyBytes(): number {
    return this.#changes.bytes;
  }

  get indexBytes(): number {
    return this.#rollups?.indexBytes ?? 0;
  }

  /**
   * One dirty key can change several rows of 16 KB, so the estimate is scaled from the last checkpoint. It is never
   * scaled up: one late key's cost would then grow faster than the deltas, and delay the next checkpoint for an hour.
   */
  get checkpointBytes(): number {
    const { dirtyBytes, writtenBytes } = this.#lastCheckpoint;
    return writtenBytes * Math.min(1, this.dirtyBytes / dirtyBytes);
  }

  union(batch: CellBatch): void {
    const { window } = batch;
    if (!this.#rows.windows.has(window)) this.#newWindows.add(window);
    const unions = this.#changes.dirty.get(window) ?? new PackedUnions(this.#rows.type);
    unions.addBatch(batch);
    this.#changes.set(window, unions, WINDOW_OVERHEAD_BYTES + unions.byteLength);
  }

  expire(horizon: number): void {
    for (const window of this.#changes.dirty.keys()) if (window < horizon) this.#changes.delete(window);
  }

  snapshot(): Snapshot {
    const [{ horizon }, newWindows] = [this.#rows.windows, this.#newWindows];
    this.#newWindows = new Set();
    return this.#changes.snapshot((cells) => ({
      idempotent: this.#checkpointChanges(cells, newWindows, this.dirtyBytes),
      onCommitted: (): void => {
        if (cells.size > 0) this.#stored.invalidate();
        this.#rankings.invalidate(cells.keys());
        this.#rollups?.forgetBefore(horizon);
      },
    }));
  }

  scan(period: Period, groups: GroupSelector, keys?: Uint32Array): Scan {
    const segments = this.#segmentsOf(period, groups === TOTAL);
    const isOnePart = groups === TOTAL && period.cuts.every((cut) => cut <= period.from || cut >= period.to);
    const stored = isOnePart ? this.#stored.readTotal(segments) : this.#stored.read(segments, groups);
    const unsaved = this.#unsavedIn(period);
    const pages = withUnsaved(stored, unsaved, groups);
    return {
      unsavedCells: typeof groups === "function" ? unsaved.reduce((sum, [, { size }]) => sum + size, 0) : 0,
      rows: segments.reduce((sum, segment) => sum + this.#rowsIn(segment, groups), 0),
      pages: this.#rows.type.storage.chunking ? this.#withChunks(pages, keys) : pages,
    };
  }

  async rank(period: Period, beforeReading: (rows: number) => void): Promise<Ranking[] | undefined> {
    const windows = this.#unsavedIn(period);
    if (windows.length > UNSAVED_WINDOWS_RANKED_MAX) return undefined;
    const unsavedCells = windows.reduce((sum, [, { size }]) => sum + size, 0);
    const stored =
      this.#rollups &&
      this.#rankings.of(this.#segmentsOf(period, false), (unready) =>
        beforeReading(
          unready.reduce((sum, segment) => sum + this.#rowsIn(segment, () => true), unsavedCells),
        ),
      );
    if (!stored) return undefined;
    const unsaved = windows.map((window) => withUnsaved([], [window], () => true));
    return Promise.all([...stored, ...unsaved.map((pages) => rank(this.#rows.type, pages))]);
  }

  async rollUp(builder: RollupBuilder): Promise<void> {
    await this.#rollups?.build(builder);
  }

  #segmentsOf({ from, to, cuts }: Period, isTotal: boolean): ReadSegment[] {
    const windows = this.#rows.windows.between(from, to);
    return (
      this.#rollups?.cover(windows, [from, to, ...cuts], isTotal) ?? (windows.length > 0 ? [windows] : [])
    );
  }

  /** A scan takes these at its start: a checkpoint may move a cell to the table after the scan has passed its row. */
  #unsavedIn({ from, to }: Period): UnsavedWindow[] {
    const start = Math.max(from, this.#rows.windows.horizon);
    return [...this.#changes.dirty, ...this.#changes.saving].filter(
      ([window]) => window >= start && window < to,
    );
  }

  #rowsIn(segment: ReadSegment, groups: GroupSelector): number {
    if (typeof groups === "object") return groups.length * (isRun(segment) ? segment.length : 1);
    if (isRun(segment)) return this.#rows.windows.storedCellsIn(segment);
    return groups === TOTAL ? 1 : segment.groups;
  }

  /** Replaces each row that is the root of a cell tree with the states in that tree. */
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
        for await (const states of new CellTree(this.#rows, window, group).below("", keys))
          yield states.map((state) => ({ window, group, state }));
      }
      yield parts;
    }
  }

  async *#checkpointChanges(
    cells: ByWindow,
    newWindows: ReadonlySet<number>,
    dirtyBytes: number,
  ): AsyncGenerator<Change[]> {
    let writtenBytes = 0;
    for (const pages of [
      new CellWriter(this.#rows).add(this.#additionsOf(cells, newWindows)),
      this.#rollups?.changesFor(cells, newWindows) ?? [],
    ]) {
      for await (const changes of pages) {
        for (const [, row] of changes) writtenBytes += row!.length;
        yield changes;
      }
    }
    if (dirtyBytes > 0) this.#lastCheckpoint = { dirtyBytes, writtenBytes };
  }

  *#additionsOf(cells: ByWindow, newWindows: ReadonlySet<number>): Generator<Addition> {
    const { keys, windows } = this.#rows;
    for (const [window, unions] of cells) {
      // A new window has at most the rows of a checkpoint that crashed, and the replay brings their keys again.
      const isNew = newWindows.has(window);
      if (isNew) windows.countStoredCells(window, unions.size);
      yield {
        stem: keys.cell(window, ""),
        window,
        isNew,
        groups: unions.groups(),
        stateOf: (group) => unions.get(group)!,
        countNew: isNew ? undefined : (count) => windows.countStoredCells(window, count),
      };
    }
  }
}
