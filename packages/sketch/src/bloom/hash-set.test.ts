import fc from "fast-check";
import { HashSet } from "./hash-set.ts";

const half = fc.oneof(fc.nat(2), fc.nat(60), fc.constant(2 ** 32 - 1));
const hashes = fc.array(fc.tuple(half, half), { size: "large" });

test("holds what a Set holds, the hash 0 included, and gives each hash once", () => {
  fc.assert(
    fc.property(hashes, hashes, hashes, (bulk, single, asked) => {
      const set = HashSet.of(Uint32Array.from(bulk.flat()));
      for (const [low, high] of single) set.add(low, high);
      const model = new Set([...bulk, ...single].map(String));
      expect(asked.map(([low, high]) => set.has(low, high))).toEqual(
        asked.map((hash) => model.has(String(hash))),
      );
      const all = set.toHashes();
      const given = Array.from({ length: all.length / 2 }, (_, key) => `${all[2 * key]},${all[2 * key + 1]}`);
      expect([set.size, given.sort()]).toEqual([model.size, [...model].sort()]);
    }),
    { seed: 1 },
  );
});
