import { pb } from "@sketchd/proto";
import { HOUR, hourly, range, shardOn } from "../testing/shard.ts";
import { storesPerFile } from "../testing/tables.ts";
import { isLong } from "./cost.ts";

const newStore = storesPerFile();

test("a selection is long if it reads many cells, saved or not, or looks many keys up in many windows", async () => {
  const shard = await shardOn(newStore());
  const isLongFor = (question, to = Infinity) =>
    isLong(shard.sketch, new pb.Selection({ from: 0, to, ...question }));
  const groups = (values) => ({ unions: { filters: [{ values }], by: [0] } });
  const keys = (count) => ({ lookup: { hashes: new Uint8Array(8 * count), filters: [{ values: ["0"] }] } });

  shard.add(hourly(range(0, 30), 1000));
  for (let checkpoints = 0; checkpoints < 2; checkpoints++) {
    expect([isLongFor(groups([])), isLongFor(groups([]), HOUR), isLongFor(groups(["7"]))]).toEqual([
      true,
      false,
      false,
    ]);
    await shard.checkpoint();
  }
  expect([isLongFor(keys(10_000)), isLongFor(keys(10_000), HOUR), isLongFor({})]).toEqual([
    true,
    false,
    false,
  ]);
});
