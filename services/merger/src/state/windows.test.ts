import fc from "fast-check";
import { pb } from "@sketchd/proto";
import { RowKeys } from "./rows.ts";
import { Windows } from "./windows.ts";

const keys = new RowKeys("id");
const time = fc.integer({ min: -30, max: 30 });

test("windows that come in any order behave as a map does, and a reader's run never changes", () => {
  const step = fc.tuple(fc.constantFrom("note", "note", "note", "count", "expire", "read"), time, time);
  fc.assert(
    fc.property(fc.array(step, { size: "+2", maxLength: 200 }), (steps) => {
      const windows = new Windows(keys, -Infinity);
      const model = new Map();
      const runs = [];
      for (const [action, at, to] of steps) {
        if (action === "note" && at >= windows.horizon) {
          windows.noteChange(at);
          model.set(at, model.get(at) ?? 0);
        } else if (action === "count") {
          windows.countStoredCells(at, 1);
          if (model.has(at)) model.set(at, model.get(at) + 1);
        } else if (action === "expire" && at - 20 > windows.horizon) {
          windows.expire(at - 20);
          for (const window of model.keys()) if (window < at - 20) model.delete(window);
        } else if (action === "read") {
          const expected = [...model.keys()].filter((each) => each >= at && each < to).sort((a, b) => a - b);
          const run = windows.between(at, to);
          runs.push([run, expected]);
          expect(windows.storedCellsIn(run)).toBe(expected.reduce((sum, each) => sum + model.get(each), 0));
        }
        if (action === "read")
          expect(windows.before(at) ?? -Infinity).toBe(
            Math.max(...[...model.keys()].filter((each) => each < at)),
          );
        expect(windows.has(to)).toBe(model.has(to));
      }
      for (const [run, expected] of runs) expect([...run]).toEqual(expected);
      const rows = Array.from(windows.snapshot().atomic, ([key, row]) => [
        keys.windowOf(key),
        pb.WindowState.decode(row).cells,
      ]);
      expect(new Map(rows)).toEqual(model);
    }),
  );
});

test("a million windows that come newest first take at most 16 bytes each, and nothing once they expire", () => {
  const windows = new Windows(keys, -Infinity);
  for (let second = 1e6; second > 0; second--) {
    windows.noteChange(1000 * second);
    if (second % 10_000 === 1) windows.snapshot();
  }
  expect(windows.between(0, Infinity).every((window, index) => window === 1000 * (index + 1))).toBe(true);
  expect(windows.indexBytes / 1e6).toBeGreaterThanOrEqual(12);
  expect(windows.indexBytes / 1e6).toBeLessThanOrEqual(16);
  windows.expire(Infinity);
  expect(windows.indexBytes + windows.dirtyBytes).toBe(0);
});
