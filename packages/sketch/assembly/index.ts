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
