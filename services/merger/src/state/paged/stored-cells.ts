import type { CellState, SketchType } from "@sketchd/core";
import { CacheScope } from "../cache.ts";
import { type CellPart, type GroupSelector, type SketchRows, TOTAL } from "../cells.ts";
import { pagesOf } from "../pages.ts";
import { addTo, type Operand } from "../unions.ts";
import { endOf, isRun, type ReadSegment } from "./blocks.ts";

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
    for (const page of pagesOf(this.#rowsOf(segments, groups), rowsPerPage(type))) {
      const keys = page.map(({ key }) => key);
      const states = await (type.storage.isBounded ? this.#getCached(keys) : table.get(keys));
      yield page.flatMap(({ window, group }, index) => {
        const state = states[index];
        return state ? { window, group, state } : [];
      });
    }
  }

  async #getCached(keys: readonly string[]): Promise<(Operand | undefined)[]> {
    const [{ type, table }, cache] = [this.#rows, this.#cache];
    const entries = keys.map((key) => cache.get(key));
    const missing = [...keys.keys()].filter((index) => !entries[index]);
    const rows = missing.length > 0 ? await table.get(missing.map((index) => keys[index]!)) : [];
    for (const [at, index] of missing.entries()) {
      const state = rows[at] && type.decode(rows[at]);
      cache.set(keys[index]!, (entries[index] = { state }), state?.byteLength ?? 0);
    }
    return entries.map((entry) => entry!.state);
  }

  *#rowsOf(
    segments: readonly ReadSegment[],
    groups: readonly string[],
  ): Generator<{ window: number; group: string; key: string }> {
    const { keys } = this.#rows;
    for (const segment of segments) {
      if (isRun(segment)) {
        for (const window of segment)
          for (const group of groups) yield { window, group, key: keys.cell(window, group) };
      } else {
        for (const group of groups) yield { window: segment.start, group, key: keys.rollup(segment, group) };
      }
    }
  }

  /** Adjacent windows share one iterator, since LevelDB's binding frees an iterator's pages only when it is collected. */
  async *#range(segment: ReadSegment, matches: (group: string) => boolean): AsyncGenerator<CellPart[]> {
    const { keys, table } = this.#rows;
    const [from, to] = isRun(segment)
      ? keys.between("cell", segment[0]!, segment.at(-1)! + 1)
      : keys.rollups(segment);
    for await (const page of table.range(from, to)) {
      const parts: CellPart[] = [];
      for (const [key, state] of page) {
        const group = keys.groupOf(key);
        if (matches(group)) parts.push({ window: keys.windowOf(key), group, state });
      }
      yield parts;
    }
  }
}
