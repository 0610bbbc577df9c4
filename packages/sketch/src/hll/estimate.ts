// From state to a count and its interval.
//
// Let each register have had a Poisson number of keys, `load` on average. Rank r then turns up in a register with
// probability 1 - exp(-load * chance(r)), independently of other ranks. A register tells of some ranks that they
// were seen and of others that they weren't, so the log-likelihood of all registers is
//
//   -load * unseen + sum over r of seen[r] * log(1 - exp(-load * chance(r)))
//
// and the estimate is the load at its peak (Ertl, "UltraLogLog", 2023).
import { HISTORY_BITS, rankMax } from "./registers.ts";
import { COLLISION_CHANCE } from "./tokens.ts";

/** Whole numbers. The truth lies from `lower` to `upper` 95% of the time. */
export interface Estimate {
  readonly count: number;
  readonly lower: number;
  readonly upper: number;
}

interface Evidence {
  /** The summed chances of the ranks that are known not to have come. */
  readonly unseen: number;
  /** For each rank that is known to have come: its chance, and in how many registers. */
  readonly seen: readonly { readonly chance: number; readonly times: number }[];
}

const TAIL = 0.025;
export const STANDARD_ERRORS = 1.96;
/** The peak lies high by this much, over the number of registers. */
const PEAK_BIAS = 0.48;
/** Registers at their highest rank make the estimate infinite. */
const COUNT_MAX = Number.MAX_SAFE_INTEGER;

/** Every token is a key for certain. A Poisson number of further keys hide behind the tokens of others. */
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

/** Not rounded, and from `historyBits` of each register's two. */
export function likeliestCount(registers: Uint8Array, precision: number, historyBits: number): number {
  const evidence = gather(registers, precision, historyBits);
  return Math.min(countFrom(evidence, registers.length), COUNT_MAX);
}

function countFrom(evidence: Evidence, registers: number): number {
  return (registers * likeliestLoad(evidence)) / (1 + PEAK_BIAS / registers);
}

/** The interval around a whole count that was made from the ranks alone. */
export function estimateAround(count: number, registers: Uint8Array, precision: number): Estimate {
  const evidence = gather(registers, precision, 0);
  // Rounded outwards: such a count can be small, and already off by half a key.
  const margin = Math.ceil(marginOf(count, registers.length, evidence));
  const lower = Math.min(Math.max(count - margin, sightings(evidence)), count);
  return { count: whole(count), lower: whole(lower), upper: whole(count + margin) };
}

/** Each took a key of its own. */
function sightings({ seen }: Evidence): number {
  return seen.reduce((sum, { times }) => sum + times, 0);
}

function whole(count: number): number {
  return Math.min(Math.max(Math.round(count), 0), COUNT_MAX);
}

function gather(registers: Uint8Array, precision: number, historyBits: number): Evidence {
  const histogram = new Int32Array(256);
  for (let i = 0; i < registers.length; i++) histogram[registers[i]!]!++;

  const top = rankMax(precision);
  // The top rank takes all that is left, which makes it as likely as the one below.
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
 * Newton's method on the likelihood's slope times the load. That product is convex and falls, so from
 * the left of the root every step stays on the left. The first guess is the step from a load of 0.
 */
function likeliestLoad(evidence: Evidence): number {
  const { unseen, seen } = evidence;
  if (unseen === 0) return Infinity;
  let load =
    sightings(evidence) / seen.reduce((sum, { chance, times }) => sum + (times * chance) / 2, unseen);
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
 * The sharper the peak, the smaller the variance. The Poisson model also lets the number of keys itself vary,
 * by a variance of `count`; left in, that would make the interval several times too wide for small counts.
 */
function marginOf(count: number, registers: number, { seen }: Evidence): number {
  if (count === 0 || count >= COUNT_MAX) return 0;
  let curvature = 0;
  for (const { chance, times } of seen) {
    curvature += times * (chance / (2 * Math.sinh((count / registers) * (chance / 2)))) ** 2;
  }
  return STANDARD_ERRORS * Math.sqrt(Math.max(registers ** 2 / curvature - count, 0));
}
