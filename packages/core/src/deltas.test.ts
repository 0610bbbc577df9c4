import fc from "fast-check";
import { pb } from "@sketchd/proto";
import { decodeDelta, encodeDeltas } from "./deltas.ts";
import { LIMITS } from "./limits.ts";
import { emptyTally } from "./tally.ts";

const cell = fc.record({
  window: fc.integer({ min: -8.64e15, max: 8.64e15 }),
  group: fc.string({ unit: "grapheme" }),
  state: fc.constantFrom(1, 100, 16_400, 270_000).map((length) => Buffer.alloc(length, length)),
});
const described = ({ window, group, state }) => [window, group, state.length, state[0]];

test("cells are cut into deltas that fit a record, with none lost and each tally once", () => {
  fc.assert(
    fc.property(fc.array(fc.array(cell, { maxLength: 12 }), { maxLength: 4 }), (lists) => {
      const sketches = lists.map((cells, id) => ({
        id: `${id}`,
        type: "hll",
        cells,
        tally: { ...emptyTally(), added: 7 },
      }));
      const deltas = encodeDeltas("eu", sketches);
      for (const delta of deltas) expect(delta.length).toBeLessThanOrEqual(LIMITS.recordBytes);
      const decoded = deltas.flatMap((delta) => decodeDelta(delta, "it").sketches);
      for (const { id, cells } of sketches) {
        const parts = decoded.filter((each) => each.id === id);
        expect(parts.flatMap((part) => part.cells.map(described))).toEqual(cells.map(described));
        expect(parts.flatMap((part) => part.tally?.added ?? [])).toEqual([7]);
      }
    }),
    { seed: 1, numRuns: 50 },
  );
});

test.each([
  [
    pb.Delta.encode({ version: 2 }).finish(),
    "it has format version 2, and this release reads 1; upgrade sketchd",
  ],
  [new Uint8Array(), "it was not written by sketchd"],
  [Uint8Array.of(0x08, 0x01, 0x1a, 0x7f), "it is damaged"],
])("a delta that this release can't read is refused (%#)", (bytes, message) => {
  expect(() => decodeDelta(bytes, "it")).toThrow(message);
});
