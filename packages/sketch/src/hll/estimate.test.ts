import { pb } from "@sketchd/proto";
import { hashKeys, Hll } from "../index.ts";
import { numberedKeys } from "../testing/random.ts";
import { asItIs, hllTrials, throughRedis } from "../testing/trials.ts";

const TRIALS = 400;
/** Four standard errors: a sound estimator would fail one such check in 16,000, were the seeds to change. */
const COVERAGE_SLACK = 4 * Math.sqrt((0.95 * 0.05) / TRIALS);
const RMS_SLACK = 1 + 4 / Math.sqrt(2 * TRIALS);

test.each([0, 1, 241, 1000])("%i ids count exactly", (count) => {
  const sketch = new Hll();
  sketch.addHashes(hashKeys(numberedKeys("", count)));
  expect(sketch.estimate()).toEqual({ count, lower: count, upper: count });
});

test.each([
  [10, [200, 260, 1000, 5000, 50_000]],
  [14, [1000, 4096, 4100, 20_000, 100_000]],
])("bias, error and coverage agree with theory at precision %i", (precision, sizes) => {
  for (const { size, ways } of hllTrials({ trials: TRIALS, sizes, precision, ways: [asItIs] })) {
    const [{ biasInStandardErrors, rms, coverage }] = ways;
    const isSparse = size <= 2 ** precision / 4;
    expect(Math.abs(biasInStandardErrors)).toBeLessThan(4);
    // UltraLogLog's limit for large counts; HyperLogLog's is 1.04.
    expect(rms).toBeLessThan(isSparse ? 0.0005 : (0.761 / Math.sqrt(2 ** precision)) * RMS_SLACK);
    expect(coverage).toBeGreaterThan(0.95 - COVERAGE_SLACK);
    if (!isSparse) expect(coverage).toBeLessThan(0.95 + COVERAGE_SLACK);
  }
});

test("the largest sparse sketches allow for keys that share a token", () => {
  const [{ ways }] = hllTrials({ trials: 100, sizes: [65_000], precision: 18, ways: [asItIs] });
  expect(ways[0].rms).toBeGreaterThan(0);
  expect(ways[0].rms).toBeLessThan(0.0001);
  expect(ways[0].coverage).toBeGreaterThan(0.93);
});

test("the interval of an imported sketch holds the truth too", () => {
  for (const { ways } of hllTrials({ trials: TRIALS, sizes: [100, 20_000], ways: [throughRedis] })) {
    expect(ways[0].coverage).toBeGreaterThan(0.95 - COVERAGE_SLACK);
  }
});

test.each([false, true])("every value in every register gives a finite count (imported: %s)", (imported) => {
  for (const register of [0, 4, 10, 100, (50 << 2) | 3, 51 << 2, (51 << 2) | 3]) {
    const registers = new Uint8Array(2 ** 14).fill(register);
    const sketch = Hll.decode(pb.Hll.encode({ precision: 14, registers, imported }).finish());
    const { lower, count, upper } = sketch.estimate();
    expect([lower, count, upper].filter(Number.isSafeInteger).toSorted((a, b) => a - b)).toEqual([
      lower,
      count,
      upper,
    ]);
    expect(count > 0).toBe(register > 0);
  }
});
