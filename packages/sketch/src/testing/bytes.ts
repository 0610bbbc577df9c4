import { createHash } from "node:crypto";
import fc from "fast-check";

/** Stands in for the bytes in comparisons, which jest makes one element at a time. */
export function fingerprint(bytes: Uint8Array): string {
  return createHash("sha256").update(bytes).digest("hex").slice(0, 16);
}

export function sketchError(code: string, message: RegExp = /./) {
  return expect.objectContaining({ name: "SketchError", code, message: expect.stringMatching(message) });
}

/** One of the samples with a few bytes changed, mostly near the ends where the headers are, and perhaps cut short. */
export function damageTo(samples: Uint8Array[]) {
  const index = fc.oneof(fc.integer({ min: -24, max: 24 }), fc.nat());
  const edits = fc.array(fc.tuple(index, fc.nat(255)), { minLength: 1, maxLength: 3 });
  return fc
    .tuple(fc.nat(samples.length - 1), edits, fc.nat(), fc.nat(4))
    .map(([which, changes, end, cut]) => {
      const bytes = new Uint8Array(samples[which]);
      for (const [at, value] of changes) bytes[((at % bytes.length) + bytes.length) % bytes.length] = value;
      return cut === 0 ? bytes.subarray(0, end % bytes.length) : bytes;
    });
}

/** What `read` returns, or nothing if it refused the bytes as damaged. Any other error fails the test. */
export function unlessDamaged<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    expect(error).toEqual(sketchError("damaged"));
    return undefined;
  }
}
