import { encodeDeltas, LIMITS } from "@sketchd/core";
import { Bitmap, idsOf } from "@sketchd/sketch";
import fc from "fast-check";
import { lookupHashes } from "./index.ts";
import { sketchOf } from "./testing/definitions.ts";
import { cellsOf, hexOf, listing, Rig } from "./testing/rig.ts";

const MAX = 2n ** 64n - 1n;
const listed = listing();
const sketch = { ...listed, type: { ...listed.type, keys: "ids" as const } };
const rig = new Rig(sketch);

/** The ids that an event with this JSON for its key gives. */
const folded = (json: string) => rig.lines(`{"id":${json}}`).hashes();

test.each([
  ["42", [42n]],
  ["42.0", [42n]],
  ["4.2e1", [42n]],
  ['"42"', [42n]],
  ['"\\u00342"', [42n]],
  ["-0", [0n]],
  ["1e19", [10n ** 19n]],
  ["18446744073709551615", [MAX]],
  ['[1, null, "4294967297"]', [1n, 4294967297n]],
  ["[9007199254740992, 9007199254740993]", [2n ** 53n, 2n ** 53n + 1n]],
])("%s is kept whole", (json, ids) => {
  expect(folded(json)).toEqual(hexOf(idsOf(ids)));
});

test.each([
  ...['"042"', '"00"', '""', '"+1"', '" 1"', '"-0"', '"42.0"', '"1e3"', '"ada"', '"４２"', "true", "{}"],
  ...["-1", "4.2", "1e20", "18446744073709551616", "99999999999999999999", '[1, "x"]'],
])("%s is a bad key", (json) => {
  const own = new Rig(sketch).lines(`{"id":${json}}`);
  expect([own.outcomes, own.hashes()]).toEqual([{ badKey: 1 }, []]);
});

test("events and lookups take just the texts that are the plain decimal of an id", () => {
  const decimal = fc
    .oneof(fc.bigInt(0n, MAX), fc.bigInt(MAX - 20n, MAX + 20n), fc.bigInt(0n, 10n ** 21n))
    .map(String);
  const text = fc
    .tuple(decimal, fc.nat(20), fc.nat(20), fc.constantFrom("", "", "0", "/", ":", "?", "a", "é", " "))
    .map(([digits, cut, at, stray]) => digits.slice(0, at) + stray + digits.slice(at + (cut % 2) * cut));
  fc.assert(
    fc.property(text, (key) => {
      const isId = /^\d+$/.test(key) && `${BigInt(key)}` === key && BigInt(key) <= MAX;
      const expected = isId ? hexOf(idsOf([BigInt(key)])) : [];
      expect(folded(JSON.stringify(key))).toEqual(expected);
      if (isId) expect(hexOf(lookupHashes(sketch, [], [key]))).toEqual(expected);
      else expect(() => lookupHashes(sketch, [], [key])).toThrow("a whole number from 0 to");
    }),
    { seed: 3, numRuns: 2000 },
  );
});

test("very many scattered ids of one cell travel in pieces that fit a delta", () => {
  const bitmap = sketchOf("bitmap");
  const ids = Array.from({ length: 100_000 }, (_, i) => (BigInt(i) * 0x9e3779b97f4a7c15n) & MAX);
  const deltas = new Rig(bitmap).lines(ids.map((id) => `{"id":${id}}`).join("\n")).folder.drain();
  const sizes = encodeDeltas([...deltas.values()].flat()).map(({ length }) => length);
  expect(Math.max(...sizes)).toBeLessThanOrEqual(LIMITS.recordBytes);
  const union = new Bitmap();
  for (const { state } of cellsOf(deltas, bitmap)) union.union(state);
  expect(Buffer.compare(union.encode(), Bitmap.encodeIds(idsOf(ids)))).toBe(0);
});
