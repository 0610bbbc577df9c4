import type { Change, RowKeys, Rows } from "@sketchd/core";
import { pb } from "@sketchd/proto";

/** The windows of one sketch that hold cells in a shard. */
export class Windows {
  /** Windows that start before this are gone. */
  horizon: number;
  /** With how many cells each has on disk. */
  readonly #cells = new Map<number, number>();
  #changed = new Set<number>();
  /** Questions far outnumber new windows. */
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

  /** Those that start in [from, to), ascending. */
  between(from: number, to: number): number[] {
    this.#ascending ??= [...this.#cells.keys()].sort((a, b) => a - b);
    return this.#ascending.slice(countBelow(this.#ascending, from), countBelow(this.#ascending, to));
  }

  storedCellsIn(windows: readonly number[]): number {
    return windows.reduce((sum, window) => sum + (this.#cells.get(window) ?? 0), 0);
  }

  noteChange(window: number): void {
    this.#changed.add(window);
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
    for (const window of this.#cells.keys()) if (window < horizon) this.#cells.delete(window);
    this.#ascending = undefined;
  }

  /** Takes those that changed since the last call. Their rows can wait until their cells have been counted. */
  takeUnsaved(): () => Change[] {
    const changed = [...this.#changed].filter((window) => window >= this.horizon);
    this.#changed = new Set();
    return () =>
      changed.map((window) => [
        this.#keys.window(window),
        pb.WindowState.encode({ cells: this.#cells.get(window) }).finish(),
      ]);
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
