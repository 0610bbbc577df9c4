// The sparse form: one 32-bit token a key, from which its register and rank follow at any precision.
// The idea is that of Heule, Nunkesser and Hall, "HyperLogLog in Practice" (2013).
//
// Redis takes a key's register from the low bits of its hash, and its rank from the first 1 above them.
// For 255 hashes in 256 there is a 1 in bits 24 to 31, so the low half alone determines both, and is the token:
//
//    31      24 23                                 0
//   [ not zero |     the rest of the low half       ]
//
// For the others, the token counts the zeros that follow the 18 bits of the largest index:
//
//    31      24 23    18 17                        0
//   [ 00000000 | zeros  |  bits 0 to 17 of the hash ]
//
// Counting zeros in every token would be simpler, but tokens would collide twenty times as often, and the count, which
// must be a whole number, would then be measurably low.
//
// Tokens are signed, because V8 keeps signed 32-bit integers unboxed.

export type Tokens = Int32Array;

/** Fewer tokens than this are copied one by one, since a view for a bulk copy would cost more. */
export const BULK_COUNT_MIN = 24;

export const PRECISION_MIN = 10;
export const PRECISION_MAX = 18;

const INDEX_MASK = 2 ** PRECISION_MAX - 1;
const ZEROS_MAX = 64 - PRECISION_MAX;

/** The chance that two keys share a token. Two counts of zeros are equal one time in three. */
export const COLLISION_CHANCE = (255 / 256) * 2 ** -32 + (2 ** -16 * 2 ** -PRECISION_MAX) / 3;

const { clz32 } = Math;

export function isPrecision(value: number): boolean {
  return Number.isInteger(value) && value >= PRECISION_MIN && value <= PRECISION_MAX;
}

function trailingZeros(nonZero: number): number {
  return 31 - clz32(nonZero & -nonZero);
}

export function tokenOf(low: number, high: number): number {
  if (low >>> 24 !== 0) return low | 0;
  let zeros = ZEROS_MAX;
  if (low >>> PRECISION_MAX !== 0) zeros = trailingZeros(low >>> PRECISION_MAX);
  else if (high !== 0) zeros = 32 - PRECISION_MAX + trailingZeros(high);
  return (zeros << PRECISION_MAX) | (low & INDEX_MASK);
}

/** One more than the number of zeros that follow the index in the hash. */
export function rankOf(token: number, precision: number): number {
  if (token >>> 24 !== 0) return trailingZeros(token >>> precision) + 1;
  const aboveIndex = (token & INDEX_MASK) >>> precision;
  if (aboveIndex !== 0) return trailingZeros(aboveIndex) + 1;
  return PRECISION_MAX - precision + (token >>> PRECISION_MAX) + 1;
}

/** Checks that each token could come from some hash, and that the tokens ascend. */
export function areTokensLegal(tokens: Tokens, count: number): boolean {
  for (let i = 1; i < count; i++) if (tokens[i]! <= tokens[i - 1]!) return false;
  // The impossible tokens are one range, so a binary search finds the only token that needs a test.
  let first = 0;
  for (let end = count; first < end;) {
    const middle = (first + end) >> 1;
    if (tokens[middle]! >> PRECISION_MAX > ZEROS_MAX) end = middle;
    else first = middle + 1;
  }
  return first === count || tokens[first]! >> 24 !== 0;
}

export function copyTokens(from: Tokens, count: number, to: Tokens, at: number): void {
  if (count >= BULK_COUNT_MIN) to.set(from.subarray(0, count), at);
  else for (let i = 0; i < count; i++) to[at + i] = from[i]!;
}

/** With more tokens than this, registers are smaller. */
export function tokensMax(precision: number): number {
  return 1 << (precision - 2);
}
