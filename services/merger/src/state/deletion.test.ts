import { batchOfCell, encodeGroup, positionAt, sketchType } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { Bitmap, Bloom, hashKeys } from "@sketchd/sketch";
import fc from "fast-check";
import { answer } from "../answer/answer.ts";
import { countOf, DAY, HOUR, hourly, range, shardOn } from "../testing/shard.ts";
import { openTable, storesPerFile } from "../testing/tables.ts";
import { deltasOfChangelog } from "./changelog.ts";
import { ShardStore } from "./shard-store.ts";

const newStore = storesPerFile();

const deletionOf = ({ number = 1, from = -Infinity, to = Infinity, pages = [] }) => {
  return {
    id: `${number}`,
    number,
    sketchId: "id",
    from,
    to,
    filters: [{ values: pages }],
    madeAt: 0,
    sourceEnds: [],
  };
};

async function filledShard(cells) {
  const shard = await shardOn(newStore());
  shard.add(cells);
  await shard.checkpoint();
  await shard.rollUp();
  return shard;
}

/** Totals and rows, over ranges that read rollups of each level, and over single windows. */
async function answersOf(shard) {
  const ranges = [
    [-Infinity, Infinity],
    [0, DAY],
    [6 * HOUR, 12 * HOUR],
    ...range(0, 30).map((at) => [at * HOUR, (at + 1) * HOUR]),
  ];
  const answers = [];
  for (const [from, to] of ranges)
    answers.push(
      await shard.ask({ from, to }),
      await shard.ask({ from, to, by: [0], spans: [{ from, to }], top: 30 }),
    );
  return answers;
}

test("after a deletion, and a crash in it, every answer equals that of a shard that never had the cells", async () => {
  const cells = hourly(range(0, 30), 20);
  const hour = fc.integer({ min: 0, max: 30 });
  const pages = fc.oneof(
    fc.constant([]),
    fc.subarray(["0", "7", "absent"]),
    fc.constant(range(0, 20).map(String)),
  );
  await fc.assert(
    fc.asyncProperty(
      hour,
      hour,
      pages,
      fc.integer({ min: 0, max: 2 }),
      async (one, other, pages, commits) => {
        const [from, to] = [Math.min(one, other) * HOUR, Math.max(one, other) * HOUR];
        const isDeleted = ({ window, page }) =>
          window >= from && window < to && (pages.length === 0 || pages.includes(page));
        const [shard, innocent] = [
          await filledShard(cells),
          await filledShard(cells.filter((cell) => !isDeleted(cell))),
        ];
        const remove = () => shard.store.delete([deletionOf({ from, to, pages })]);
        shard.commitsLeft = commits;
        await remove().catch(() => shard.restart().then(remove));
        shard.commitsLeft = Infinity;
        const expected = await answersOf(innocent);
        expect(await answersOf(shard)).toEqual(expected);
        await shard.rollUp();
        await shard.restart();
        expect(await answersOf(shard)).toEqual(expected);
        expect(shard.store.lastDeletion).toBe(1);
      },
    ),
    { seed: 1, numRuns: 12 },
  );
});

test("no row keeps a deleted group's name, and rollups that never held it stay", async () => {
  const shard = await filledShard([
    ...hourly(range(0, 50), 20),
    { window: 0, page: "erased", keys: ["ada"] },
  ]);
  const laterMarkers = async () => (await shard.keys()).filter((key) => key.startsWith("b/")).slice(-20);
  const before = await laterMarkers();
  await shard.store.delete([deletionOf({ pages: ["erased"] })]);
  for await (const page of shard.disk.range("b", "z"))
    expect(page.filter(([key, row]) => (key + Buffer.from(row)).includes("erased"))).toEqual([]);
  expect(await laterMarkers()).toEqual(before);
});

test("a group is sought in each window, and the others' rows are not read", async () => {
  const shard = await filledShard([
    ...hourly(range(0, 5), 3000),
    { window: 9 * HOUR, page: "1", keys: ["ada"] },
  ]);
  const { lastWindow } = await shard.ask();
  await shard.store.delete([deletionOf({ pages: ["absent"] })]);
  expect(shard.rowsRead).toBeLessThan(100);
  await shard.store.delete([deletionOf({ number: 2, pages: ["1"] })]);
  expect([lastWindow, (await shard.ask()).lastWindow]).toEqual([9 * HOUR, 4 * HOUR]);
  expect([countOf((await shard.ask({ pages: ["1", "10", "11"] })).total)]).toEqual([10]);
});

test("a rollup that is being built when a deletion comes stores nothing of the deleted cells", async () => {
  const shard = await shardOn(newStore());
  shard.add(hourly(range(0, 7), 2));
  await shard.checkpoint();
  const { range: scan } = shard.disk;
  shard.disk.range = async function* (from, to) {
    shard.disk.range = from.startsWith("c/") ? scan : shard.disk.range;
    yield* scan(from, to);
    if (from.startsWith("c/")) await shard.store.delete([deletionOf({ pages: ["0"] })]);
  };
  await shard.rollUp();
  await shard.rollUp();
  await shard.restart();
  expect(countOf((await shard.ask()).total)).toBe(7);
});

test("a large bitmap's chunks and a filter's pages go too, and the cell starts afresh", async () => {
  const ids = Uint32Array.from({ length: 400_000 }, (_, at) => (at % 2 ? 0 : Math.imul(at, 2654435761)));
  const keys = hashKeys(range(0, 50_000).map(String));
  const bloomOf = (hashes) => Bloom.encodeHashes({ capacity: 1e5, errorRate: 0.001 }, hashes);
  for (const [type, encode, all, kind] of [
    ["bitmap", Bitmap.encodeIds, ids, "d/"],
    ["bloom", bloomOf, keys, "p/"],
  ]) {
    const disk = newStore();
    const store = await ShardStore.restore(await openTable(disk), 0);
    const add = (some) =>
      store.apply({ id: "id", type, cells: [batchOfCell(0, "[]", encode(some.slice()))] }, {});
    const kinds = async () => {
      const found = new Set();
      for await (const page of disk.range("a", "z")) for (const [key] of page) found.add(key.slice(0, 2));
      return [...found];
    };
    add(all);
    await store.checkpoint(positionAt(0, 1));
    expect(await kinds()).toContain(kind);
    await store.delete([{ ...deletionOf({}), filters: [] }]);
    expect(await kinds()).toEqual(["a/", "s"]);

    add(all.subarray(0, 2));
    await store.checkpoint(positionAt(0, 2));
    const lookup = { hashes: new Uint8Array(all.slice(0, 8).buffer) };
    const { present } = await answer(store.find("id"), new pb.Selection({ from: 0, to: 1, lookup }));
    expect([...present]).toEqual([1, 0, 0, 0]);
  }
});

test("a changelog's rows get the number of the last deletion that precedes them", async () => {
  const cell = (page) => [`c/id/8000000000000/${encodeGroup([page])}`, Uint8Array.of(1)];
  const changes = [cell("old"), ["a/00000000000007", new Uint8Array()], cell("new")];
  const stamps = [];
  const slices = deltasOfChangelog(
    [{ changes, position: positionAt(0) }],
    new Map([["id", sketchType("hll")]]),
  );
  for await (const { sketches, lastDeletion } of slices)
    stamps.push([sketches[0].cells[0].groups, lastDeletion]);
  expect(stamps).toEqual([
    ['["old"]', 0],
    ['["new"]', 7],
  ]);
});
