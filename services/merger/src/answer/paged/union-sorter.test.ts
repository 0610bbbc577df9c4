import { join } from "node:path";
import { sketchType } from "@sketchd/core";
import { tempDir } from "@sketchd/test/support";
import { countOf, hllOf, range } from "../../testing/shard.ts";
import { RowFiles } from "./row-files.ts";
import { encoded, UnionSorter } from "./union-sorter.ts";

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

test("only a sort that outgrows its memory needs the disk, and its failure names the directory", async () => {
  const directory = join(tempDir(), "missing");
  expect((await sort(directory, Infinity)).entries).toHaveLength(KEYS);
  await expect(sort(directory, 50_000)).rejects.toMatchObject({
    code: "unavailable",
    message: expect.stringContaining(`a temporary file in ${directory}: `),
  });
});
