import { pb } from "@sketchd/proto";
import fc from "fast-check";
import { Bloom, hashKeys, Hll, readBloom, writePieces } from "../index.ts";
import { damageTo, fingerprint, sketchError, unlessDamaged } from "../testing/bytes.ts";
import { bloomBitsOf, fromHashes } from "../testing/oracles.ts";
import { numberedKeys, randomHashes } from "../testing/random.ts";
import { addAsDelta, countPresent } from "../testing/trials.ts";

const OPTIONS = { capacity: 100, errorRate: 0.01 };
const encoded = (hashes, options = OPTIONS) => addAsDelta(new Bloom(options), options, hashes).encode();

test.each([0.01, 1e-9])(
  "a layer has just the bits that the oracle gives its keys, at rate %d",
  (errorRate) => {
    const hashes = randomHashes(1, 1200);
    const [layer] = pb.Bloom.decode(encoded(hashes, { capacity: 5000, errorRate })).layers;
    const expected = new Uint8Array(layer.bits.length);
    const shape = { ...layer, level: 0, blocks: layer.bits.length / 64 };
    for (const bit of fromHashes(hashes).flatMap((hash) => bloomBitsOf(hash, shape)))
      expected[bit >> 3] |= 1 << (bit & 7);
    expect(fingerprint(layer.bits)).toBe(fingerprint(expected));
  },
);

// Stored cells depend on where keys fall. A change in sizing alone also shows here, and is harmless.
test("the bytes of known keys are pinned", () => {
  const states = [500, 50_000].map((count) => fingerprint(encoded(hashKeys(numberedKeys("key", count)))));
  expect(states).toMatchInlineSnapshot(`
   [
     "509c64018e7492ab",
     "6c1196a6b472a706",
   ]
  `);
});

test.each([0, 10, 30_000])("%i keys survive unaligned bytes, of which no view is kept", (count) => {
  const hashes = randomHashes(1, count);
  const original = encoded(hashes);
  const bytes = Buffer.concat([Buffer.of(0), original]).subarray(1);
  const filter = Bloom.decode(bytes);
  bytes.fill(0);
  expect(countPresent(filter, hashes)).toBe(count);
  expect(fingerprint(filter.encode())).toBe(fingerprint(original));
});

test("the order and repeats of a delta don't outlast decoding", () => {
  const [plain, repeated] = [
    ["a", "b"],
    ["b", "a", "b"],
  ].map((keys) => Bloom.decode(Bloom.encodeHashes(OPTIONS, hashKeys(keys))));
  expect(fingerprint(repeated.encode())).toBe(fingerprint(plain.encode()));
});

test("pieces, in any order and repeated, unite to the whole", () => {
  const sizes = [fc.constantFrom(10, 900, 30_000), fc.integer({ min: 500, max: 40_000 })] as const;
  fc.assert(
    fc.property(...sizes, (count, pieceBytes) => {
      const whole = Bloom.decode(encoded(randomHashes(count, count)));
      const pieces = [...writePieces(readBloom(whole.encode()), pieceBytes)];
      expect(Math.max(...pieces.map(({ length }) => length))).toBeLessThan(pieceBytes + 200);
      const united = new Bloom(OPTIONS);
      for (const piece of [...pieces.toReversed(), ...pieces]) united.union(piece);
      expect(fingerprint(united.encode())).toBe(fingerprint(whole.encode()));
      expect(united.measuredErrorRate()).toBeCloseTo(whole.measuredErrorRate(), 12);
    }),
    { seed: 1, numRuns: 30 },
  );
});

describe("damaged bytes", () => {
  const layer = { lineage: "h", level: 0, blocksPerKey: 1, bits: new Uint8Array(16_384) };
  const messageWith = (fields) => pb.Bloom.encode({ ...OPTIONS, ...fields }).finish();

  test.each([
    [{ errorRate: 2 }, /errorRate/],
    [{ capacity: 0 }, /capacity/],
    [{ hashes: new Uint8Array(12) }, /hash is cut short/],
    [{ layers: [{ ...layer, bits: new Uint8Array(0) }] }, /0 bytes/],
    [{ layers: [{ ...layer, bits: new Uint8Array(16_385) }] }, /16385 bytes/],
    [{ layers: [{ ...layer, blocksPerKey: 0 }] }, /0 blocks a key/],
    [{ layers: [{ ...layer, blocksPerKey: 1e9 }] }, /blocks a key/],
    [{ layers: [{ ...layer, level: 1e9 }] }, /level/],
    [{ layers: [{ ...layer, $unknowns: [Uint8Array.of(9 << 3, 1)] }] }, /doesn't know/],
    [{ layers: [{ ...layer, blocks: 300, firstBlock: 45 }] }, /from block 45/],
    [{ layers: [{ ...layer, blocks: 2 ** 31 }] }, /2147483648 blocks/],
    [{ layers: [layer, layer] }, /twice/],
  ])("message %# is refused", (fields, problem) => {
    expect(() => Bloom.decode(messageWith(fields))).toThrow(sketchError("damaged", problem));
  });

  test("a filter that claims more bytes than it has is refused", () => {
    const twoGigabytes = [0xff, 0xff, 0xff, 0xff, 0x07];
    const bytes = Uint8Array.of((6 << 3) | 2, 6, (3 << 3) | 2, ...twoGigabytes, ...messageWith({}));
    expect(() => Bloom.decode(bytes)).toThrow(sketchError("damaged", /cut short/));
  });

  test("a filter is refused wherever it is cut short", () => {
    const bytes = encoded(randomHashes(1, 5));
    for (let end = 0; end < bytes.length; end++) {
      expect(() => Bloom.decode(bytes.subarray(0, end))).toThrow(sketchError("damaged"));
    }
  });

  test("neither kind of sketch passes for the other", () => {
    expect(() => Bloom.decode(new Hll().encode())).toThrow(sketchError("damaged"));
    expect(() => Hll.decode(messageWith({}))).toThrow(sketchError("damaged"));
  });

  test("a layer of all ones reports that it is always wrong", () => {
    const bits = new Uint8Array(16_384).fill(0xff);
    expect(Bloom.decode(messageWith({ layers: [{ ...layer, bits }] })).measuredErrorRate()).toBeCloseTo(1, 2);
  });

  test("changed bytes are refused, or are a filter that works", () => {
    fc.assert(
      fc.property(damageTo([0, 5, 2000].map((count) => encoded(randomHashes(1, count)))), (bytes) => {
        const filter = unlessDamaged(() => Bloom.decode(bytes));
        if (!filter) return;
        filter.add("key", "trial");
        expect(Bloom.decode(filter.encode()).has("key")).toBe(true);
        expect(filter.measuredErrorRate()).toBeLessThanOrEqual(1);
      }),
      { seed: 1, numRuns: 1000 },
    );
  });
});
