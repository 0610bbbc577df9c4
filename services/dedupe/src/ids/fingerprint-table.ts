// A hash table of fixed capacity that says where an id may be. A slot has 32 bits, and is 0 while it is empty:
//
//   sign bit, always set | fingerprint of the id | value, such as a block's number (as many bits as the values need)
//
// It probes linearly, and keeps each probe sequence in rising order (Amble and Knuth, "Ordered hash tables", 1974). So
// the search for a new id ends at the first higher slot, after about four, though the table is nearly full.
//
// An id's first slot also depends on the window of time that its timestamp is in. In a replay, one id may be forwarded
// thousands of times before any of them expires, and a search then meets only the few that are near in time.
import type { IdList } from "./id-list.ts";

const LOAD_MAX = 0.85;
/** 2^32 over the golden ratio, which spreads an id's windows evenly over the table. */
const WINDOW_STEP = 0x9e3779b9;
/** Past this, a double could not count windows one by one. */
const WINDOW_MAX = 2 ** 52;
const SIGN_BIT = 1 << 31;
const SEARCHES_AT_ONCE = 256;

type Visitor = (index: number, value: number) => void;

/** For each of the searches that run together: where it starts, and what that slot holds. */
const starts = new Int32Array(SEARCHES_AT_ONCE);
const firstSlots = new Int32Array(SEARCHES_AT_ONCE);

export class FingerprintTable {
  count = 0;
  readonly #slots: Int32Array;
  readonly #valueMask: number;
  readonly #withinMs: number;
  #firstWindow = Infinity;
  #lastWindow = -Infinity;

  /** The values must be below `valueEnd`. The fewer they are, the longer the fingerprints. */
  constructor(capacity: number, valueEnd: number, withinMs: number) {
    this.#slots = new Int32Array(Math.ceil(capacity / LOAD_MAX) + 1);
    this.#valueMask = (1 << (32 - Math.clz32(Math.max(valueEnd - 1, 0)))) - 1;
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
    let carried = this.#fingerprintOf(ids, index) | value;
    for (let at = this.#startOf(ids, index, window); carried !== 0; at = this.#after(at)) {
      const slot = slots[at]!;
      if (slot <= carried) continue;
      slots[at] = carried;
      carried = slot;
    }
  }

  /** Visits the value of every entry that one of the entries [from, to) is a copy of, and seldom another. */
  find(ids: IdList, from: number, to: number, visit: Visitor): void {
    for (let first = from; first < to;) {
      // Neighbours are mostly of the same windows, and are then searched together.
      const timestamp = ids.timestamp(first);
      const low = this.#windowOf(timestamp - this.#withinMs);
      const high = this.#windowOf(timestamp + this.#withinMs);
      let end = first + 1;
      for (const endMax = Math.min(to, first + SEARCHES_AT_ONCE); end < endMax; end++) {
        const other = ids.timestamp(end);
        if (other === timestamp) continue;
        if (this.#windowOf(other - this.#withinMs) !== low || this.#windowOf(other + this.#withinMs) !== high)
          break;
      }
      const last = Math.min(high, this.#lastWindow);
      for (let window = Math.max(low, this.#firstWindow); window <= last; window++)
        this.#search(ids, first, end, window, visit);
      first = end;
    }
  }

  #search(ids: IdList, from: number, to: number, window: number, visit: Visitor): void {
    const slots = this.#slots;
    const valueMask = this.#valueMask;
    // No branch depends on these reads, so the processor waits for many cache misses at once.
    for (let index = from; index < to; index++) {
      const start = this.#startOf(ids, index, window);
      starts[index - from] = start;
      firstSlots[index - from] = slots[start]!;
    }
    for (let index = from; index < to; index++) {
      const highest = this.#fingerprintOf(ids, index) | valueMask;
      let at = starts[index - from]!;
      for (let slot = firstSlots[index - from]!; slot <= highest; slot = slots[(at = this.#after(at))]!)
        if ((slot | valueMask) === highest) visit(index, slot & valueMask);
    }
  }

  #windowOf(timestamp: number): number {
    return Math.min(Math.floor(timestamp / (2 * this.#withinMs)), WINDOW_MAX);
  }

  #fingerprintOf(ids: IdList, index: number): number {
    return (ids.hash(index, 1) | SIGN_BIT) & ~this.#valueMask;
  }

  #startOf(ids: IdList, index: number, window: number): number {
    const hash = (ids.hash(index, 0) + Math.imul(window, WINDOW_STEP)) >>> 0;
    return (hash * 2 ** -32 * this.#slots.length) | 0;
  }

  #after(at: number): number {
    return at + 1 < this.#slots.length ? at + 1 : 0;
  }
}
