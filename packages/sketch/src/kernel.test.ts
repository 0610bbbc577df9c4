import fc from "fast-check";
import { hashKeys } from "./hash.ts";
import {
  areRegistersLegal,
  countBits,
  orBits,
  sortDistinct,
  sortingSpace,
  unionRegisters,
} from "./kernel.ts";
import { fingerprint } from "./testing/bytes.ts";
import { fromHashes, murmur64, ranksOf, registerOf } from "./testing/oracles.ts";
import { randomHashes } from "./testing/random.ts";

const ALL_BYTES = Array.from({ length: 256 }, (_, byte) => byte);
const isLegal = (register) => register >> 2 <= 55 && registerOf(ranksOf(register)) === register;

test("hashes bytes, and strings as their UTF-8, as MurmurHash64A does", () => {
  const key = fc.oneof(fc.uint8Array({ maxLength: 70, size: "max" }), fc.string({ unit: "binary" }));
  fc.assert(
    fc.property(fc.array(key), (keys) => {
      expect(fromHashes(hashKeys(keys))).toEqual(keys.map((each) => murmur64(Buffer.from(each))));
    }),
    { seed: 1 },
  );
});

test("a key larger than the kernel's memory is hashed whole", () => {
  const keys = ["a", "€".repeat(200_001), "b"];
  expect(fromHashes(hashKeys(keys))).toEqual(keys.map((key) => murmur64(Buffer.from(key))));
});

test("sorts and drops repeats, for short lists and long", () => {
  const value = fc.oneof(fc.integer(), fc.integer({ min: -9, max: 9 }));
  fc.assert(
    fc.property(fc.array(value, { maxLength: 150, size: "max" }), (values) => {
      const space = sortingSpace(values.length);
      space.set(values);
      const sorted = [...space.subarray(0, sortDistinct(values.length))];
      expect(sorted).toEqual([...new Set(values)].sort((a, b) => a - b));
    }),
    { seed: 1 },
  );
});

test.each([
  ["random", (word) => word | 0],
  ["that share their top halves", (word) => (word & 0x8000ffff) | 0],
  ["that repeat", (word) => (word & 0xc0030007) | 0],
])("sorts long lists of values: %s", (_, valueOf) => {
  for (const count of [32, 34, 1000, 150_000]) {
    const values = Int32Array.from(randomHashes(count, count / 2), valueOf);
    const space = sortingSpace(count);
    space.set(values);
    const sorted = space.slice(0, sortDistinct(count));
    expect(fingerprint(new Uint8Array(sorted.buffer))).toBe(
      fingerprint(new Uint8Array(Int32Array.from(new Set(values)).sort().buffer)),
    );
  }
});

test("the union of every pair of registers holds the ranks of both", () => {
  const legal = ALL_BYTES.filter(isLegal);
  for (const register of legal) {
    const others = Uint8Array.from(ALL_BYTES, (i) => legal[i % legal.length]);
    const target = new Uint8Array(256).fill(register);
    unionRegisters(target, others);
    expect([...target]).toEqual(
      [...others].map((other) => registerOf([...ranksOf(register), ...ranksOf(other)])),
    );
  }
});

test("a register is legal just if some ranks make it", () => {
  const accepted = ALL_BYTES.filter((byte) => {
    const registers = new Uint8Array(64);
    registers[byte % 64] = byte;
    return areRegistersLegal(registers, 55);
  });
  expect(accepted).toEqual(ALL_BYTES.filter(isLegal));
});

test.each([64, 65_536, 150_016])("ORs and counts %i bytes of bits", (length) => {
  const [target, source] = [1, 2].map((seed) => new Uint8Array(randomHashes(seed, length / 8).buffer));
  const expected = target.map((byte, i) => byte | source[i]);
  orBits(target, source);
  expect(fingerprint(target)).toBe(fingerprint(expected));
  expect(countBits(target)).toBe(
    expected.reduce((sum, byte) => sum + byte.toString(2).replaceAll("0", "").length, 0),
  );
});
