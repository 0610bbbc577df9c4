import { batchOfCell, positionAt, sketchType } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { Bloom, hashKeys } from "@sketchd/sketch";
import { answer } from "../answer/answer.ts";
import { countOf, hllOf, range } from "../testing/shard.ts";
import { openTable, storesPerFile } from "../testing/tables.ts";
import { deltasOfChangelog } from "./changelog.ts";
import { ShardStore } from "./shard-store.ts";

const newStore = storesPerFile();

test("the deltas of a changelog rebuild the chosen sketches, a filter of many pages included", async () => {
  const [table, changelog] = [await openTable(newStore()), []];
  const commit = table.commit.bind(table);
  table.commit = (changes, position) => {
    changelog.push({ changes: changes.map(([key, row]) => [key, row && new Uint8Array(row)]), position });
    return commit(changes, position);
  };
  const original = await ShardStore.restore(table, 0);
  const keys = range(0, 200_000).map(String);
  for (const [index, half] of [keys.slice(0, 100_000), keys.slice(100_000)].entries()) {
    const add = (id, type, state) => original.apply({ id, type, cells: [batchOfCell(0, "[]", state)] }, {});
    add("seen", "bloom", Bloom.encodeHashes({ capacity: 1e6, errorRate: 0.001 }, hashKeys(half)));
    for (const id of ["visitors", "unpaired"]) add(id, "hll", hllOf(half.slice(0, 10)));
    await original.checkpoint(positionAt(0, index + 1));
  }

  const copy = await ShardStore.restore(await openTable(newStore()), 0);
  const types = new Map([
    ["seen", sketchType("bloom")],
    ["visitors", sketchType("hll")],
  ]);
  let offset;
  for await (const { sketches, position } of deltasOfChangelog(changelog, types)) {
    for (const delta of sketches) copy.apply(delta, {});
    ({ offset } = position);
  }
  const ask = (id, question) => answer(copy.find(id), new pb.Selection({ from: 0, to: 1, ...question }));
  const { present } = await ask("seen", { lookup: { hashes: new Uint8Array(hashKeys(keys).buffer) } });
  expect([present.length, present.indexOf(0)]).toEqual([200_000, -1]);
  expect(countOf((await ask("visitors", { unions: {} })).total)).toBe(20);
  expect([offset, copy.find("unpaired")]).toEqual([2, undefined]);
});
