import { pb } from "@sketchd/proto";
import fc from "fast-check";
import { arrangeRows, combineRows } from "./rows.ts";

const row = (group, span, count) => ({ group, span, count, lower: count, upper: count });
const brief = (rows) => rows.map(({ group, span, count }) => `${span}:${group}=${count}`).join(" ");
const arrange = (rows, options) =>
  arrangeRows(rows, {
    spans: 1,
    grouped: true,
    top: undefined,
    trimStart: false,
    trimEnd: false,
    ...options,
  });

/** In these tests a state is a list of keys, one byte each. */
function countBytes(states) {
  const count = new Set(states.flatMap((state) => [...state])).size;
  return { count, lower: count, upper: count };
}

test("rows come by span, then by count, then by group", () => {
  const rows = [row("b", 1, 1), row("b", 0, 2), row("c", 0, 5), row("a", 0, 2)];
  expect(brief(arrange(rows, { spans: 2 }))).toBe("0:c=5 0:a=2 0:b=2 1:b=1 1:a=0 1:c=0");
});

test("top keeps the largest of each span, and zeros fill a span only that far", () => {
  const rows = [row("a", 0, 1), row("b", 0, 2), row("c", 0, 3), row("d", 2, 9)];
  expect(brief(arrange(rows, { spans: 3, top: 2 }))).toBe("0:c=3 0:b=2 1:b=0 1:c=0 2:d=9 2:b=0");
});

test("empty spans are trimmed only at open ends", () => {
  const rows = [row("[]", 1, 4), row("[]", 3, 5)];
  const counts = (options) =>
    arrange(rows, { spans: 5, grouped: false, ...options }).map(({ count }) => count);
  expect(counts({})).toEqual([0, 4, 0, 5, 0]);
  expect(counts({ trimStart: true })).toEqual([4, 0, 5, 0]);
  expect(counts({ trimEnd: true })).toEqual([0, 4, 0, 5]);
  expect(arrange([], { spans: 5, grouped: false, trimEnd: true })).toEqual([]);
});

test("zero rows count towards the limit", () => {
  const rows = Array.from({ length: 101 }, (_, group) => row(`g${group}`, 0, 1));
  expect(arrange(rows.slice(1), { spans: 100 })).toHaveLength(10_000);
  expect(() => arrange(rows, { spans: 100 })).toThrow("more than 10000 rows");
});

test("how cells are spread over shards changes no row", async () => {
  const cell = fc.record({
    shard: fc.nat(3),
    group: fc.constantFrom('["a"]', '["b"]', "[null]"),
    span: fc.nat(11),
    state: fc.uint8Array({ minLength: 1, max: 20 }),
  });
  const property = fc.asyncProperty(fc.array(cell, { size: "medium" }), async (cells) => {
    const results = [0, 1, 2, 3].map(
      (shard) =>
        new pb.ShardResult({
          rows: cells.filter((each) => each.shard === shard).map((each) => new pb.Row(each)),
        }),
    );
    const rows = await combineRows(results, countBytes, undefined);
    expect(rows).toHaveLength(new Set(cells.map(({ group, span }) => `${group} ${span}`)).size);
    for (const { group, span, count } of rows) {
      const states = cells
        .filter((each) => each.group === group && each.span === span)
        .map(({ state }) => state);
      expect(count).toBe(countBytes(states).count);
    }
  });
  await fc.assert(property, { seed: 3 });
});
