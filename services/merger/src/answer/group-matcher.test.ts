import { encodeGroup } from "@sketchd/core";
import { countOf, HOUR, hourly, range, shardOn } from "../testing/shard.ts";
import { storesPerFile } from "../testing/tables.ts";
import { GroupMatcher } from "./group-matcher.ts";

const newStore = storesPerFile();

test.each([
  { windows: 720, pages: 1, way: "fetched" },
  { windows: 20_000, pages: 1, way: "scanned" },
  { windows: 20_000, pages: 3, way: "fetched" },
])("one of $pages groups in $windows windows is $way, saved or not", async ({ windows, pages, way }) => {
  const shard = await shardOn(newStore());
  const matcher = new GroupMatcher({ filters: [{ values: ["0"] }], by: [] });
  shard.add(hourly(range(0, windows), pages));
  for (let checkpoints = 0; checkpoints < 2; checkpoints++) {
    const selector = matcher.selectorIn(shard.sketch, { from: 0, to: windows * HOUR, cuts: [] });
    expect(selector).toEqual(way === "fetched" ? [encodeGroup(["0"])] : expect.any(Function));
    const { total } = await shard.ask({ pages: ["0"], finish: false });
    expect(Math.abs(countOf(total) / windows - 1)).toBeLessThan(0.03);
    await shard.checkpoint();
  }
});

test("one group in 20,000 windows is fetched once they are rolled up", async () => {
  const shard = await shardOn(newStore());
  shard.add(range(0, 20_000).map((second) => ({ window: 1000 * second, page: "0", keys: ["ada"] })));
  await shard.checkpoint();
  await shard.rollUp();
  const matcher = new GroupMatcher({ filters: [{ values: ["0"] }], by: [] });
  expect(matcher.selectorIn(shard.sketch, { from: 0, to: 6 * HOUR, cuts: [] })).toEqual([encodeGroup(["0"])]);
});
