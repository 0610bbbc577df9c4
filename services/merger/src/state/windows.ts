import type { Change, Rows } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { DirtyMap, type Snapshot } from "./dirty.ts";
import type { RowKeys } from "./rows.ts";

/** The windows of one sketch that hold cells in a shard. */
export class Windows {
  /** The retention horizon: windows that start before it have expired. */
  horizon: number;
  /** For each window, how many of its cells the table has. */
  readonly #cells = new Map<number, number>();
  readonly #changes = new DirtyMap<number, undefined>();
  /** The sorted windows are kept, because questions far outnumber new windows. */
  #ascending: number[] | undefined;
  readonly #keys: RowKeys;

  constructor(keys: RowKeys, horizon: number) {
    this.#keys = keys;
    this.horizon = horizon;
  }

  async restore(table: Rows): Promise<void> {
    for await (const page of table.range(...this.#keys.between("window", this.horizon, Infinity))) {
      for (const [key, value] of page)
        this.#cells.set(this.#keys.windowOf(key), pb.WindowState.decode(value).cells);
    }
    this.#ascending = undefined;
  }

  has(window: number): boolean {
    return this.#cells.has(window);
  }

  /** The windows that start in [from, to), ascending. */
  between(from: number, to: number): number[] {
    this.#ascending ??= [...this.#cells.keys()].sort((a, b) => a - b);
    return this.#ascending.slice(countBelow(this.#ascending, from), countBelow(this.#ascending, to));
  }

  /** The last window that starts before `time`. */
  before(time: number): number | undefined {
    this.#ascending ??= [...this.#cells.keys()].sort((a, b) => a - b);
    return this.#ascending[countBelow(this.#ascending, time) - 1];
  }

  storedCellsIn(windows: readonly number[]): number {
    return windows.reduce((sum, window) => sum + (this.#cells.get(window) ?? 0), 0);
  }

  noteChange(window: number): void {
    this.#changes.set(window, undefined, 0);
    if (this.#cells.has(window)) return;
    this.#cells.set(window, 0);
    this.#ascending = undefined;
  }

  countStoredCell(window: number): void {
    const cells = this.#cells.get(window);
    if (cells !== undefined) this.#cells.set(window, cells + 1);
  }

  expire(horizon: number): void {
    this.horizon = horizon;
    for (const window of this.#cells.keys()) {
      if (window >= horizon) continue;
      this.#cells.delete(window);
      this.#changes.delete(window);
    }
    this.#ascending = undefined;
  }

  snapshot(): Snapshot {
    return this.#changes.snapshot((windows) => ({ atomic: this.#rowsOf(windows.keys()) }));
  }

  /** Lazy, because the checkpoint counts a window's cells as it writes them. */
  *#rowsOf(windows: Iterable<number>): Generator<Change> {
    for (const window of windows)
      yield [this.#keys.window(window), pb.WindowState.encode({ cells: this.#cells.get(window) }).finish()];
  }
}

export function countBelow(ascending: readonly number[], value: number): number {
  let [low, high] = [0, ascending.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (ascending[middle]! < value) low = middle + 1;
    else high = middle;
  }
  return low;
}
