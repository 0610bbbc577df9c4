// PFCOUNT's estimator, for registers whose history bits can't be trusted: Ertl, "New cardinality estimation
// algorithms for HyperLogLog sketches" (2017). The operations keep Redis's order, so that both round alike.
import { REDIS_PRECISION } from "./redis-format.ts";
import { HISTORY_BITS, rankMax } from "./registers.ts";

/** 1 / (2 ln 2). */
const ALPHA = 0.7213475204444817;

export function countAsRedis(registers: Uint8Array): number {
  const size = registers.length;
  const top = rankMax(REDIS_PRECISION);
  const histogram = new Int32Array(top + 1);
  for (let i = 0; i < size; i++) histogram[registers[i]! >> HISTORY_BITS]!++;

  let sum = size * tau((size - histogram[top]!) / size);
  for (let rank = top - 1; rank >= 1; rank--) sum = (sum + histogram[rank]!) * 0.5;
  sum += size * sigma(histogram[0]! / size);
  return Math.round((ALPHA * size * size) / sum);
}

/** Corrects for the share of registers that are empty. */
function sigma(share: number): number {
  if (share === 1) return Infinity;
  let sum = share;
  for (let weight = 1, before = NaN; sum !== before; weight *= 2) {
    share *= share;
    before = sum;
    sum += share * weight;
  }
  return sum;
}

/** Corrects for the registers at the top rank, given the share of the others. */
function tau(share: number): number {
  if (share === 0 || share === 1) return 0;
  let sum = 1 - share;
  for (let weight = 0.5, before = NaN; sum !== before; weight *= 0.5) {
    share = Math.sqrt(share);
    before = sum;
    sum -= (1 - share) ** 2 * weight;
  }
  return sum / 3;
}
