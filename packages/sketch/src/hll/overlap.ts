// Estimates intersections and differences: how many keys some sketches share, or how many only the first has.
//
// Sketches can only be unioned, so the answer is a sum of unions with signs: |A ∩ B| = |A| + |B| - |A ∪ B|.
// Their errors mostly cancel, because the same keys land in the same registers. Adding up the terms' own margins
// would be several times too wide, and taking the margin of the small result would be far too narrow. So the
// variance of the sum is worked out from the covariance of each pair of terms.
import { unionRegisters } from "../kernel.ts";
import { type Estimate, estimateFromTokens, likeliestCount, STANDARD_ERRORS } from "./estimate.ts";
import { rankMax } from "./registers.ts";
import type { Tokens } from "./tokens.ts";

/** A subset of the sketches, as a bit mask. */
type Members = number;
type Term = readonly [union: Members, sign: number];

export type Overlap = "intersect" | "subtract";

function termsOf(overlap: Overlap, sketches: number): Term[] {
  const all = 2 ** sketches - 1;
  if (overlap === "subtract") {
    return [
      [all, 1],
      [all - 1, -1],
    ];
  }
  const terms: Term[] = [[0, -1]];
  for (let bit = 1; bit < all; bit *= 2)
    terms.push(...terms.map(([union, sign]): Term => [union | bit, -sign]));
  return terms.slice(1);
}

/** Matches the tokens one by one. The result is exact, except that each token collision may change it by one. */
export function overlapOfTokens(overlap: Overlap, sketches: readonly Tokens[]): Estimate {
  const holders = new Map<number, Members>();
  for (const [index, tokens] of sketches.entries()) {
    for (let i = 0; i < tokens.length; i++)
      holders.set(tokens[i]!, (holders.get(tokens[i]!) ?? 0) | (1 << index));
  }
  const wanted = overlap === "subtract" ? 1 : 2 ** sketches.length - 1;
  let count = 0;
  for (const members of holders.values()) if (members === wanted) count++;
  const hidden = estimateFromTokens(holders.size).upper - holders.size;
  return { count, lower: count - hidden, upper: count + hidden };
}

/** Every term must be estimated with the same number of `historyBits`, or the errors would not cancel. */
export function overlapOfRegisters(
  overlap: Overlap,
  sketches: readonly Uint8Array[],
  precision: number,
  historyBits: number,
): Estimate {
  const sizes = Array.from({ length: 2 ** sketches.length }, (_, members) => {
    const union = new Uint8Array(2 ** precision);
    for (const [index, registers] of sketches.entries())
      if (members & (1 << index)) unionRegisters(union, registers);
    return likeliestCount(union, precision, historyBits);
  });
  const noise = (keys: number): number => variancePerKey(keys, precision, historyBits);

  // Each shared key adds to both errors. If one set contains the other, this is the variance of the smaller.
  function covariance(a: Members, b: Members): number {
    const [x, y, both] = [sizes[a]!, sizes[b]!, sizes[a | b]!];
    const shared = Math.min(x + y - both, x, y);
    return shared > 0 ? shared * noise((x * y) / both) : 0;
  }

  const terms = termsOf(overlap, sketches.length);
  let [count, variance] = [0, 0];
  for (const [a, sign] of terms) {
    count += sign * sizes[a]!;
    for (const [b, otherSign] of terms) variance += sign * otherSign * covariance(a, b);
  }
  // In a large sketch most keys change no register, and a key that does stands for `step` keys. A few such changes are
  // a Poisson count, and seeing none doesn't prove that there are no keys, so this is the score interval.
  const step = 2 * noise(sizes.at(-1)!);
  const slack = (STANDARD_ERRORS * step) / 2;
  const margin = STANDARD_ERRORS * (slack + Math.sqrt(Math.max(variance, 0) + slack ** 2));
  return { count: Math.round(count), lower: Math.floor(count - margin), upper: Math.ceil(count + margin) };
}

/**
 * The variance of an estimate of `keys` keys, divided by `keys`, from the expected curvature of the likelihood in
 * estimate.ts. A register shows whether a rank was seen unless a rank more than `historyBits` higher has occurred.
 */
function variancePerKey(keys: number, precision: number, historyBits: number): number {
  if (keys < 1) return 0;
  const load = keys / 2 ** precision;
  let information = 0;
  for (let rank = 1; rank < rankMax(precision); rank++) {
    const expected = load * 2 ** -rank;
    information += (Math.exp(-expected * 2 ** -historyBits) * expected ** 2) / Math.expm1(expected);
  }
  return Math.max(load / information - 1, 0);
}

/** Clamps an overlap, which is never negative, nor larger than any of the sets that contain it. */
export function clampOverlap(estimate: Estimate, wholes: readonly Estimate[]): Estimate {
  const clamp = (end: keyof Estimate): number =>
    Math.max(Math.min(estimate[end], ...wholes.map((whole) => whole[end])), 0);
  return { count: clamp("count"), lower: clamp("lower"), upper: clamp("upper") };
}
