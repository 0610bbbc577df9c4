import { pb } from "@sketchd/proto";
import fc from "fast-check";
import { Bloom, hashKeys } from "../index.ts";
import { fingerprint, sketchError } from "../testing/bytes.ts";
import { numberedKeys, randomHashes } from "../testing/random.ts";
import { addAsDelta, bloomTrial, countPresent } from "../testing/trials.ts";

const SMALL = { capacity: 100, errorRate: 0.01 };
const POOL = randomHashes(7, 30_000);
const ABSENT = randomHashes(8, 400_000);

const stateOf = (filter) => fingerprint(filter.encode());
const layersOf = (filter) => pb.Bloom.decode(filter.encode()).layers;
const filled = (options, hashes, lineage?) => addAsDelta(new Bloom(options), options, hashes, lineage);

function unionOf(first, ...rest) {
  const union = Bloom.decode(first.encode());
  for (const filter of rest) union.union(filter);
  return union;
}

/** Allows four standard errors of the sample, and a tenth for the model. */
function expectTrueRate(filter, falsePositives = countPresent(filter, ABSENT), probes = ABSENT.length / 2) {
  const expected = filter.measuredErrorRate() * probes;
  expect(Math.abs(falsePositives - expected)).toBeLessThan(4 * Math.sqrt(expected) + expected / 10 + 1);
}

describe("growth", () => {
  test.each([
    [1000, 0.01, 1_000_000],
    [100, 0.001, 100_000],
    [100, 0.0001, 100_000],
    [100, 1e-11, 100_000],
    [1, 0.99, 100_000],
  ])("capacity %i at rate %d keeps its rate with %i keys", (capacity, errorRate, keys) => {
    const probes = 500_000;
    const { filter, falseNegatives, falsePositives } = bloomTrial({ capacity, errorRate }, keys, probes);
    expect(falseNegatives).toBe(0);
    expect(falsePositives / probes).toBeLessThanOrEqual(errorRate);
    expect(filter.measuredErrorRate()).toBeLessThanOrEqual(errorRate);
    expectTrueRate(filter, falsePositives, probes);
  });

  test("used alone, capacity 100 takes 10,000 keys into layers", () => {
    const filter = new Bloom(SMALL);
    const keys = numberedKeys("key", 10_000);
    for (const key of keys) filter.add(key);
    expect(keys.filter((key) => !filter.has(key))).toEqual([]);
    expect(numberedKeys("other", 10_000).filter((key) => filter.has(key)).length).toBeLessThan(100);
    expect(filter.byteLength).toBeLessThan(4 * keys.length);
  });

  test("a decoded filter carries on in its layers only if their lineage is named", () => {
    const saved = filled(SMALL, POOL.subarray(0, 4000), "mine").encode();
    const layerCounts = ["mine", undefined].map((lineage) => {
      const filter = Bloom.decode(saved);
      for (const key of numberedKeys("", 2000)) filter.add(key, lineage);
      return layersOf(filter).length;
    });
    expect(layerCounts).toEqual([1, 2]);
  });

  test.each([900, 30_000])("%i keys sent again change nothing, under any lineage", (count) => {
    const hashes = POOL.subarray(0, 2 * count);
    const filter = filled(SMALL, hashes);
    const before = [stateOf(filter), filter.byteLength];
    for (const lineage of ["trial", "trial", "another"]) addAsDelta(filter, SMALL, hashes, lineage);
    expect([stateOf(filter), filter.byteLength]).toEqual(before);
  });

  test("how keys are batched doesn't show, so a replay rebuilds the same layers", () => {
    const filter = new Bloom(SMALL);
    for (let at = 0; at < POOL.length; at += 74) addAsDelta(filter, SMALL, POOL.subarray(at, at + 74));
    expect(layersOf(filter).length).toBeGreaterThan(1);
    expect(stateOf(filter)).toBe(stateOf(filled(SMALL, POOL)));
  });

  test.each([0.01, 1e-5, 1e-13])(
    "its capacity fits one layer of under twice the classic size, at rate %d",
    (errorRate) => {
      const { filter } = bloomTrial({ capacity: 100_000, errorRate }, 100_000, 0);
      expect(layersOf(filter)).toHaveLength(1);
      expect((8 * filter.byteLength) / 100_000).toBeLessThan((2 * -Math.log(errorRate)) / Math.LN2 ** 2);
    },
  );

  test("a huge capacity allocates little", () => {
    const options = { capacity: Number.MAX_SAFE_INTEGER, errorRate: 1e-30 };
    expect(Bloom.decode(filled(options, POOL.subarray(0, 20)).encode()).byteLength).toBeLessThan(2000);
    expect(filled(options, ABSENT.subarray(0, 140_000)).byteLength).toBeLessThan(33 * 2 ** 20);
  });

  test("keys that share half of their hash don't crowd together", () => {
    const alike = (hashes) => hashes.map((word, i) => (i % 2 === 0 ? 42 : word));
    const filter = filled(SMALL, alike(POOL));
    expectTrueRate(filter, countPresent(filter, alike(ABSENT)));
  });
});

describe("union", () => {
  const filterAndKeys = fc
    .record({
      start: fc.nat(500),
      count: fc.oneof(fc.constant(0), fc.nat(30), fc.nat(25_000)),
      lineage: fc.constantFrom("a", "b"),
      options: fc.constantFrom(SMALL, { capacity: 20_000, errorRate: 1e-6 }),
    })
    .map(({ start, count, lineage, options }) => {
      const hashes = POOL.subarray(2 * start, 2 * (start + count));
      return { hashes, filter: filled(options, hashes, lineage) };
    });
  const three = fc.tuple(filterAndKeys, filterAndKeys, filterAndKeys);

  test("is commutative, associative and idempotent", () => {
    fc.assert(
      fc.property(three, (parts) => {
        const [a, b, c] = parts.map(({ filter }) => filter);
        expect(stateOf(unionOf(a, b))).toBe(stateOf(unionOf(b, a)));
        expect(stateOf(unionOf(unionOf(a, b), c))).toBe(stateOf(unionOf(a, unionOf(b, c))));
        expect(stateOf(unionOf(a, a))).toBe(stateOf(a));
      }),
      { seed: 1, numRuns: 60 },
    );
  });

  test("loses no key and leaves the other as it was, with or without a lineage", () => {
    fc.assert(
      fc.property(three, fc.constantFrom(undefined, "a", "c"), (parts, lineage) => {
        const before = parts.map(({ filter }) => stateOf(filter));
        const union = new Bloom(SMALL);
        for (const { filter } of parts) union.union(filter, lineage);
        union.union(union, lineage);
        for (const { hashes } of parts) expect(countPresent(union, hashes)).toBe(hashes.length / 2);
        addAsDelta(union, SMALL, ABSENT.subarray(0, 4000), "a");
        expect(parts.map(({ filter }) => stateOf(filter))).toEqual(before);
      }),
      { seed: 1, numRuns: 60 },
    );
  });

  test.each([1000, 100_000])(
    "two nearly full filters for %i find all keys, and report a true rate",
    (capacity) => {
      const options = { capacity, errorRate: 0.01 };
      const [ours, theirs] = ["a", "b"].map((prefix) => hashKeys(numberedKeys(prefix, 0.9 * capacity)));
      const union = unionOf(filled(options, ours, "a"), filled(options, theirs, "b"));
      expect(countPresent(union, ours) + countPresent(union, theirs)).toBe(1.8 * capacity);
      expect(union.measuredErrorRate()).toBeLessThan(0.01);
      expectTrueRate(union);
    },
  );

  test("two writers that wrongly share a lineage overfill it, and the reported rate says so", () => {
    const union = unionOf(filled(SMALL, POOL), filled(SMALL, randomHashes(9, 30_000)));
    expect(union.measuredErrorRate()).toBeGreaterThan(0.02);
    expectTrueRate(union);
  });

  test("keeps the stricter rate and the larger capacity, and closes a layer that is too full for them", () => {
    const filter = filled({ capacity: 5000, errorRate: 0.1 }, POOL.subarray(0, 20_000));
    const rateBefore = filter.measuredErrorRate();
    addAsDelta(filter, { capacity: 10, errorRate: 1e-6 }, POOL);
    expect(pb.Bloom.decode(filter.encode())).toMatchObject({ capacity: 5000, errorRate: 1e-6 });
    expect(filter.measuredErrorRate() - rateBefore).toBeLessThan(1e-6);
  });
});

test.each([2, 5000])("markPresent of a filter of %i keys sets ones and clears none", (count) => {
  const filter = filled({ capacity: 1, errorRate: 1e-9 }, hashKeys(numberedKeys("", count)));
  const present = Uint8Array.of(0, 0, 1);
  filter.markPresent(hashKeys(["1", "x", "y"]), present);
  expect([...present]).toEqual([1, 0, 1]);
});

test.each([
  [0, 0.01, /capacity/],
  [1.5, 0.01, /capacity/],
  [Infinity, 0.01, /capacity/],
  [1, 0, /errorRate/],
  [1, 1, /errorRate/],
  [1, NaN, /errorRate/],
])("capacity %d at rate %d is refused", (capacity, errorRate, problem) => {
  expect(() => new Bloom({ capacity, errorRate })).toThrow(sketchError("bad_option", problem));
  expect(() => Bloom.encodeHashes({ capacity, errorRate }, POOL)).toThrow(sketchError("bad_option", problem));
});
