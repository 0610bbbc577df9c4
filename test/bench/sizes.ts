// Prints the table of docs/guides/sketches.md: what a million ids take in each structure, and how wrong it then is.
// Every run gives the same figures. Usage: tsx test/bench/sizes.ts
import { Bitmap, Bloom, Hll } from "@sketchd/sketch";
import { hashStream, randomHashes } from "../../packages/sketch/src/testing/random.ts";
import { asItIs, countPresent, hllTrials } from "../../packages/sketch/src/testing/trials.ts";

const IDS = 1_000_000;
const [hashes, absent] = [randomHashes(1, IDS), randomHashes(2, 4 * IDS)];

function printRow(structure: string, bytes: number, error: string) {
  console.log(`| ${structure} | ${Math.round(bytes / 1000).toLocaleString("en-US")} | ${error} |`);
}
const falsePositiveRate = (present: number) =>
  `${((100 * present) / (absent.length / 2)).toPrecision(2)}% false "seen"`;

function bitmap(structure: string, idAt: (index: number, random: Uint32Array) => [number, number]) {
  const [ids, next] = [new Uint32Array(2 * IDS), hashStream(3)];
  for (let index = 0; index < IDS; index++) ids.set(idAt(index, next(1)), 2 * index);
  const set = new Bitmap();
  set.addIds(ids);
  printRow(structure, set.encode().length, set.count() === IDS ? "none" : `counts ${set.count()}`);
}

function hashedBitSet(bytes: number) {
  const bits = new Uint8Array(bytes);
  const bitIndexes = (all: Uint32Array) =>
    all.filter((_, at) => at % 2 === 0).map((hash) => hash % (8 * bytes));
  for (const bit of bitIndexes(hashes)) bits[bit >> 3] |= 1 << (bit & 7);
  printRow(
    "Hashed bit set",
    bytes,
    falsePositiveRate(bitIndexes(absent).filter((bit) => bits[bit >> 3] & (1 << (bit & 7))).length),
  );
}

function bloom(errorRate: number): number {
  const filter = new Bloom({ capacity: IDS, errorRate });
  filter.addHashes(hashes, "bench");
  printRow(
    `Bloom filter, \`errorRate\` ${errorRate}`,
    filter.encode().length,
    falsePositiveRate(countPresent(filter, absent)),
  );
  return filter.encode().length;
}

function hll(precision: number) {
  const sketch = new Hll(precision);
  sketch.addHashes(hashes);
  const [{ ways }] = hllTrials({ trials: 200, sizes: [IDS], precision, ways: [asItIs] });
  printRow(
    `HLL, \`precision\` ${precision}`,
    sketch.encode().length,
    `${(100 * ways[0].rms).toPrecision(2)}% RMS in the count`,
  );
}

console.log("| A million ids in a | KB | Error |\n| --- | --: | --- |");
bitmap("Bitmap, ids one after another", (index) => [index, 0]);
bitmap("Bitmap, one id in a hundred", (index, [random]) => [100 * index + (random % 100), 0]);
bitmap("Bitmap, random 64-bit ids", (_index, [low, high]) => [low, high]);
const [, bytes] = [0.01, 0.001].map(bloom);
for (const size of [bytes, 125e6]) hashedBitSet(size);
for (const precision of [10, 14, 18]) hll(precision);
