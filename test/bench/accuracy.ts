// Prints the tables of docs/reference/accuracy.md, and exits 1 if a target is missed. Every run gives the same figures.
import { asItIs, bloomTrial, hllTrials, throughRedis } from "../../packages/sketch/src/testing/trials.ts";

const TRIALS = 2000;
const SIZES = [1, 10, 100, 1000, 2000, 4096, 4100, 6000, 10e3, 20e3, 40e3, 80e3, 200e3, 500e3, 1e6];
const SPARSE_SIZE_MAX = 4096;
const RMS_MAX = new Map([
  [1000, 0.0005],
  [1e6, 0.0062],
]);
const PROBES = 4e6;

const misses: string[] = [];
const withCommas = (value: number) => value.toLocaleString("en-US");
const percent = (share: number, digits: number) => `${(100 * share).toFixed(digits)}%`;
const printRow = (...cells: string[]) => console.log(`| ${cells.join(" | ")} |`);

function printHeader(...titles: string[]) {
  printRow(...titles);
  printRow(...titles.map(() => "--:"));
}

function target(isMet: boolean, miss: string) {
  if (!isMet) misses.push(miss);
}

function measureHll() {
  printHeader("Keys", "Bias (SE)", "RMS error", "Coverage", "Redis: bias", "RMS error", "Coverage");
  for (const { size, ways } of hllTrials({ trials: TRIALS, sizes: SIZES, ways: [asItIs, throughRedis] })) {
    const cells = ways.flatMap((way) => [
      way.biasInStandardErrors.toFixed(1),
      percent(way.rms, 3),
      percent(way.coverage, 1),
    ]);
    printRow(withCommas(size), ...cells);
    const { biasInStandardErrors, rms, coverage } = ways[0];
    target(Math.abs(biasInStandardErrors) <= 4, `bias at ${size} keys`);
    target(rms <= (RMS_MAX.get(size) ?? Infinity), `RMS error at ${size} keys`);
    target(coverage >= 0.93 && (size <= SPARSE_SIZE_MAX || coverage <= 0.97), `coverage at ${size} keys`);
  }
}

function measureBloom() {
  printHeader(
    "errorRate",
    "capacity",
    "Keys",
    "Bits a key",
    "False negatives",
    "False positives",
    "Reported",
  );
  for (const errorRate of [1e-2, 1e-3, 1e-5, 1e-9]) {
    for (const [capacity, keys] of [
      [1e6, 1e6],
      [5000, 5e6],
    ]) {
      const { filter, falseNegatives, falsePositives } = bloomTrial({ capacity, errorRate }, keys, PROBES);
      printRow(
        errorRate.toExponential(),
        withCommas(capacity),
        withCommas(keys),
        ((8 * filter.byteLength) / keys).toFixed(1),
        withCommas(falseNegatives),
        falsePositives === 0 ? "0" : (falsePositives / PROBES).toExponential(1),
        filter.measuredErrorRate().toExponential(1),
      );
      const where = `errorRate ${errorRate} with ${keys} keys`;
      target(falseNegatives === 0, `false negatives at ${where}`);
      target(Math.max(falsePositives / PROBES, filter.measuredErrorRate()) <= errorRate, where);
    }
  }
}

measureHll();
console.log();
measureBloom();
for (const miss of misses) console.error(`Missed: ${miss}`);
process.exitCode = misses.length > 0 ? 1 : 0;
