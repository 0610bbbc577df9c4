import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { compressFrameSync } from "lz4-napi";
import { compressSync } from "snappy";
import { CODECS, decompress, DECOMPRESSED_BYTES_MAX, loadZstd } from "./codecs.ts";

beforeAll(loadZstd);

/** A zstd frame of blocks that each repeat one byte 128 Ki times (RFC 8878, section 3.1.1.2). */
function zstdOfZeros(size: number) {
  const blocks = Math.ceil(size / 2 ** 17);
  const block = (at: number) => [at === blocks - 1 ? 0b011 : 0b010, 0, 0x10, 0];
  return Buffer.from([0x28, 0xb5, 0x2f, 0xfd, 0, 0x38, ...[...Array(blocks).keys()].flatMap(block)]);
}

const zeros = {
  gzip: (size: number) => gzipSync(Buffer.alloc(size), { level: 1 }),
  snappy: (size: number) => compressSync(Buffer.alloc(size)),
  lz4: (size: number) =>
    compressFrameSync(Buffer.alloc(size), { blockChecksums: true, contentChecksum: true }),
  zstd: zstdOfZeros,
};

describe.each(["gzip", "snappy", "lz4", "zstd"] as const)("%s", (name) => {
  test("decompresses a batch, and refuses one that would pass the bound", () => {
    expect(Buffer.alloc(2 ** 20).equals(decompress(CODECS[name], zeros[name](2 ** 20)))).toBe(true);
    expect(() => decompress(CODECS[name], zeros[name](DECOMPRESSED_BYTES_MAX + 1))).toThrow(
      `${DECOMPRESSED_BYTES_MAX}`,
    );
  });

  test("throws at a batch that is cut short, and works afterwards", () => {
    const compressed = zeros[name](2 ** 18);
    fc.assert(
      fc.property(fc.integer({ min: 1, max: compressed.length - 1 }), (length) => {
        expect(() => decompress(CODECS[name], compressed.subarray(0, length))).toThrow();
      }),
      { seed: 1, numRuns: 30 },
    );
    expect(decompress(CODECS[name], compressed).length).toBe(2 ** 18);
  });

  test("throws at bytes of another format", () => {
    expect(() => decompress(CODECS[name], Buffer.from("these bytes were never compressed"))).toThrow();
  });
});

test("names a compression type that it doesn't know", () => {
  expect(() => decompress(5, Buffer.from("x"))).toThrow("compression type 5");
});
