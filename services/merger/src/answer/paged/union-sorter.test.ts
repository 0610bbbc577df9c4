import { join } from "node:path";
import { sketchType } from "@sketchd/core";
import { tempDir } from "@sketchd/test/support";
import fc from "fast-check";
import { encoded } from "../../state/unions.ts";
import { countOf, hllOf, range } from "../../testing/shard.ts";
import { RowFiles } from "./row-files.ts";
import { UnionSorter } from "./union-sorter.ts";

const KEYS = 3000;

/** Each key comes three times, far apart, with two users in all. */
async function sort(directory, bytesMax) {
  let peakBytes = 0;
  const pause = async () => void (peakBytes = Math.max(peakBytes, sorter.byteLength));
  const sorter = new UnionSorter(sketchType("hll"), new RowFiles(directory), bytesMax, pause);
  try {
    for (const user of ["ada", "bob", "ada"]) {
      for (const index of range(0, KEYS)) {
        sorter.add(`${(index * 7919) % KEYS}`.padStart(400), hllOf([user]));
        if (sorter.isFull) await sorter.spill();
      }
    }
    const entries = [];
    for await (const page of sorter.sorted())
      entries.push(...page.map(({ group, state }) => [Number(group), countOf(encoded(state))]));
    return { entries, peakBytes };
  } finally {
    sorter.close();
  }
}

test("runs are merged over several levels, so that their pages take little memory", async () => {
  const { entries, peakBytes } = await sort(tempDir(), 50_000);
  expect(entries).toEqual(range(0, KEYS).map((key) => [key, 2]));
  // The pages of its 90 runs would take 6 MB.
  expect(peakBytes).toBeLessThan(600_000);
});

test("keys come in the order of JavaScript's strings, each with its own small or large state", async () => {
  const key = fc.string({ unit: fc.constantFrom("a", "b", "\0", "é", "\uffff", "😀", "x".repeat(70)) });
  const users = [1, 2, 63, 64, 400].map((count) => range(0, count).map(String));
  const cells = fc.uniqueArray(fc.tuple(key, fc.constantFrom(...users)), {
    selector: ([key]) => key,
    size: "medium",
  });
  const files = new RowFiles(tempDir());
  await fc.assert(
    fc.asyncProperty(cells, fc.constantFrom(20_000, Infinity), async (cells, bytesMax) => {
      const [sorter, found] = [new UnionSorter(sketchType("hll"), files, bytesMax, async () => {}), []];
      for (const [key, users] of cells) {
        sorter.add(key, hllOf(users));
        if (sorter.isFull) await sorter.spill();
      }
      for await (const page of sorter.sorted())
        found.push(...page.map(({ group, state }) => [group, countOf(encoded(state))]));
      sorter.close();
      const expected = cells.map(([key, users]) => [key, users.length]);
      expect(found).toEqual(expected.sort(([a], [b]) => (a < b ? -1 : 1)));
    }),
    { seed: 1, numRuns: 50 },
  );
});

test("only a sort that outgrows its memory needs the disk, and its failure names the directory", async () => {
  const directory = join(tempDir(), "missing");
  expect((await sort(directory, Infinity)).entries).toHaveLength(KEYS);
  await expect(sort(directory, 50_000)).rejects.toMatchObject({
    code: "unavailable",
    message: expect.stringContaining(`a temporary file in ${directory}: `),
  });
});
