import fc from "fast-check";
import { RoaringBitmap32, roaringLibraryInitialize } from "roaring-wasm";
import { Bitmap, Hll, idsOf } from "../index.ts";
import { damageTo, fingerprint, sketchError, unlessDamaged } from "../testing/bytes.ts";
import { randomHashes } from "../testing/random.ts";

const MAX = 2n ** 64n - 1n;
const seeded = (numRuns: number) => ({ seed: 5, numRuns });

const stride = (start: bigint, count: number, step = 1) =>
  Array.from({ length: count }, (_, i) => (start + BigInt(i * step)) & MAX);

/** Ranges of ids that overlap, on both sides of the edges of containers, buckets and signs, as lists and as bitsets. */
const range = fc
  .tuple(
    fc.constantFrom(0n, 2n ** 16n, 2n ** 31n, 2n ** 32n, 2n ** 53n, 2n ** 63n),
    fc.constantFrom(0n, 3n, 4000n),
    fc.constantFrom(1, 2, 40, 700, 4096, 4097, 6000),
    fc.constantFrom(1, 2, 7, 65_536, 2 ** 32 + 1),
  )
  .map(([edge, back, count, step]) => stride(edge - back, count, step));
const scattered = fc.array(fc.bigInt(0n, MAX));
const someIds = fc.array(fc.oneof(range, range, scattered), { maxLength: 3 }).map((lists) => lists.flat());

function bitmapOf(ids: Iterable<bigint>): Bitmap {
  return Bitmap.decode(Bitmap.encodeIds(idsOf([...ids])));
}

function unionOf(...parts: (Bitmap | Uint8Array)[]): Bitmap {
  const union = new Bitmap();
  for (const part of parts) union.union(part);
  return union;
}

const print = (bitmap: Bitmap) => fingerprint(bitmap.encode());
const lacking = (ids: bigint[], others: Set<bigint>) => ids.filter((id) => !others.has(id));

test("counts, lookups, unions, intersections and differences equal a plain Set's", () => {
  fc.assert(
    fc.property(someIds, someIds, (first, second) => {
      const [a, b] = [bitmapOf(first), unionOf(bitmapOf(second.slice(50)), bitmapOf(second.slice(0, 50)))];
      const theirs = new Set(second);
      const probes = [...first, ...second, ...first.map((id) => id ^ 1n)];
      const results: [Bitmap, bigint[]][] = [
        [a.intersection(b), first.filter((id) => theirs.has(id))],
        [unionOf(a, b), [...first, ...second]],
        [a.difference(b), lacking(first, theirs)],
        [a, first],
      ];
      for (const [bitmap, ids] of results) {
        const [set, present] = [new Set(ids), new Uint8Array(probes.length)];
        bitmap.markPresent(idsOf(probes), present);
        expect(probes.filter((id, i) => set.has(id) !== (present[i] === 1))).toEqual([]);
        expect(bitmap.count()).toBe(set.size);
        expect(print(bitmap)).toBe(print(bitmapOf(set)));
      }
    }),
    seeded(80),
  );
});

test("order, grouping and repeats of unions don't show in the bytes, and operands stay as they were", () => {
  fc.assert(
    fc.property(someIds, someIds, someIds, (...lists) => {
      const [a, b, c] = lists.map(bitmapOf);
      const before = [a, b, c].map(print);
      const unions = [unionOf(a, b, c), unionOf(c, unionOf(b.encode(), a)), unionOf(b, a, b, c, a.encode())];
      unions[0].union(unions[0]);
      expect(unions.map(print)).toEqual(Array(3).fill(print(bitmapOf(lists.flat()))));
      expect([a, b, c].map(print)).toEqual(before);
    }),
    seeded(60),
  );
});

test("pieces and branches hold every id once", () => {
  fc.assert(
    fc.property(someIds, (ids) => {
      const bitmap = bitmapOf(ids);
      const pieces = [...bitmap.encodePieces(500)];
      expect(pieces.filter(({ length }) => length > 500 + 8192 + 20)).toEqual([]);
      expect(print(unionOf(...pieces))).toBe(print(bitmap));

      for (let [depth, part, left] = [0, bitmap, ids]; depth < 12 && ids.length > 0; depth++) {
        const digitOf = (id) => Number((id >> BigInt(60 - 4 * depth)) & 15n);
        const [parts, branch] = [part.divide(depth), digitOf(ids[0])];
        expect([...parts.values()].reduce((sum, each) => sum + each.count(), 0)).toBe(part.count());
        expect(Bitmap.branchOf(...idsOf([ids[0]]), depth)).toBe(branch);
        [part, left] = [parts.get(branch), left.filter((id) => digitOf(id) === branch)];
        expect(print(part)).toBe(print(bitmapOf(left)));
      }
    }),
    seeded(30),
  );
});

test("ids are never narrowed, and none is outside 64 bits", () => {
  const bitmap = bitmapOf([1n, 4294967297n, 2n ** 53n, 2n ** 53n + 1n, MAX, 1n]);
  const has = (id) => bitmap.has(...idsOf([id]));
  expect([bitmap.count(), has(MAX), has(MAX - 1n)]).toEqual([5, true, false]);
  expect(idsOf([0, 2 ** 32 + 1, 2 ** 53 - 1])).toEqual(idsOf([0n, 2n ** 32n + 1n, 2n ** 53n - 1n]));
  for (const id of [-1, -1n, MAX + 1n]) expect(() => idsOf([id])).toThrow(sketchError("bad_option"));
});

test("a count is exact wherever it falls among additions and serializations", () => {
  const step = fc.tuple(
    fc.nat(300),
    fc.constantFrom(0, 1, 3, 20, 150),
    fc.constantFrom("count", "encode", ""),
  );
  fc.assert(
    fc.property(fc.array(step, { minLength: 20, maxLength: 40 }), (steps) => {
      const [bitmap, set] = [new Bitmap(), new Set<bigint>()];
      for (const [start, count, call] of steps) {
        const ids = stride(BigInt(start * 40_000), count, 40_000);
        for (const id of ids) set.add(id);
        bitmap.union(bitmapOf(ids).encode());
        if (call === "encode") bitmap.encode();
        if (call === "count") expect(bitmap.count()).toBe(set.size);
      }
    }),
    seeded(100),
  );
});

test.each([
  ["a key padded with a zero", "8000" + "0500"],
  ["a key of eight bytes", "8080808080808001" + "0500"],
  ["a key beyond 48 bits", "feffffffffff7f" + "0500" + "00" + "0500"],
  ["a padded key before a count", "810002" + "05000700"],
  ["a padded count", "018200" + "05000700"],
  ["a count of four bytes", "0182808000" + "05000700"],
  ["a count of one", "0101" + "0500"],
  ["a count of none", "0100"],
  ["a head that is cut short", "00" + "0500" + "80"],
])("%s is refused", (_, hex) => {
  const bytes = Buffer.concat([Buffer.of(0x4a, hex.length / 2), Buffer.from(`${hex}5001`, "hex")]);
  expect(() => Bitmap.decode(bytes)).toThrow("a container's head is malformed");
});

test("the stored bytes stay as they are", () => {
  const hex = Buffer.from(bitmapOf([7n, 131_073n, 5n]).encode()).toString("hex");
  expect(hex).toBe("4a09" + "010205000700" + "020100" + "5001");
});

test("a random id takes under 8 bytes, and an id in a row about a bit", () => {
  const random = new Bitmap();
  for (let seed = 0; seed < 50; seed++) random.addIds(randomHashes(seed, 4000));
  expect(random.byteLength / 200_000).toBeLessThan(8);
  expect(random.count()).toBe(200_000);
  expect(bitmapOf(stride(0n, 2 ** 18)).byteLength / 2 ** 18).toBeLessThan(0.13);
});

const samples = [[], [5n], [...stride(0n, 9, 3), MAX], [...stride(2n ** 40n, 4100), 7n]].map(bitmapOf);

test("damaged bytes are refused, or are the canonical serialization of some set", () => {
  fc.assert(
    fc.property(damageTo(samples.map((each) => each.encode())), (bytes) => {
      const target = bitmapOf([1n]);
      const bitmap = unlessDamaged(() => (target.union(bytes), Bitmap.decode(bytes)));
      if (bitmap) expect(print(Bitmap.fromRoaring(bitmap.toRoaring()))).toBe(print(bitmap));
      else expect(target.count()).toBe(1);
    }),
    seeded(2000),
  );
  const whole = samples[2].encode();
  for (const bytes of [new Hll().encode(), ...Array.from(whole, (_, end) => whole.subarray(0, end))])
    expect(() => Bitmap.decode(bytes)).toThrow(sketchError("damaged"));
});

describe("the portable format", () => {
  beforeAll(() => roaringLibraryInitialize());

  /** CRoaring writes each bucket. */
  function writtenByCRoaring(ids: bigint[], withRuns: boolean): Buffer {
    const highs = [...new Set(ids.map((id) => Number(id >> 32n)))].sort((a, b) => a - b);
    const lows = new Map(highs.map((high) => [high, []]));
    for (const id of ids) lows.get(Number(id >> 32n)).push(Number(id & 0xffffffffn));
    const buckets = highs.flatMap((high) => {
      const bucket = new RoaringBitmap32(lows.get(high));
      if (withRuns) bucket.runOptimize();
      else bucket.removeRunCompression();
      const bytes = bucket.serialize("portable");
      bucket.dispose();
      return [new Uint8Array(Uint32Array.of(high).buffer), bytes];
    });
    return Buffer.concat([new Uint8Array(Uint32Array.of(highs.length, 0).buffer), ...buckets]);
  }

  test("an export is what CRoaring writes, and what it writes with runs is read", () => {
    fc.assert(
      fc.property(someIds, (ids) => {
        const bitmap = bitmapOf(ids);
        expect(fingerprint(bitmap.toRoaring())).toBe(fingerprint(writtenByCRoaring(ids, false)));
        expect(print(Bitmap.fromRoaring(writtenByCRoaring(ids, true)))).toBe(print(bitmap));
      }),
      seeded(50),
    );
  });

  test("CRoaring reads an export's bucket", () => {
    const ids = [...stride(3n, 5000, 2), ...stride(2n ** 31n, 50, 70_000)];
    const bucket = RoaringBitmap32.deserialize(bitmapOf(ids).toRoaring().subarray(12), "portable");
    expect(bucket.toArray()).toEqual(ids.map(Number));
    bucket.dispose();
  });

  test("damaged bytes are refused, or give a sound bitmap", () => {
    const runs = [stride(9n, 300), [0n, 1n, 2n, 3n, 4n].flatMap((key) => stride(key << 16n, 20))];
    const values = [
      ...samples.map((each) => each.toRoaring()),
      ...runs.map((ids) => writtenByCRoaring(ids, true)),
    ];
    fc.assert(
      fc.property(damageTo(values), (bytes) => {
        const bitmap = unlessDamaged(() => Bitmap.fromRoaring(bytes));
        if (bitmap) expect(Bitmap.decode(bitmap.encode()).count()).toBe(bitmap.count());
      }),
      seeded(3000),
    );
    const whole = values.at(-1);
    for (const bytes of [
      Buffer.concat([whole, Buffer.of(0)]),
      ...Array.from(whole, (_, end) => whole.subarray(0, end)),
    ])
      expect(() => Bitmap.fromRoaring(bytes)).toThrow(sketchError("damaged"));
    expect(() => Bitmap.fromRoaring(whole.subarray(12))).toThrow("the 32-bit format");
  });

  // RoaringBitmap 1.3.0 wrote these, for the empty set and for 1, 2 and 3.
  test.each([
    ["Roaring64NavigableMap.serialize", "0000000000"],
    ["Roaring64NavigableMap.serialize", "0000000001000000003a300000010000000000020010000000010002000300"],
    ["Roaring64Bitmap.serialize", "00"],
    [
      "Roaring64Bitmap.serialize",
      "01010000000000000004000000000000000000000000000000000001000000fe0100000001020300000001000200030001000000000000000000000000000000",
    ],
    [
      "object serialization",
      "aced0005737200306f72672e726f6172696e676269746d61702e6c6f6e676c6f6e672e526f6172696e6736344e6176696761626c654d6170d33261d3f8728c740c00007870771f0000000001000000003a30000001000000000002001000000001000200030078",
    ],
  ])("Java's %s is named as the cause", (writer, hex) => {
    expect(() => Bitmap.fromRoaring(Buffer.from(hex, "hex"))).toThrow(
      `Java's ${writer}, which is not portable`,
    );
  });

  test("what Java's serializePortable writes is read, and is not blamed on Java if it is cut short", () => {
    const bytes = Buffer.from("0100000000000000000000003a300000010000000000020010000000010002000300", "hex");
    expect(Bitmap.fromRoaring(bytes).count()).toBe(3);
    for (let end = 1; end < bytes.length; end++)
      expect(() => Bitmap.fromRoaring(bytes.subarray(0, end))).toThrow(/cut short|more buckets/);
  });

  test("neither reading nor writing goes past the size allowed", () => {
    const runs = writtenByCRoaring(stride(0n, 200_000), true);
    expect(() => Bitmap.fromRoaring(runs, 10_000)).toThrow(sketchError("too_large"));
    expect(() => Bitmap.fromRoaring(runs).toRoaring(10_000)).toThrow(sketchError("too_large"));
  });
});
