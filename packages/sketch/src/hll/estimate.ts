// Estimates a count, and its confidence interval, from a sketch's state.
//
// Assume that each register has had a Poisson number of keys, `load` on average. Rank r then occurs in a register with
// probability 1 - exp(-load * chance(r)), independently of other ranks. A register shows that some ranks were seen and
// that others were not, so the log-likelihood of all registers is
//
//   -load * unseen + sum over r of seen[r] * log(1 - exp(-load * chance(r)))
//
// and the estimate is the load that maximizes it (Ertl, "UltraLogLog", 2023).
import { HISTORY_BITS, rankMax } from "./registers.ts";
import { COLLISION_CHANCE } from "./tokens.ts";

/** A count and its 95% confidence interval, as whole numbers. */
export interface Estimate {
  readonly count: number;
  readonly lower: number;
  readonly upper: number;
}

interface Evidence {
  /** The sum of the probabilities of the ranks that are known not to have occurred. */
  readonly unseen: number;
  /** For each rank that is known to have occurred: its probability, and the number of registers that saw it. */
  readonly seen: readonly { readonly chance: number; readonly times: number }[];
}

const TAIL = 0.025;
export const STANDARD_ERRORS = 1.96;
/** The maximum-likelihood estimate is too high by this fraction, divided by the number of registers. */
const PEAK_BIAS = 0.48;
/** Registers at their highest rank make the estimate infinite. */
const COUNT_MAX = Number.MAX_SAFE_INTEGER;

/** Each token is at least one key. The number of further keys whose tokens collide with these is Poisson. */
export function estimateFromTokens(tokens: number): Estimate {
  const hiddenMean = (COLLISION_CHANCE * tokens * (tokens - 1)) / 2;
  let hiddenMax = 0;
  for (let chance = Math.exp(-hiddenMean), covered = chance; covered < 1 - TAIL; covered += chance) {
    chance *= hiddenMean / ++hiddenMax;
  }
  return { count: tokens + Math.round(hiddenMean), lower: tokens, upper: tokens + hiddenMax };
}

export function estimateFromRegisters(registers: Uint8Array, precision: number): Estimate {
  const evidence = gather(registers, precision, HISTORY_BITS);
  const count = countFrom(evidence, registers.length);
  const margin = marginOf(count, registers.length, evidence);
  return { count: whole(count), lower: whole(count - margin), upper: whole(count + margin) };
}

/** The unrounded maximum-likelihood count, using `historyBits` of each register's two history bits. */
export function likeliestCount(registers: Uint8Array, precision: number, historyBits: number): number {
  const evidence = gather(registers, precision, historyBits);
  return Math.min(countFrom(evidence, registers.length), COUNT_MAX);
}

function countFrom(evidence: Evidence, registers: number): number {
  return (registers * likeliestLoad(evidence)) / (1 + PEAK_BIAS / registers);
}

/** Adds the confidence interval to a whole count that was estimated from the ranks alone. */
export function estimateAround(count: number, registers: Uint8Array, precision: number): Estimate {
  const evidence = gather(registers, precision, 0);
  // The margin is rounded up, since such a count can be small, and is already off by up to half a key.
  const margin = Math.ceil(marginOf(count, registers.length, evidence));
  const lower = Math.min(Math.max(count - margin, ranksSeen(evidence)), count);
  return { count: whole(count), lower: whole(lower), upper: whole(count + margin) };
}

/** The number of ranks that were seen in all registers. Each needed a key, so this is a lower bound on the count. */
function ranksSeen({ seen }: Evidence): number {
  return seen.reduce((sum, { times }) => sum + times, 0);
}

function whole(count: number): number {
  return Math.min(Math.max(Math.round(count), 0), COUNT_MAX);
}

function gather(registers: Uint8Array, precision: number, historyBits: number): Evidence {
  const histogram = new Int32Array(256);
  for (let i = 0; i < registers.length; i++) histogram[registers[i]!]!++;

  const top = rankMax(precision);
  // The top rank takes all the remaining probability, which makes it as likely as the rank below.
  const ranks = Array.from({ length: top + 1 }, (_, rank) => ({
    chance: 2 ** -Math.min(rank, top - 1),
    times: 0,
  }));
  let unseen = 0;
  histogram.forEach((times, register) => {
    if (times === 0) return;
    const highest = register >> HISTORY_BITS;
    if (highest < top) unseen += times * 2 ** -highest;
    for (let below = 0; below <= historyBits && below < highest; below++) {
      const rank = ranks[highest - below]!;
      if (below === 0 || register & (0b100 >> below)) rank.times += times;
      else unseen += times * rank.chance;
    }
  });
  return { unseen, seen: ranks.filter(({ times }) => times > 0) };
}

/**
 * Newton's method on the likelihood's slope times the load. That product is convex and decreasing, so from the left of
 * the root every step stays on the left. The first guess is the step from a load of 0.
 */
function likeliestLoad(evidence: Evidence): number {
  const { unseen, seen } = evidence;
  if (unseen === 0) return Infinity;
  let load =
    ranksSeen(evidence) / seen.reduce((sum, { chance, times }) => sum + (times * chance) / 2, unseen);
  for (let step = load; step > load * 1e-12; load += step) {
    let value = -load * unseen;
    let fall = unseen;
    for (const { chance, times } of seen) {
      const keys = load * chance;
      const ratio = keys / Math.expm1(keys);
      value += times * ratio;
      fall += (times * ratio * (ratio + keys - 1)) / load;
    }
    step = value / fall;
  }
  return load;
}

/**
 * Half the interval's width: the sharper the likelihood's peak, the smaller the variance. The Poisson model also lets
 * the number of keys vary, with a variance of `count`. Unless subtracted, that makes small counts' intervals far too
 * wide.
 */
function marginOf(count: number, registers: number, { seen }: Evidence): number {
  if (count === 0 || count >= COUNT_MAX) return 0;
  let curvature = 0;
  for (const { chance, times } of seen) {
    curvature += times * (chance / (2 * Math.sinh((count / registers) * (chance / 2)))) ** 2;
  }
  return STANDARD_ERRORS * Math.sqrt(Math.max(registers ** 2 / curvature - count, 0));
}
