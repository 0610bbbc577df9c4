import { TimeSlice } from "@sketchd/async";
import type { CellState, SketchType } from "@sketchd/core";
import { CacheScope } from "../cache.ts";
import { type CellPart, type GroupSelector, type SketchRows, TOTAL } from "../cells.ts";
import { pagesOf } from "../pages.ts";
import { addTo, type Operand } from "../unions.ts";
import { endOf, isRun, type ReadSegment } from "./blocks.ts";
import { type CellName, findPacks, forEachStoredCell, IN_OWN_ROW, stateInPack } from "./packs.ts";

/** A page of packs may have fifty times as many, which would take too long in one go. */
const CELLS_PER_PAGE = 1024;

/** A page holds 4 MB of dense HLL cells at the default precision, or 8 MB of full chunks. */
export function rowsPerPage({ storage }: SketchType): number {
  return storage.isBounded ? 256 : 32;
}

/** Reads the rows of one sketch's cells and rollups. */
export class StoredCells {
  /**
   * Rows that were read by key, and totals: a dashboard asks for the same few again and again. A reader keeps the
   * scope that it started with, so a read that a checkpoint overtakes is cached where nobody looks any more.
   */
  #cache = new CacheScope<{ state: Operand | undefined }>();
  /** The branched rows among the packs. No checkpoint changes those. */
  readonly #branched = new CacheScope<object>();
  readonly #rows: SketchRows;

  constructor(rows: SketchRows) {
    this.#rows = rows;
  }

  /** Call once a checkpoint is committed. */
  invalidate(): void {
    this.#cache = new CacheScope();
  }

  /** Yields the parts in the order of the segments. */
  async *read(segments: readonly ReadSegment[], groups: GroupSelector): AsyncGenerator<CellPart[], void> {
    if (typeof groups === "object") return yield* this.#get(segments, groups);
    const withTotals: ReadSegment[] = [];
    for (const segment of segments) {
      if (groups === TOTAL && !isRun(segment)) {
        withTotals.push(segment);
      } else {
        yield* this.#get(withTotals.splice(0), [TOTAL]);
        yield* this.#range(segment, groups === TOTAL ? () => true : groups);
      }
    }
    yield* this.#get(withTotals, [TOTAL]);
  }

  /** The union of all groups in all the segments, as one part. Every shard is asked for a total, so it is cached. */
  async *readTotal(segments: readonly ReadSegment[]): AsyncGenerator<CellPart[], void> {
    const [first, last, cache] = [segments[0], segments.at(-1), this.#cache];
    if (!first || !last) return;
    const window = isRun(first) ? first[0]! : first.start;
    const name = `${window} to ${isRun(last) ? last.at(-1)! + 1 : endOf(last)}`;
    let entry = cache.get(name);
    if (!entry) {
      let total: CellState | undefined;
      for await (const page of this.read(segments, TOTAL))
        for (const { state } of page) total = addTo(this.#rows.type, total, state);
      // A small encoding is a view of Node's buffer pool, and would keep all of it in memory.
      entry = { state: total && new Uint8Array(total.encode()) };
      cache.set(name, entry, entry.state?.byteLength ?? 0);
    }
    if (entry.state) yield [{ window, group: TOTAL, state: entry.state }];
  }

  async *#get(segments: readonly ReadSegment[], groups: readonly string[]): AsyncGenerator<CellPart[], void> {
    const { type, table } = this.#rows;
    for (const page of pagesOf(this.#cellsOf(segments, groups), rowsPerPage(type))) {
      const states = await (type.storage.isBounded ? this.#getCached(page) : table.get(page.map(ownKeyOf)));
      yield page.flatMap(({ window, group }, index) => {
        const state = states[index];
        return state ? { window, group, state } : [];
      });
    }
  }

  async #getCached(cells: readonly CellName[]): Promise<(Operand | undefined)[]> {
    const [{ type }, cache, keys] = [this.#rows, this.#cache, cells.map(ownKeyOf)];
    const entries = keys.map((key) => cache.get(key));
    const missing = [...keys.keys()].filter((index) => !entries[index]);
    const stored = missing.length > 0 ? await this.#find(missing.map((index) => cells[index]!)) : [];
    for (const [at, index] of missing.entries()) {
      const state = stored[at] && type.decode(stored[at]);
      cache.set(keys[index]!, (entries[index] = { state }), state?.byteLength ?? 0);
    }
    return entries.map((entry) => entry!.state);
  }

  /** Reads each cell from its pack, or from its own row. */
  async #find(cells: readonly CellName[]): Promise<(Uint8Array | undefined)[]> {
    const { table } = this.#rows;
    const isTotal = cells[0]!.group === TOTAL;
    const states = isTotal
      ? cells.map(() => IN_OWN_ROW)
      : (await findPacks(table, cells, this.#branched)).map(({ row, depth }, index) =>
          row ? stateInPack(row, cells[index]!.group) : depth === 0 ? IN_OWN_ROW : undefined,
        );
    const unpacked = cells.filter((_, index) => states[index]?.length === 0);
    if (unpacked.length === 0) return states;
    const rows = (await table.get(unpacked.map(ownKeyOf))).reverse();
    return states.map((state) => (state?.length === 0 ? rows.pop() : state));
  }

  *#cellsOf(
    segments: readonly ReadSegment[],
    groups: readonly string[],
  ): Generator<CellName & { window: number }> {
    const { keys } = this.#rows;
    for (const segment of segments) {
      for (const window of isRun(segment) ? segment : [segment.start]) {
        const stem = isRun(segment) ? keys.cell(window, "") : keys.rollup(segment, "");
        for (const group of groups) yield { window, group, stem };
      }
    }
  }

  /** Adjacent windows share one iterator, since LevelDB's binding frees an iterator's pages only when it is collected. */
  async *#range(segment: ReadSegment, matches: (group: string) => boolean): AsyncGenerator<CellPart[]> {
    const { keys, table } = this.#rows;
    const [from, to] = isRun(segment)
      ? keys.between("cell", segment[0]!, segment.at(-1)! + 1)
      : keys.rollups(segment);
    const slice = new TimeSlice();
    for await (const page of table.range(from, to)) {
      let [parts, cells]: [CellPart[], number] = [[], 0];
      for (const [key, row] of page) {
        const window = keys.windowOf(key);
        forEachStoredCell(keys, key, row, (group, state) => {
          if (matches(group)) parts.push({ window, group, state });
          cells++;
        });
        if (cells < CELLS_PER_PAGE) continue;
        yield parts;
        [parts, cells] = [[], 0];
        if (slice.isOver) await slice.next();
      }
      yield parts;
    }
  }
}

function ownKeyOf({ stem, group }: CellName): string {
  return stem + group;
}
