import type { CellState, RowKeys, Rows, SketchType } from "@sketchd/core";
import { LRUCache } from "lru-cache";
import { endOf, type Stretch } from "./blocks.ts";
import { addTo, type Operand } from "./group-unions.ts";
import { pagesOf } from "./pages.ts";

const CACHE_BYTES = 32 * 2 ** 20;
const CACHE_ENTRY_BYTES = 128;

/** Rows that questions have read by key, for all shards: a dashboard asks for the same few again and again. */
const cache = new LRUCache<string, { state: Operand | undefined }>({
  maxSize: CACHE_BYTES,
  sizeCalculation: ({ state }, key) => CACHE_ENTRY_BYTES + key.length + (state?.byteLength ?? 0),
});
let generations = 0;

/** As a group, the union of all groups. */
export const TOTAL = "";

/** These groups; or those that pass; or all, in as few states as can be had. */
export type Wanted = readonly string[] | ((group: string) => boolean) | typeof TOTAL;

/** A part of a cell: a stored row, or what awaits a checkpoint. A rollup's window is its start. */
export interface CellPart<State = Operand> {
  readonly window: number;
  readonly group: string;
  readonly state: State;
}

interface Place {
  readonly window: number;
  readonly group: string;
  readonly key: string;
}

/** Reads the rows of one sketch's cells and rollups. */
export class StoredCells {
  /** Part of every cache key. A read that a checkpoint overtakes is cached under one that nobody asks for. */
  #generation = ++generations;
  readonly #type: SketchType;
  readonly #keys: RowKeys;
  readonly #table: Rows;
  readonly #cellsPerPage: number;

  constructor(type: SketchType, keys: RowKeys, table: Rows, cellsPerPage: number) {
    this.#type = type;
    this.#keys = keys;
    this.#table = table;
    this.#cellsPerPage = cellsPerPage;
  }

  /** Call once a checkpoint is committed. */
  forget(): void {
    this.#generation = ++generations;
  }

  /** In the order of the stretches. */
  async *read(stretches: readonly Stretch[], wanted: Wanted): AsyncGenerator<CellPart[], void> {
    if (typeof wanted === "object") return yield* this.#get(stretches, wanted);
    const withTotals: Stretch[] = [];
    for (const stretch of stretches) {
      if (wanted === TOTAL && !Array.isArray(stretch)) {
        withTotals.push(stretch);
      } else {
        yield* this.#get(withTotals.splice(0), [TOTAL]);
        yield* this.#range(stretch, wanted === TOTAL ? () => true : wanted);
      }
    }
    yield* this.#get(withTotals, [TOTAL]);
  }

  /** All groups of all the stretches as one part. Every shard is asked for a total, so it is cached whole. */
  async *readTotal(stretches: readonly Stretch[]): AsyncGenerator<CellPart[], void> {
    const [first, last] = [stretches[0], stretches.at(-1)];
    if (!first || !last) return;
    const window = Array.isArray(first) ? first[0]! : first.start;
    const name = `${this.#generation} ${window} to ${Array.isArray(last) ? last.at(-1)! + 1 : endOf(last)}`;
    let entry = cache.get(name);
    if (!entry) {
      let total: CellState | undefined;
      for await (const page of this.read(stretches, TOTAL))
        for (const { state } of page) total = addTo(this.#type, total, state);
      // A copy, since a small encoding is a view that would keep Node's pool.
      cache.set(name, (entry = { state: total && new Uint8Array(total.encode()) }));
    }
    if (entry.state) yield [{ window, group: TOTAL, state: entry.state }];
  }

  async *#get(stretches: readonly Stretch[], groups: readonly string[]): AsyncGenerator<CellPart[], void> {
    for (const places of pagesOf(this.#placesOf(stretches, groups), this.#cellsPerPage)) {
      const keys = places.map(({ key }) => key);
      // A chunked cell's row is more than a state.
      const rows = await (this.#type.storage.chunking ? this.#table.get(keys) : this.#getCached(keys));
      yield places.flatMap(({ window, group }, index) => {
        const state = rows[index];
        return state ? { window, group, state } : [];
      });
    }
  }

  async #getCached(keys: readonly string[]): Promise<(Operand | undefined)[]> {
    const names = keys.map((key) => `${this.#generation} ${key}`);
    const entries = names.map((name) => cache.get(name));
    const missing = [...keys.keys()].filter((index) => !entries[index]);
    const rows = missing.length > 0 ? await this.#table.get(missing.map((index) => keys[index]!)) : [];
    for (const [at, index] of missing.entries())
      cache.set(names[index]!, (entries[index] = { state: rows[at] && this.#type.decode(rows[at]) }));
    return entries.map((entry) => entry!.state);
  }

  *#placesOf(stretches: readonly Stretch[], groups: readonly string[]): Generator<Place> {
    for (const stretch of stretches) {
      if (Array.isArray(stretch)) {
        for (const window of stretch)
          for (const group of groups) yield { window, group, key: this.#keys.cell(window, group) };
      } else {
        for (const group of groups)
          yield { window: stretch.start, group, key: this.#keys.rollup(stretch, group) };
      }
    }
  }

  /** One range for adjacent windows: LevelDB's binding frees an iterator's pages only at some later garbage collection. */
  async *#range(stretch: Stretch, isWanted: (group: string) => boolean): AsyncGenerator<CellPart[]> {
    const [from, to] = Array.isArray(stretch)
      ? this.#keys.between("cell", stretch[0]!, stretch.at(-1)! + 1)
      : this.#keys.rollups(stretch);
    for await (const page of this.#table.range(from, to)) {
      const parts: CellPart[] = [];
      for (const [key, state] of page) {
        const group = this.#keys.groupOf(key);
        if (isWanted(group)) parts.push({ window: this.#keys.windowOf(key), group, state });
      }
      yield parts;
    }
  }
}
