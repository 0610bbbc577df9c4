import { batchOfCell, decodeDelta, forEachCell, positionAt } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { hllOf, HOUR, hourly, range, shardOn } from "../testing/shard.ts";
import { storesPerFile } from "../testing/tables.ts";
import { dumpTable } from "./dump.ts";
import { deletionRows } from "./rows.ts";

const newStore = storesPerFile();

async function contentsOf(records, onRecord = async () => {}) {
  const found = { cells: [], stamps: new Set(), rows: new Map() };
  for await (const { delta, rows } of records) {
    for (const { key, value } of rows?.rows ?? []) found.rows.set(key, value);
    if (!delta) continue;
    const { sketches, lastDeletion } = decodeDelta(delta, "a delta");
    found.stamps.add(lastDeletion);
    for (const { id, cells } of sketches)
      for (const batch of cells)
        forEachCell(batch, (group) => found.cells.push(`${id} ${batch.window / HOUR} ${group}`));
    await onRecord();
  }
  return found;
}

const namesOf = (cells) => cells.map(({ window, page }) => `id ${window / HOUR} ["${page}"]`).sort();

test("a dump has each cell of one snapshot once, with the state of that moment, and no rollups", async () => {
  const shard = await shardOn(newStore());
  const cells = hourly(range(0, 30), 100).map((cell) => ({ ...cell, page: cell.page.padEnd(500) }));
  shard.add(cells);
  await shard.checkpoint();
  await shard.rollUp();
  expect((await shard.keys()).some((key) => key.startsWith("u/"))).toBe(true);
  const [state] = await shard.disk.get(["s"]);

  let hour = 100;
  const found = await contentsOf(dumpTable(shard.disk, 0), async () => {
    shard.add(hourly([hour++], 1));
    shard.sketch.raiseHorizon(29 * HOUR);
    await shard.checkpoint();
  });
  expect(hour).toBeGreaterThan(101);
  expect(found.cells.sort()).toEqual(namesOf(cells));
  expect([...found.rows]).toEqual([["s", state]]);
});

test("a sketch that is first checkpointed as the dump begins has its cells", async () => {
  const shard = await shardOn(newStore());
  await shard.checkpoint();
  async function* lateRange(from, to) {
    shard.store.apply({ id: "new", type: "hll", cells: [batchOfCell(0, "[]", hllOf(["a"]))] }, {});
    await shard.store.checkpoint(positionAt(0, 1));
    yield* shard.disk.range(from, to);
  }
  expect((await contentsOf(dumpTable({ ...shard.disk, range: lateRange }, 0))).cells).toEqual(["new 0 []"]);
});

test.each([
  [2 * HOUR, [2]],
  [Infinity, []],
])("rows behind the horizon %d stay out, though a crash has left them", async (horizon, hours) => {
  const shard = await shardOn(newStore());
  shard.add(hourly([0, 1, 2], 2));
  await shard.checkpoint();
  shard.sketch.raiseHorizon(horizon);
  shard.commitsLeft = 1;
  await expect(shard.checkpoint()).rejects.toThrow("crash");
  expect((await shard.keys()).filter((key) => key.startsWith("c/"))).toHaveLength(3);
  expect((await contentsOf(dumpTable(shard.disk, 0))).cells.sort()).toEqual(namesOf(hourly(hours, 2)));
});

test("deltas name the last deletion, and Redis rows go without their index and unused filters", async () => {
  const shard = await shardOn(newStore());
  shard.add(hourly([0], 1));
  await shard.checkpoint();
  const kept = ["g/used", "g/used/000000/0000", "k/a", "l/0/a"];
  const others = ["e/old", "g/old", "g/old/000000/0000", "x/00000000000001/a"];
  await shard.disk.write([
    ...[...kept, ...others].map((key) => [key, Buffer.from(key)]),
    ...[7, 9].map((number) => [deletionRows.key(number), pb.Deletion.encode({ number }).finish()]),
  ]);
  const { stamps, rows } = await contentsOf(dumpTable(shard.disk, 0));
  expect([[...stamps], [...rows.keys()]]).toEqual([[9], [...kept, "s"]]);
});

test("a reader that stops closes the snapshot", async () => {
  const shard = await shardOn(newStore());
  shard.add(hourly([0], 1));
  await shard.checkpoint();
  let scan;
  const table = { ...shard.disk, range: (from, to) => (scan = shard.disk.range(from, to)) };
  await shard.disk.write(range(0, 5000).map((index) => [`k/${index}`, Buffer.alloc(1)]));
  for await (const { delta } of dumpTable(table, 0)) if (delta) break;
  expect(await scan.next()).toMatchObject({ done: true });
});
