// Seeded experiments, run small by the tests and in full by test/bench/accuracy.ts.
import { Bloom, type BloomOptions, Hll } from "../index.ts";
import { hashStream } from "./random.ts";

const BATCH = 16_384;
const batch = new Uint32Array(2 * BATCH);

function inBatches(next, count: number, use: (hashes: Uint32Array) => void) {
  for (let left = count; left > 0; left -= BATCH) use(next(Math.min(left, BATCH), batch));
}

/** Grows one sketch a trial, reads it in each of the `ways` at each of the ascending sizes, and sums up. */
export function hllTrials({ trials, sizes, precision = 14, ways }) {
  const estimates = sizes.map(() => ways.map(() => []));
  for (let trial = 0; trial < trials; trial++) {
    const next = hashStream(trial);
    const sketch = new Hll(precision);
    sizes.forEach((size, row) => {
      inBatches(next, size - (sizes[row - 1] ?? 0), (hashes) => sketch.addHashes(hashes));
      ways.forEach((read, way) => estimates[row][way].push(read(sketch)));
    });
  }
  return sizes.map((size, row) => ({ size, ways: estimates[row].map((all) => summarize(size, all)) }));
}

export const asItIs = (sketch: Hll) => sketch.estimate();
export const throughRedis = (sketch: Hll) => Hll.fromRedis(sketch.toRedis()).estimate();

function summarize(truth: number, estimates) {
  const mean = (of) => estimates.reduce((sum, estimate) => sum + of(estimate), 0) / estimates.length;
  const bias = mean(({ count }) => count / truth - 1);
  const rms = Math.sqrt(mean(({ count }) => (count / truth - 1) ** 2));
  const standardError = Math.sqrt((rms ** 2 - bias ** 2) / (estimates.length - 1));
  return {
    biasInStandardErrors: bias === 0 ? 0 : bias / standardError,
    rms,
    coverage: mean(({ lower, upper }) => Number(lower <= truth && truth <= upper)),
  };
}

export function countPresent(filter: Bloom, hashes: Uint32Array): number {
  const present = new Uint8Array(hashes.length / 2);
  filter.markPresent(hashes, present);
  return present.reduce((sum, one) => sum + one, 0);
}

/** Adds hashes as a serialized sparse filter. */
export function addAsDelta(
  filter: Bloom,
  options: BloomOptions,
  hashes: Uint32Array,
  lineage = "trial",
): Bloom {
  filter.union(Bloom.encodeHashes(options, hashes), lineage);
  return filter;
}

/** Fills a filter, then looks up every key that it was given, and `probes` that it wasn't. */
export function bloomTrial(options: BloomOptions, keys: number, probes: number) {
  const filter = new Bloom(options);
  inBatches(hashStream(1), keys, (hashes) => addAsDelta(filter, options, hashes));
  let falseNegatives = keys;
  let falsePositives = 0;
  inBatches(hashStream(1), keys, (hashes) => (falseNegatives -= countPresent(filter, hashes)));
  inBatches(hashStream(2), probes, (hashes) => (falsePositives += countPresent(filter, hashes)));
  return { filter, falseNegatives, falsePositives };
}
