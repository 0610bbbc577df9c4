import fc from "fast-check";
import { compressFrameSync } from "lz4-napi";
import { decompressLz4 } from "./lz4.ts";

const decompress = (frame: Buffer) => Buffer.from(decompressLz4(frame, () => {}));

/** Bytes that repeat at every distance, and some that don't compress at all. */
const texts = fc
  .array(fc.tuple(fc.uint8Array({ minLength: 1, maxLength: 400, size: "max" }), fc.nat(400)), {
    maxLength: 12,
  })
  .map((parts) => Buffer.concat(parts.map(([unit, more]) => Buffer.alloc(unit.length + more ** 2, unit))));

/** A frame with blocks of 64 KB that may refer to earlier ones. */
function frameOf(...blocks: number[][]) {
  const sized = blocks.flatMap((block) => [block.length, 0, 0, 0, ...block]);
  return Buffer.from([0x04, 0x22, 0x4d, 0x18, 0x40, 0x40, 0xc0, ...sized, 0, 0, 0, 0]);
}

test("decompresses what lz4_flex compressed", () => {
  fc.assert(
    fc.property(texts, fc.boolean(), fc.boolean(), (text, blockChecksums, contentChecksum) =>
      decompress(compressFrameSync(text, { blockChecksums, contentChecksum })).equals(text),
    ),
    { seed: 1 },
  );
});

test("a match may reach into an earlier block, but not before the first", () => {
  const abcd = [0x40, ...Buffer.from("abcd")];
  expect(`${decompress(frameOf(abcd, [0x02, 4, 0, 0x10, 33]))}`).toBe("abcdabcdab!");
  for (const distance of [0, 5])
    expect(() => decompress(frameOf(abcd, [0x02, distance, 0, 0x10, 33]))).toThrow("not valid LZ4");
});

test("a short match in the middle of a block is checked too", () => {
  const [first, last] = [0, 1].map((from) => Array.from({ length: 20 }, (_, at) => 20 * from + at));
  const frameWith = (distance) => frameOf([0xf0, 5, ...first], [0x00, distance, 0, 0xf0, 5, ...last]);
  expect([...decompress(frameWith(20))]).toEqual([...first, 0, 1, 2, 3, ...last]);
  expect(() => decompress(frameWith(21))).toThrow("not valid LZ4");
});

test("short sequences of every length are decompressed, but never past the block's size", () => {
  const words = Array.from({ length: 45 }, (_, size) => `${size * 7919} `.padEnd(size, `${7 ** size}`));
  const picks = fc.sample(fc.noBias(fc.nat(words.length - 1)), { seed: 1, numRuns: 9000 });
  const text = Buffer.from(picks.map((pick, at) => words[pick] + `${at}`.slice(at % 5)).join(""));
  const frame = compressFrameSync(text);
  expect(decompress(frame).equals(text)).toBe(true);
  // The frame now says that its blocks give at most 64 KB.
  expect(() => decompress(frame.fill(0x40, 5, 6))).toThrow("not valid LZ4");
});

test.each([
  ["has fewer literals than it says", [0x50, 1, 2]],
  ["ends in a match", [0x10, 1, 1, 0]],
  ["ends within a distance", [0x10, 1, 1]],
  ["ends within a length", [0xf0, 255, 255]],
])("refuses a block that %s", (_what, block) => {
  expect(() => decompress(frameOf(block))).toThrow("not valid LZ4");
});

test("a damaged frame never gives more than its bound, nor bytes of an earlier frame", () => {
  const secret = compressFrameSync(Buffer.alloc(100_000, 0xaa));
  const sound = compressFrameSync(
    Buffer.from(Array.from({ length: 300 }, (_, i) => `event ${i % 70};`).join("")),
  );
  const byte = fc.nat(255).filter((value) => value !== 0xaa);
  fc.assert(
    fc.property(
      fc.array(fc.tuple(fc.nat(sound.length - 1), byte), { minLength: 1, maxLength: 3 }),
      (hits) => {
        const frame = Buffer.from(sound);
        for (const [at, value] of hits) frame[at] = value;
        decompress(secret);
        let [bound, result] = [0, new Uint8Array()];
        try {
          result = decompressLz4(frame, (bytes) => (bound = bytes));
        } catch (error) {
          expect(error.message).toMatch(/not valid LZ4|out of range/);
        }
        expect(result.length).toBeLessThanOrEqual(bound);
        expect(Buffer.from(result).includes(Buffer.of(0xaa, 0xaa))).toBe(false);
      },
    ),
    { seed: 1, numRuns: 500 },
  );
});
