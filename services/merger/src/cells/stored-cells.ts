import type { RowKeys, Rows } from "@sketchd/core";
import type { Operand } from "../group-unions.ts";
import { pagesOf } from "../pages.ts";
import type { Stretch } from "./blocks.ts";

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
  readonly #keys: RowKeys;
  readonly #table: Rows;
  readonly #cellsPerPage: number;

  constructor(keys: RowKeys, table: Rows, cellsPerPage: number) {
    this.#keys = keys;
    this.#table = table;
    this.#cellsPerPage = cellsPerPage;
  }

  /** In the order of the stretches. */
  async *read(stretches: readonly Stretch[], wanted: Wanted): AsyncGenerator<CellPart[]> {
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

  async *#get(stretches: readonly Stretch[], groups: readonly string[]): AsyncGenerator<CellPart[]> {
    for (const places of pagesOf(this.#placesOf(stretches, groups), this.#cellsPerPage)) {
      const rows = await this.#table.get(places.map(({ key }) => key));
      yield places.flatMap(({ window, group }, index) => {
        const state = rows[index];
        return state ? { window, group, state } : [];
      });
    }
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
