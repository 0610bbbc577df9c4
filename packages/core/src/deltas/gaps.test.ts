import fc from "fast-check";
import { mergeGaps, ownGap } from "./gaps.ts";

const gap = fc
  .tuple(
    fc.constantFrom("deleted", "recreated"),
    fc.option(fc.nat(500), { nil: -Infinity, freq: 30 }),
    fc.nat(5),
  )
  .map(([cause, from, length]) => ownGap(cause, from, Math.max(from, 0) + 1 + length, length));
const times = Array.from({ length: 510 }, (_, index) => index - 1);
const within = (gaps) => times.filter((time) => gaps.some(({ from, to }) => from <= time && time < to));

test("merging a few gaps covers the same times, in any order and however often", () => {
  fc.assert(
    fc.property(fc.array(gap, { maxLength: 16 }), (gaps) => {
      const merged = mergeGaps(gaps);
      expect(within(merged)).toEqual(within(gaps));
      expect(new Set(mergeGaps([...merged, ...gaps.toReversed()]))).toEqual(new Set(merged));
    }),
    { seed: 1 },
  );
});

test("many gaps become a bounded number that still cover every time", () => {
  fc.assert(
    fc.property(fc.array(gap, { minLength: 100, maxLength: 200 }), (gaps) => {
      const merged = mergeGaps(gaps);
      expect(merged.length).toBeLessThanOrEqual(32);
      const covered = new Set(within(merged));
      expect(within(gaps).filter((time) => !covered.has(time))).toEqual([]);
    }),
    { seed: 1, numRuns: 20 },
  );
});
