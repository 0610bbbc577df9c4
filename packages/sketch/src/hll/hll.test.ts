import { pb } from "@sketchd/proto";
import fc from "fast-check";
import { Hll } from "../index.ts";
import { damageTo, fingerprint, sketchError, unlessDamaged } from "../testing/bytes.ts";
import { fromHashes, registersOf, toHashes } from "../testing/oracles.ts";
import { numberedKeys, randomHashes } from "../testing/random.ts";

const POOL = randomHashes(7, 12_000);
const stateOf = (sketch) => fingerprint(sketch.encode());
const countOf = (sketch) => sketch.estimate().count;

function ofKeys(keys, precision = 14) {
  const sketch = new Hll(precision);
  for (const key of keys) sketch.add(key);
  return sketch;
}

function ofHashes(hashes, precision = 14) {
  const sketch = new Hll(precision);
  sketch.addHashes(hashes);
  return sketch;
}

function unionOf(...sketches) {
  const union = new Hll(sketches[0].precision);
  for (const sketch of sketches) union.union(sketch);
  return union;
}

/** Overlapping slices of one pool: empty, tiny, around the change of form at precision 10, and dense. */
const slice = fc
  .tuple(
    fc.nat(400),
    fc.oneof(fc.constant(0), fc.nat(20), fc.integer({ min: 100, max: 300 }), fc.nat(11_000)),
  )
  .map(([start, count]) => POOL.subarray(2 * start, 2 * (start + count)));

describe("union", () => {
  test("is commutative, associative and idempotent, imported sketches included", () => {
    const sketch = fc
      .tuple(slice, fc.nat(3))
      .map(([hashes, origin]) =>
        origin === 0 ? Hll.fromRedis(ofHashes(hashes).toRedis()) : ofHashes(hashes),
      );
    fc.assert(
      fc.property(sketch, sketch, sketch, (a, b, c) => {
        expect(stateOf(unionOf(a, b))).toBe(stateOf(unionOf(b, a)));
        expect(stateOf(unionOf(unionOf(a, b), c))).toBe(stateOf(unionOf(a, unionOf(b, c))));
        expect(stateOf(unionOf(a, a))).toBe(stateOf(a));
      }),
      { seed: 1 },
    );
  });

  test("splitting, encoding and replaying a stream changes nothing", () => {
    fc.assert(
      fc.property(fc.array(slice, { minLength: 1, maxLength: 6 }), (parts) => {
        const [merged, ...rest] = [...parts.toReversed(), ...parts].map((part) =>
          Hll.decode(Hll.encodeHashes(10, part)),
        );
        for (const delta of rest) merged.union(delta);
        const whole = Uint32Array.from(parts.flatMap((part) => [...part]));
        expect(stateOf(merged)).toBe(fingerprint(Hll.encodeHashes(10, whole)));
        expect(merged.estimate()).toEqual(ofHashes(whole, 10).estimate());
      }),
      { seed: 1 },
    );
  });

  test("{1,2,3} and {4,5} merged three times count 5 each time", () => {
    const sketch = ofKeys(["1", "2", "3"]);
    const counts = [1, 2, 3].map(() => (sketch.union(ofKeys(["4", "5"])), countOf(sketch)));
    expect(counts).toEqual([5, 5, 5]);
  });

  test.each([10, 14])(
    "three sketches of 1,000 ids give the same bytes in all six orders, at precision %i",
    (precision) => {
      const [a, b, c] = ["a", "b", "c"].map((prefix) => ofKeys(numberedKeys(prefix, 1000), precision));
      const orders = [
        [a, b, c],
        [a, c, b],
        [b, a, c],
        [b, c, a],
        [c, a, b],
        [c, b, a],
      ];
      expect(new Set(orders.map((order) => stateOf(unionOf(...order)))).size).toBe(1);
    },
  );

  test("{a} with {b} stays under 100 bytes", () => {
    const union = unionOf(ofKeys(["a"]), ofKeys(["b"]));
    expect(union.encode().length).toBeLessThan(100);
    expect(union.toRedis().length).toBeLessThan(100);
  });

  test.each([0, 5, 10_000])("shares no memory with a sketch of %i keys, or with its bytes", (count) => {
    const bytes = Buffer.concat([Buffer.of(0), Hll.encodeHashes(14, randomHashes(1, count))]).subarray(1);
    const before = fingerprint(bytes);
    const [other, twin] = [Hll.decode(bytes), Hll.decode(bytes)];
    bytes.fill(0);
    twin.add("more");
    unionOf(other).addHashes(POOL);
    other.union(other);
    expect(stateOf(other)).toBe(before);
  });

  test("refuses another precision, and changes nothing", () => {
    const sketch = ofKeys(["a"]);
    expect(() => sketch.union(ofHashes(POOL, 12))).toThrow(sketchError("incompatible", /12.*14/));
    expect(stateOf(sketch)).toBe(stateOf(ofKeys(["a"])));
  });

  test("keys that keep coming again take bounded memory", () => {
    const sketch = new Hll();
    const delta = ofKeys(["a", "b", "c"]);
    for (let i = 0; i < 10_000; i++) sketch.union(delta);
    expect(sketch.byteLength).toBeLessThan(1000);
  });
});

describe("state", () => {
  test.each([10, 14, 18])(
    "registers match the oracle's at precision %i, long runs of zeros included",
    (precision) => {
      const gapped = fc
        .tuple(fc.bigInt(0n, 3n), fc.bigInt(0n, 2n ** 64n - 1n), fc.bigInt(2n, 64n))
        .map(([index, rest, shift]) => BigInt.asUintN(64, rest << shift) | index);
      const empty = pb.Hll.encode({ precision, registers: new Uint8Array(2 ** precision) }).finish();
      fc.assert(
        fc.property(fc.array(gapped, { maxLength: 12 }), (hashes) => {
          const sketch = unionOf(
            Hll.decode(Hll.encodeHashes(precision, toHashes(hashes))),
            Hll.decode(empty),
          );
          expect(fingerprint(pb.Hll.decode(sketch.encode()).registers)).toBe(
            fingerprint(registersOf(hashes, precision)),
          );
        }),
        { seed: 1, numRuns: 200 },
      );
    },
  );

  test("a full sketch matches the oracle's", () => {
    const { registers } = pb.Hll.decode(Hll.encodeHashes(10, POOL));
    expect(fingerprint(registers)).toBe(fingerprint(registersOf(fromHashes(POOL), 10)));
  });

  test("turns dense at the first token too many", () => {
    const formAt = (count) => pb.Hll.decode(Hll.encodeHashes(10, POOL.subarray(0, 2 * count)));
    expect(formAt(256).tokens).toHaveLength(256);
    expect(formAt(257).registers).toHaveLength(1024);
  });

  test.each([0, 1, 31, 32, 4095, 4096, 60_000])("%i tokens are written as protobuf writes them", (count) => {
    const bytes = Hll.encodeHashes(18, randomHashes(1, count));
    const message = pb.Hll.decode(bytes);
    expect(message.tokens).toHaveLength(count);
    expect(fingerprint(bytes)).toBe(fingerprint(pb.Hll.encode(message).finish()));
  });

  // Stored cells depend on these. A change here is a new format.
  test("the bytes of known keys are pinned", () => {
    const states = [
      [14, 1000],
      [14, 20_000],
      [10, 20_000],
    ].map(([precision, count]) => stateOf(ofKeys(numberedKeys("key", count), precision)));
    expect(states).toMatchInlineSnapshot(`
     [
       "099cca3a5fed6e59",
       "aed3d9853f1ae995",
       "9bbc7389a3801609",
     ]
    `);
  });
});

describe("bad input", () => {
  const registers = new Uint8Array(1024);

  test.each([9, 19, 14.5, NaN])("precision %d is refused", (precision) => {
    expect(() => new Hll(precision)).toThrow(sketchError("bad_option", /10 to 18/));
    expect(() => Hll.encodeHashes(precision, new Uint32Array(0))).toThrow(sketchError("bad_option"));
  });

  test.each([
    [{}, /precision is 0/],
    [{ precision: 31, registers }, /precision is 31/],
    [{ precision: 14, tokens: [2, 1] }, /out of order/],
    [{ precision: 14, tokens: [1, 1] }, /out of order/],
    [{ precision: 14, tokens: [47 << 18] }, /impossible/],
    [{ precision: 14, tokens: [-5, 1, 46 << 18, (1 << 24) - 1, 1 << 24, 1 << 25] }, /impossible/],
    [{ precision: 10, tokens: Array.from({ length: 257 }, (_, i) => i) }, /too many/],
    [{ precision: 10, tokens: [1], registers }, /both/],
    [{ precision: 11, registers }, /1024 registers/],
    [{ precision: 10, registers: registers.with(9, 56 << 2) }, /register is impossible/],
    [{ precision: 10, registers, imported: true }, /Redis/],
    [{ precision: 14, imported: true }, /Redis/],
    [{ precision: 14, $unknowns: [Uint8Array.of(9 << 3, 1)] }, /doesn't know/],
  ])("damaged message %# is refused", (message, problem) => {
    expect(() => Hll.decode(pb.Hll.encode(message).finish())).toThrow(sketchError("damaged", problem));
  });

  test.each([3, 300])("a sketch of %i keys is refused wherever it is cut short", (count) => {
    const bytes = Hll.encodeHashes(10, randomHashes(1, count));
    for (let end = 0; end < bytes.length; end++) {
      expect(() => Hll.decode(bytes.subarray(0, end))).toThrow(sketchError("damaged"));
    }
  });

  test("changed bytes are refused, or are a sketch that works", () => {
    const samples = [0, 3, 100, 5000].map((count) => Hll.encodeHashes(10, randomHashes(1, count)));
    fc.assert(
      fc.property(damageTo(samples), (bytes) => {
        const sketch = unlessDamaged(() => Hll.decode(bytes));
        if (!sketch) return;
        const { count, lower, upper } = sketch.estimate();
        expect(0 <= lower && lower <= count && count <= upper).toBe(true);
        expect(stateOf(Hll.decode(sketch.encode()))).toBe(stateOf(sketch));
      }),
      { seed: 1, numRuns: 2000 },
    );
  });
});
