export interface BloomOptions {
  /** How many keys to expect. This is only a hint: with more keys the filter grows, and keeps its error rate. */
  readonly capacity: number;
  /** The highest false-positive rate that the layers of one lineage may have together. */
  readonly errorRate: number;
}

/** This is far below the collision rate of 64-bit hashes. It only bounds the number of blocks per key. */
const ERROR_RATE_MIN = 1e-30;

/** Describes what is wrong with the options, if anything. */
export function problemWith({ capacity, errorRate }: BloomOptions): string | undefined {
  if (!Number.isSafeInteger(capacity) || capacity < 1) {
    return `capacity must be a whole number from 1 to 2^53 - 1, not ${capacity}`;
  }
  if (!(errorRate >= ERROR_RATE_MIN && errorRate < 1)) {
    return `errorRate must be at least ${ERROR_RATE_MIN} and below 1, not ${errorRate}`;
  }
  return undefined;
}

/** The options of a union: the larger capacity, and the lower error rate. */
export function strictest(first: BloomOptions, second: BloomOptions): BloomOptions {
  return {
    capacity: Math.max(first.capacity, second.capacity),
    errorRate: Math.min(first.errorRate, second.errorRate),
  };
}
