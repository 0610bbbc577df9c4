import { sketchType } from "@sketchd/core";
import fc from "fast-check";
import { hllOf, range } from "../../testing/shard.ts";
import { PackedUnions } from "./packed-unions.ts";

const hll = sketchType("hll");

test("each group and the total have the bytes of their keys, however the parts came and whenever they were read", () => {
  const part = fc.record({
    group: fc.constantFrom("a", "b", "c", "é"),
    from: fc.nat(300),
    count: fc.oneof({ arbitrary: fc.nat(12), weight: 20 }, fc.constantFrom(125, 5000)),
    isDecoded: fc.oneof({ arbitrary: fc.constant(false), weight: 20 }, fc.constant(true)),
  });
  const steps = fc.array(fc.oneof({ arbitrary: part, weight: 30 }, fc.constant("read")), {
    size: "large",
    maxLength: 120,
  });
  fc.assert(
    fc.property(steps, (steps) => {
      const [unions, keysByGroup] = [new PackedUnions(hll), new Map()];
      const hexOf = (bytes) => Buffer.from(bytes).toString("hex");
      for (const step of [...steps, "read"]) {
        if (step === "read") {
          expect([...unions].map(([group, state]) => [group, hexOf(state.encode())])).toEqual(
            [...keysByGroup].map(([group, keys]) => [group, hexOf(hllOf(keys))]),
          );
          if (keysByGroup.size > 0)
            expect(hexOf(unions.total().encode())).toBe(hexOf(hllOf([...keysByGroup.values()].flat())));
          continue;
        }
        const keys = range(step.from, step.from + step.count).map(String);
        const bytes = hllOf(keys);
        unions.add(step.group, step.isDecoded ? hll.decode(bytes) : bytes);
        // As when a fetch is freed.
        bytes.fill(0);
        keysByGroup.set(step.group, [...(keysByGroup.get(step.group) ?? []), ...keys]);
      }
    }),
    { seed: 1, numRuns: 60 },
  );
});

test("a damaged part is refused as it comes, and not at some later read", () => {
  const unions = new PackedUnions(hll);
  expect(() => unions.add("a", hllOf(["key"]).subarray(1))).toThrow(/HLL sketch/);
  expect(unions.size).toBe(0);
});

test("the same keys again and again take no more memory", () => {
  const unions = new PackedUnions(hll);
  for (let times = 0; times < 10_000; times++) unions.add("a", hllOf(["key"]));
  expect(unions.byteLength).toBeLessThan(2000);
});
