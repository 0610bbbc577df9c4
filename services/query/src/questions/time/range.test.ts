import fc from "fast-check";
import { HOUR, sketchOf } from "../../testing/sketches.ts";
import { cover, describeRange } from "./range.ts";

const hourly = sketchOf({ window: "1h" });

test("a range becomes the fewest whole windows that hold it", () => {
  const property = fc.property(fc.integer(), fc.integer({ min: 1 }), (from, length) => {
    const to = from + length;
    const range = cover(hourly, { from, to }, -Infinity);
    expect([range.from / HOUR, range.to / HOUR].every(Number.isInteger)).toBe(true);
    for (const slack of [from - range.from, range.to - to]) {
      expect(slack).toBeGreaterThanOrEqual(0);
      expect(slack).toBeLessThan(HOUR);
    }
  });
  fc.assert(property, { seed: 1 });
});

test("an empty range stays empty, and a reversed one is refused", () => {
  expect(cover(hourly, { from: HOUR + 5, to: HOUR + 5 }, -Infinity)).toEqual({ from: HOUR, to: HOUR });
  expect(() => cover(hourly, { from: 2, to: 1 }, -Infinity)).toThrow("is after to");
});

test("nothing before the horizon is covered", () => {
  expect(cover(hourly, { from: 0 }, 5 * HOUR)).toEqual({ from: 5 * HOUR, to: Infinity });
  expect(cover(hourly, { from: 0, to: HOUR }, 5 * HOUR)).toEqual({ from: 5 * HOUR, to: 5 * HOUR });
});

test("a bound that was left out is echoed as null", () => {
  const bounds = { to: 6.5 * HOUR };
  expect(describeRange(bounds, cover(hourly, bounds, HOUR))).toEqual({
    from: null,
    to: "1970-01-01T07:00:00.000Z",
  });
});

test("a sketch with no window takes no range", () => {
  expect(cover(sketchOf(), {}, -Infinity)).toEqual({ from: -Infinity, to: Infinity });
  expect(() => cover(sketchOf(), { from: 0 }, -Infinity)).toThrow("has no window");
});
