import type { Change, Rows } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import type { Snapshot } from "./dirty.ts";
import type { RowKeys } from "./rows.ts";

/** Windows that arrive out of order are sorted in once they are this many, or when a reader needs them. */
const UNSORTED_MAX = 16_384;
/** What a changed window takes in the sets here, and as a row of its checkpoint. */
const CHANGE_BYTES = 320;

/** Adjacent windows, ascending. It is a view of the list, and must not be changed. Later changes don't show in it. */
export type WindowRun = Float64Array;

/** The windows of one sketch that hold cells in a shard. There may be millions, so they are kept in typed arrays. */
export class Windows {
  /** The retention horizon: windows that start before it have expired. */
  horizon: number;
  /** Ascending, and filled up to `#length`. Readers keep views of it, so it is only appended to, or replaced. */
  #starts = new Float64Array();
  /** For each of `#starts`, how many of its cells the table has. */
  #cells = new Uint32Array();
  #length = 0;
  /** New windows that belong before the last of `#starts`. */
  readonly #unsorted = new Set<number>();
  #changed = new Set<number>();
  readonly #keys: RowKeys;

  constructor(keys: RowKeys, horizon: number) {
    this.#keys = keys;
    this.horizon = horizon;
  }

  /** How many windows the next checkpoint will write a row for. */
  get changedCount(): number {
    return this.#changed.size;
  }

  /** Memory that a checkpoint would free. */
  get dirtyBytes(): number {
    return this.#changed.size * CHANGE_BYTES;
  }

  /** Memory that stays until the windows expire. */
  get indexBytes(): number {
    return this.#length && this.#starts.buffer.byteLength + this.#cells.buffer.byteLength;
  }

  async restore(table: Rows): Promise<void> {
    for await (const page of table.range(...this.#keys.between("window", this.horizon, Infinity))) {
      for (const [key, value] of page)
        this.#append(this.#keys.windowOf(key), pb.WindowState.decode(value).cells);
    }
  }

  has(window: number): boolean {
    return this.#indexOf(window) >= 0 || this.#unsorted.has(window);
  }

  /** The windows that start in [from, to), without a copy. */
  between(from: number, to: number): WindowRun {
    this.#sortIn();
    return this.#starts.subarray(this.#countBelow(from), this.#countBelow(to));
  }

  /** The last window that starts before `time`. */
  before(time: number): number | undefined {
    this.#sortIn();
    return this.#starts[this.#countBelow(time) - 1];
  }

  /** `windows` must be adjacent and ascending. */
  storedCellsIn(windows: ArrayLike<number>): number {
    if (windows.length === 0) return 0;
    const end = this.#countBelow(windows[windows.length - 1]! + 1);
    let cells = 0;
    for (let index = this.#countBelow(windows[0]!); index < end; index++) cells += this.#cells[index]!;
    return cells;
  }

  /** The first window that starts at `from` or later, and has at least this many stored cells. */
  firstWithCells(cellsMin: number, from: number): number | undefined {
    for (let index = this.#countBelow(from); index < this.#length; index++)
      if (this.#cells[index]! >= cellsMin) return this.#starts[index];
    return undefined;
  }

  noteChange(window: number): void {
    this.#changed.add(window);
    if (this.#length === 0 || window > this.#starts[this.#length - 1]!) this.#append(window, 0);
    else if (this.#indexOf(window) < 0 && this.#unsorted.add(window).size >= UNSORTED_MAX) this.#sortIn();
  }

  countStoredCells(window: number, cells: number): void {
    if (this.#unsorted.has(window)) this.#sortIn();
    const index = this.#indexOf(window);
    if (index >= 0) this.#cells[index]! += cells;
  }

  expire(horizon: number): void {
    this.horizon = horizon;
    this.#sortIn();
    for (const window of this.#changed) if (window < horizon) this.#changed.delete(window);
    const expired = this.#countBelow(horizon);
    [this.#starts, this.#cells] = [this.#starts.subarray(expired), this.#cells.subarray(expired)];
    this.#length -= expired;
    if (this.#starts.byteOffset > this.#starts.buffer.byteLength / 2 || this.#length === 0)
      this.#resize(this.#length);
  }

  snapshot(): Snapshot {
    const changed = this.#changed;
    this.#changed = new Set();
    return { atomic: this.#rowsOf(changed) };
  }

  /** Lazy, because the checkpoint counts a window's cells as it writes them. */
  *#rowsOf(windows: Iterable<number>): Generator<Change> {
    for (const window of windows) {
      const cells = this.#cells[this.#indexOf(window)];
      yield [this.#keys.window(window), pb.WindowState.encode({ cells }).finish()];
    }
  }

  #countBelow(window: number): number {
    return countBelow(this.#starts, window, this.#length);
  }

  /** Returns -1 for a window that is not among `#starts`. */
  #indexOf(window: number): number {
    const index = this.#countBelow(window);
    return index < this.#length && this.#starts[index] === window ? index : -1;
  }

  #append(window: number, cells: number): void {
    if (this.#length === this.#starts.length) this.#resize(this.#length + 1 + (this.#length >> 2));
    this.#starts[this.#length] = window;
    this.#cells[this.#length++] = cells;
  }

  #resize(capacity: number): void {
    const [starts, cells] = [new Float64Array(capacity), new Uint32Array(capacity)];
    starts.set(this.#starts.subarray(0, this.#length));
    cells.set(this.#cells.subarray(0, this.#length));
    [this.#starts, this.#cells] = [starts, cells];
  }

  #sortIn(): void {
    if (this.#unsorted.size === 0) return;
    const added = Float64Array.from(this.#unsorted).sort();
    this.#unsorted.clear();
    this.#resize(this.#length + added.length);
    // From the back, each stretch of known windows moves up by the number of added ones before it.
    for (let before = added.length, end = this.#length; before > 0; before--) {
      const window = added[before - 1]!;
      const start = countBelow(this.#starts, window, end);
      this.#starts.copyWithin(start + before, start, end)[start + before - 1] = window;
      this.#cells.copyWithin(start + before, start, end)[start + before - 1] = 0;
      end = start;
    }
    this.#length += added.length;
  }
}

export function countBelow(ascending: ArrayLike<number>, value: number, length = ascending.length): number {
  let [low, high] = [0, length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (ascending[middle]! < value) low = middle + 1;
    else high = middle;
  }
  return low;
}
