// Every function works on addresses that the caller chose, from `scratchStart` on, and keeps no state between calls.
import { murmur64 } from "./murmur";

export { countBits, orBits } from "./bits";
export { areRegistersLegal, unionRegisters } from "./registers";
export { sortDistinct } from "./sort";
export { findBlockProbes } from "./block-probes";

export function scratchStart(): usize {
  return (__heap_base + 63) & ~63;
}

/** Overwrites a key with its hash. Returning the hash would cost JavaScript a BigInt. */
export function hashInPlace(start: usize, length: i32): void {
  store<u64>(start, murmur64(start, length));
}

/** Replaces each slot's length, in UTF-16 units, with the hash of that text. The texts are UTF-8, with a byte between them. */
export function hashTexts(slots: usize, count: i32, text: usize): void {
  for (let index = 0; index < count; index++, slots += 8) {
    let end = text;
    for (let units = load<i32>(slots); units > 0; units--) {
      const first = load<u8>(end);
      if (first < 0x80) end += 1;
      else if (first < 0xf0) end += first < 0xe0 ? 2 : 3;
      else {
        end += 4;
        units--;
      }
    }
    store<u64>(slots, murmur64(text, <i32>(end - text)));
    text = end + 1;
  }
}
