import fc from "fast-check";
import { parseStep } from "../../../questions/time/steps.ts";
import { durationMs, durationText, stepFor, STEPS_MAX } from "./ranges.ts";

test("a step is of whole windows, keeps a chart's points few, and is one that the API reads", () => {
  const windows = fc
    .tuple(fc.integer({ min: 1, max: 90 }), fc.constantFrom("s", "m", "h", "d"))
    .map((parts) => durationMs(parts.join("")));
  fc.assert(
    fc.property(windows, fc.integer({ min: 0, max: durationMs("36500d") }), (windowMs, spanMs) => {
      const stepMs = stepFor(windowMs, spanMs);
      expect(stepMs % windowMs).toBe(0);
      expect(spanMs / stepMs).toBeLessThanOrEqual(STEPS_MAX);
      const { unit, size } = parseStep(durationText(stepMs));
      expect(durationMs(`${size}${unit}`)).toBe(stepMs);
    }),
    { seed: 1 },
  );
});
