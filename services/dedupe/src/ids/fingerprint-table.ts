// A hash table of fixed capacity that says where an id may be. A slot has 32 bits, and is 0 while it is empty:
//
//   fingerprint of the id (the high bits) | value, such as a block's number (as many bits as the values need)
//
// It probes linearly, and keeps each probe sequence in falling order (Amble and Knuth, "Ordered hash tables", 1974). So
// the search for a new id ends at the first lower slot, after about four, though the table is nearly full.
//
// An id's first slot also depends on the window of time that its timestamp is in. In a replay, one id may be forwarded
// thousands of times before any of them expires, and a search then meets only the few that are near in time.
import type { IdList } from "./id-list.ts";

const LOAD_MAX = 0.85;
/** 2^32 over the golden ratio, which spreads an id's windows evenly over the table. */
const WINDOW_STEP = 0x9e3779b9;
/** Past this, a double could not count windows one by one. */
const WINDOW_MAX = 2 ** 52;

export class FingerprintTable {
  count = 0;
  readonly #slots: Uint32Array;
  readonly #valueMask: number;
  readonly #withinMs: number;
  #firstWindow = Infinity;
  #lastWindow = -Infinity;

  /** The values must be below `valueEnd`. The fewer they are, the longer the fingerprints. */
  constructor(capacity: number, valueEnd: number, withinMs: number) {
    this.#slots = new Uint32Array(Math.ceil(capacity / LOAD_MAX) + 1);
    this.#valueMask = 2 ** (32 - Math.clz32(Math.max(valueEnd - 1, 0))) - 1;
    this.#withinMs = withinMs;
  }

  get byteLength(): number {
    return this.#slots.byteLength;
  }

  add(ids: IdList, index: number, value: number): void {
    const slots = this.#slots;
    const window = this.#windowOf(ids.timestamp(index));
    this.#firstWindow = Math.min(this.#firstWindow, window);
    this.#lastWindow = Math.max(this.#lastWindow, window);
    this.count++;
    let carried = this.#fingerprintOf(ids, index) + value;
    for (let at = this.#firstSlotOf(ids, index, window); carried !== 0; at = this.#after(at)) {
      const slot = slots[at]!;
      if (slot >= carried) continue;
      slots[at] = carried;
      carried = slot;
    }
  }

  /** Visits the value of every entry that this one is a copy of, and seldom another. */
  find(ids: IdList, index: number, visit: (index: number, value: number) => void): void {
    const slots = this.#slots;
    const timestamp = ids.timestamp(index);
    const fingerprint = this.#fingerprintOf(ids, index);
    const first = Math.max(this.#windowOf(timestamp - this.#withinMs), this.#firstWindow);
    const last = Math.min(this.#windowOf(timestamp + this.#withinMs), this.#lastWindow);
    for (let window = first; window <= last; window++) {
      for (let at = this.#firstSlotOf(ids, index, window); slots[at]! >= fingerprint; at = this.#after(at)) {
        const value = slots[at]! - fingerprint;
        if (value <= this.#valueMask) visit(index, value);
      }
    }
  }

  #windowOf(timestamp: number): number {
    return Math.min(Math.floor(timestamp / (2 * this.#withinMs)), WINDOW_MAX);
  }

  #fingerprintOf(ids: IdList, index: number): number {
    return (ids.hash(index, 1) & ~this.#valueMask) >>> 0 || this.#valueMask + 1;
  }

  #firstSlotOf(ids: IdList, index: number, window: number): number {
    const hash = (ids.hash(index, 0) + Math.imul(window, WINDOW_STEP)) >>> 0;
    return Math.floor((hash / 2 ** 32) * this.#slots.length);
  }

  #after(at: number): number {
    return at + 1 < this.#slots.length ? at + 1 : 0;
  }
}
