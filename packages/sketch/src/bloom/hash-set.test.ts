import fc from "fast-check";
import { HashSet } from "./hash-set.ts";

const half = fc.oneof(fc.nat(2), fc.nat(60), fc.constant(2 ** 32 - 1));
const hashes = fc.array(fc.tuple(half, half), { size: "large" });

test("holds what a Set holds, the hash 0 included, and gives each hash once", () => {
  fc.assert(
    fc.property(hashes, hashes, hashes, fc.integer({ min: 1, max: 50 }), (bulk, single, asked, chunkKeys) => {
      const set = HashSet.of(Uint32Array.from(bulk.flat()));
      for (const [low, high] of single) set.add(low, high);
      const model = new Set([...bulk, ...single].map(String));
      expect(asked.map(([low, high]) => set.has(low, high))).toEqual(
        asked.map((hash) => model.has(String(hash))),
      );
      const given = [];
      for (const chunk of set.chunks(chunkKeys))
        for (let at = 0; at < chunk.length; at += 2) given.push(`${chunk[at]},${chunk[at + 1]}`);
      expect([set.size, given.sort()]).toEqual([model.size, [...model].sort()]);
    }),
    { seed: 1 },
  );
});
