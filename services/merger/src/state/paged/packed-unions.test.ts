import { CellBatchWriter, sketchType } from "@sketchd/core";
import fc from "fast-check";
import { hllOf, range } from "../../testing/shard.ts";
import { encoded } from "../unions.ts";
import { PackedUnions } from "./packed-unions.ts";

const hll = sketchType("hll");

test("each group and the total have the bytes of their keys, however the parts came and whenever they were read", () => {
  const part = fc.record({
    group: fc.constantFrom("a", "b", "c", "é"),
    from: fc.nat(300),
    count: fc.oneof({ arbitrary: fc.nat(12), weight: 20 }, fc.constantFrom(125, 250, 5000)),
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
          expect([...unions.groups()].map((group) => [group, hexOf(encoded(unions.get(group)))])).toEqual(
            [...keysByGroup].map(([group, keys]) => [group, hexOf(hllOf(keys))]),
          );
          expect(unions.get("absent")).toBeUndefined();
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

test("batches of many small cells give each group, and the total, the bytes of their keys", () => {
  const batch = fc.record({
    first: fc.nat(500),
    groups: fc.nat(600),
    keyCount: fc.integer({ min: 1, max: 40 }),
  });
  fc.assert(
    fc.property(fc.array(batch, { minLength: 1 }), fc.constantFrom(50, 4096, 4097, 1e6), (batches, users) => {
      const [unions, keysByGroup] = [new PackedUnions(hll), new Map()];
      let user = 0;
      for (const { first, groups, keyCount } of batches) {
        const writer = new CellBatchWriter(0);
        for (const group of range(first, first + groups + 1).map((n) => `["${"é😀".repeat(n % 3)}${n}"]`)) {
          const keys = range(0, keyCount).map(() => `${user++ % users}`);
          writer.add(group, hllOf(keys));
          keysByGroup.set(group, [...(keysByGroup.get(group) ?? []), ...keys]);
        }
        unions.addBatch(writer.finish());
      }
      expect([...unions.groups()]).toEqual([...keysByGroup.keys()]);
      const wrong = [...keysByGroup].filter(([group, keys]) =>
        Buffer.compare(encoded(unions.get(group)), hllOf(keys)),
      );
      expect([wrong, unions.get('["absent"]')]).toEqual([[], undefined]);
      expect(Buffer.compare(unions.total().encode(), hllOf([...keysByGroup.values()].flat()))).toBe(0);
    }),
    { seed: 1, numRuns: 12 },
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
