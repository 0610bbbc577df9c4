import { hourly, range, shardOn } from "../testing/shard.ts";
import { storesPerFile } from "../testing/tables.ts";
import { Checkpoints } from "./checkpoints.ts";
import { DirtyBudget } from "./dirty-budget.ts";

const newStore = storesPerFile();
const budget = { layout: { shards: 65_536 }, dirtyBudget: new DirtyBudget(() => 1) };

test("a checkpoint is due once the deltas outweigh the last, even if one late key made that large", async () => {
  const shard = await shardOn(newStore());
  const checkpoints = new Checkpoints(shard.store, budget);
  shard.add([...hourly(range(0, 25), 1), { window: 0, page: "0", keys: range(0, 10_000).map(String) }]);
  await checkpoints.write(shard.log.length);
  await shard.rollUp();
  // It changes five dense rows: its cell, and two rollups with their totals.
  shard.add([{ window: 0, page: "0", keys: ["late key"] }]);
  await checkpoints.write(shard.log.length);

  shard.add(hourly(range(25, 50), 10));
  checkpoints.noteDelta(4 * 2 ** 14);
  expect(checkpoints.isDue).toBe(false);
  checkpoints.noteDelta(2 * 2 ** 14);
  expect(checkpoints.isDue).toBe(true);
});

test("the shard that holds most checkpoints first, and a stalled one leaves the others room", () => {
  const dirtyBudget = new DirtyBudget(() => 4);
  const shards = range(0, 4).map(() => ({ dirtyBytes: 0, savingBytes: 0 }));
  /** Sets what each shard holds and is saving, in percent of the budget. */
  function judge(dirty, saving = []) {
    const bytes = (percent = 0) => (percent * dirtyBudget.bytesMax) / 100;
    shards.forEach((shard, index) => dirtyBudget.update(shard, bytes(dirty[index]), bytes(saving[index])));
    return shards.map(
      (shard) => (dirtyBudget.isDue(shard) ? "due" : "") + (dirtyBudget.isFull(shard) ? "full" : ""),
    );
  }
  expect(judge([40, 20, 10, 0])).toEqual(["", "", "", ""]);
  expect(judge([40, 25, 10, 5])).toEqual(["due", "", "", ""]);
  expect(judge([55, 0, 0, 0])).toEqual(["due", "", "", ""]);
  expect(judge([45, 7, 2, 1], [55])).toEqual(["duefull", "duefull", "", ""]);
  expect(judge([])).toEqual(["", "", "", ""]);
});

test("standbys make an owned shard checkpoint sooner and never wait, and hold half the budget before they write", () => {
  const dirtyBudget = new DirtyBudget(() => 3);
  const shards = [false, true, true].map((isStandby) => ({ isStandby, dirtyBytes: 0, savingBytes: 0 }));
  function judge(...percents) {
    shards.forEach((shard, index) =>
      dirtyBudget.update(shard, (percents[index] * dirtyBudget.bytesMax) / 100, 0),
    );
    return shards.map(
      (shard) => (dirtyBudget.isDue(shard) ? "due" : "") + (dirtyBudget.isFull(shard) ? "full" : ""),
    );
  }
  expect(judge(20, 30, 15)).toEqual(["", "", ""]);
  expect(judge(35, 40, 5)).toEqual(["due", "", ""]);
  expect(judge(10, 30, 25)).toEqual(["", "due", ""]);
  expect(judge(45, 45, 40)).toEqual(["due", "duefull", "full"]);
  expect(judge(0, 0, 0)).toEqual(["", "", ""]);
});
