import { hashKeys, Hll } from "../index.ts";
import { sketchError } from "../testing/bytes.ts";
import { hashStream } from "../testing/random.ts";

/** How many keys are in just the sets that each name spells. */
type Regions = Record<string, number>;

function trials(regions: Regions, count: number, { precision = 14, imported = "" } = {}) {
  const names = [...new Set(Object.keys(regions).join(""))].sort();
  const truths = { intersect: regions[names.join("")] ?? 0, subtract: regions.a ?? 0 };
  const held = { intersect: 0, subtract: 0 };
  let widest = 0;
  for (let seed = 0; seed < count; seed++) {
    const next = hashStream(seed);
    const keys = Object.entries(regions).map(([region, size]) => [region, next(size)] as const);
    const [first, ...rest] = names.map((name) => {
      const sketch = new Hll(precision);
      for (const [region, hashes] of keys) if (region.includes(name)) sketch.addHashes(hashes);
      return imported.includes(name) ? Hll.fromRedis(sketch.toRedis()) : sketch;
    });
    const results = {
      intersect: first.estimateIntersection(...rest),
      subtract: first.estimateDifference(...rest),
    };
    for (const [op, { count, lower, upper }] of Object.entries(results)) {
      const wholes = (op === "intersect" ? [first, ...rest] : [first]).map((each) => each.estimate());
      const isSane = 0 <= lower && lower <= count && count <= upper;
      if (!isSane || wholes.some((whole) => count > whole.count || upper > whole.upper))
        throw new Error(`seed ${seed}: ${op} gave ${lower} <= ${count} <= ${upper}`);
      if (lower <= truths[op] && truths[op] <= upper) held[op]++;
    }
    widest = Math.max(widest, results.intersect.upper - results.intersect.lower);
  }
  return { coverage: Math.min(held.intersect, held.subtract) / count, widest };
}

test("for 1,000 pairs of 4,343 and 895 keys that share 25, the interval holds the truth and is narrow", () => {
  const { coverage, widest } = trials({ a: 4318, b: 870, ab: 25 }, 1000);
  expect(coverage).toBeGreaterThanOrEqual(0.93);
  expect(widest).toBeLessThan(200);
});

// A true 95% falls below 88% of 150 trials less than once in 1,000 seedings. The widths are there so that an
// interval can't pass by being wide.
test.each([
  ["sparse with sparse", { a: 3000, b: 3000, ab: 500 }, {}, 1],
  ["dense with dense", { a: 15_000, b: 15_000, ab: 5000 }, {}, 500],
  ["heavily loaded", { a: 20_000, b: 20_000, ab: 10_000 }, { precision: 10 }, 5000],
  ["nested", { a: 20_000, ab: 5000 }, {}, 150],
  ["nested the other way", { b: 20_000, ab: 2000 }, {}, 100],
  ["disjoint", { a: 10_000, b: 10_000 }, {}, 300],
  ["nearly equal", { a: 15, b: 15, ab: 30_000 }, { precision: 10 }, 4500],
  ["tiny beside huge", { a: 10, b: 40_000, ab: 10 }, { precision: 10 }, 21],
  ["small beside huge", { a: 200, b: 40_000, ab: 200 }, { precision: 10 }, 450],
  ["three", { a: 5000, b: 5000, c: 5000, ab: 2000, ac: 2000, bc: 2000, abc: 1000 }, {}, 300],
  ["three that meet in pairs", { ab: 6000, ac: 6000, bc: 6000 }, {}, 400],
  [
    "three, loaded and unequal",
    { a: 20_000, b: 5000, ab: 5000, bc: 500, abc: 1500 },
    { precision: 10 },
    1500,
  ],
  ["one from Redis", { a: 4318, b: 870, ab: 25 }, { imported: "b" }, 120],
  ["both from Redis", { a: 15_000, b: 15_000, ab: 5000 }, { imported: "ab" }, 900],
  ["small ones from Redis", { a: 150, b: 150, ab: 20 }, { imported: "ab" }, 12],
])("%s: the interval holds the truth", (_, regions, options, widthMax) => {
  const { coverage, widest } = trials(regions, 150, options);
  expect(coverage).toBeGreaterThanOrEqual(0.88);
  expect(widest).toBeLessThan(widthMax);
});

test("1 to 1,500 and 1,400 to 2,000 share 101", () => {
  const [a, b] = [new Hll(), new Hll()];
  a.addHashes(hashKeys(Array.from({ length: 1500 }, (_, i) => `${1 + i}`)));
  b.addHashes(hashKeys(Array.from({ length: 601 }, (_, i) => `${1400 + i}`)));
  expect(a.estimateIntersection(b)).toEqual({ count: 101, lower: 101, upper: 101 });
});

test("other precisions, and over three sketches, are refused", () => {
  const sketch = new Hll();
  expect(() => sketch.estimateIntersection(new Hll(12))).toThrow(sketchError("incompatible"));
  expect(() => sketch.estimateDifference(sketch, sketch, sketch)).toThrow(sketchError("bad_option"));
});
