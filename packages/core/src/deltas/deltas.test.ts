import { pb } from "@sketchd/proto";
import fc from "fast-check";
import { LIMITS } from "../limits.ts";
import { batchOfCell, CellBatchWriter, forEachCell } from "./cell-batch.ts";
import { decodeDelta, encodeDeltas } from "./deltas.ts";
import { emptyTally } from "./tally.ts";

const cell = fc.record({
  group: fc.string({ unit: "grapheme" }).map((value) => JSON.stringify([value])),
  state: fc.constantFrom(1, 100, 16_400, 270_000).map((length) => Buffer.alloc(length, length)),
});
const WINDOW = -8.64e15;

function runsOf(cells) {
  const writers = [];
  for (const { group, state } of cells) {
    if (writers.at(-1)?.isFull ?? true) writers.push(new CellBatchWriter(WINDOW));
    writers.at(-1).add(group, state);
  }
  return writers.map((writer) => writer.finish());
}

test("cells are cut into deltas that fit a record, with none lost and each tally once", () => {
  fc.assert(
    fc.property(fc.array(fc.array(cell, { maxLength: 12 }), { maxLength: 4 }), (lists) => {
      const sketches = lists.map((cells, id) => ({
        id: `${id}`,
        type: "hll",
        cells: runsOf(cells),
        tally: { ...emptyTally(), added: 7 },
      }));
      const deltas = encodeDeltas(sketches, "eu");
      for (const delta of deltas) expect(delta.length).toBeLessThanOrEqual(LIMITS.recordBytes);
      const decoded = deltas.flatMap((delta) => decodeDelta(delta, "it").sketches);
      for (const [id, cells] of lists.entries()) {
        const parts = decoded.filter((each) => each.id === `${id}`);
        const found = [];
        for (const run of parts.flatMap((part) => part.cells))
          forEachCell(run, (group, state) => found.push([run.window, group, state.length, state.at(-1)]));
        expect(found).toEqual(cells.map(({ group, state }) => [WINDOW, group, state.length, state[0]]));
        expect(parts.flatMap((part) => part.tally?.added ?? [])).toEqual([7]);
      }
    }),
    { seed: 1, numRuns: 50 },
  );
});

test.each([{ groups: "[]\n[]" }, { stateLengths: [1] }, { stateLengths: [3] }, { stateLengths: [1, 1] }])(
  "a run whose columns disagree is refused (%j)",
  (damage) => {
    const run = { ...batchOfCell(0, "[]", Uint8Array.of(1, 2)), ...damage };
    expect(() => forEachCell(run, () => {})).toThrow("don't match");
  },
);

test.each([
  [
    pb.Delta.encode({ version: 3 }).finish(),
    "it has format version 3, and this release reads 2; upgrade sketchd",
  ],
  [new Uint8Array(), "it was not written by sketchd"],
  [Uint8Array.of(0x08, 0x01, 0x1a, 0x7f), "it is damaged"],
])("a delta that this release can't read is refused (%#)", (bytes, message) => {
  expect(() => decodeDelta(bytes, "it")).toThrow(message);
});
