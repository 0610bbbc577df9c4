export interface BloomOptions {
  /** How many keys to expect. Only a hint: with more the filter grows, and keeps its error rate. */
  readonly capacity: number;
  /** The most often that the layers of one lineage, together, take an absent key for present. */
  readonly errorRate: number;
}

/** Far below what 64-bit hashes can tell apart; it bounds the blocks that a key needs. */
const ERROR_RATE_MIN = 1e-30;

/** What is wrong with the options, if anything. */
export function faultOf({ capacity, errorRate }: BloomOptions): string | undefined {
  if (!Number.isSafeInteger(capacity) || capacity < 1) {
    return `capacity must be a whole number from 1 to 2^53 - 1, not ${capacity}`;
  }
  if (!(errorRate >= ERROR_RATE_MIN && errorRate < 1)) {
    return `errorRate must be at least ${ERROR_RATE_MIN} and below 1, not ${errorRate}`;
  }
  return undefined;
}
