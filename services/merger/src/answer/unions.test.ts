import { CacheScope } from "../state/cache.ts";
import { countOf, DAY, HOUR, hourly, range, shardOn } from "../testing/shard.ts";
import { storesPerFile } from "../testing/tables.ts";

const newStore = storesPerFile();
const newShard = () => shardOn(newStore());

test("a row that a question has read is read again after a checkpoint", async () => {
  const shard = await newShard();
  for (const [index, key] of ["early", "late"].entries()) {
    shard.add([{ window: 0, page: "0", keys: [key] }]);
    await shard.checkpoint();
    for (const rowsRead of [1, 0]) {
      expect(countOf((await shard.ask({ pages: ["0"] })).total)).toBe(index + 1);
      expect(shard.rowsRead).toBe(rowsRead);
    }
  }
});

test("a total is read once, and again after a checkpoint", async () => {
  const shard = await newShard();
  shard.add(hourly(range(0, 3), 2));
  await shard.checkpoint();
  // Each window's cells are in one pack.
  expect([countOf((await shard.ask()).total), shard.rowsRead]).toEqual([6, 3]);
  shard.add([{ window: HOUR, page: "0", keys: ["late"] }]);
  expect([countOf((await shard.ask()).total), shard.rowsRead]).toEqual([7, 0]);
  await shard.checkpoint();
  expect(countOf((await shard.ask()).total)).toBe(7);
  const oneSpan = await shard.ask({ from: 0, to: DAY, spans: [{ from: 0, to: DAY }] });
  expect([oneSpan.rows[0].estimate.count, shard.rowsRead]).toEqual([7, 0]);
  expect(countOf((await shard.ask({ to: HOUR })).total)).toBe(2);
});

test("a result that the caller has no memory for is refused in the caller's words", async () => {
  const shard = await newShard();
  shard.add(hourly(range(0, 3), 2));
  const { length } = (await shard.ask()).total;
  expect(countOf((await shard.ask({ resultBytesMax: length })).total)).toBe(6);
  await expect(shard.ask({ resultBytesMax: length - 1, refusal: "too much" })).rejects.toMatchObject({
    code: "bad_request",
    message: "too much",
  });
});

describe("a top question", () => {
  const top3 = async (shard) =>
    (await shard.ask({ by: [0], top: 3, spans: [{ from: 0, to: DAY }] })).rows.map(
      ({ group, estimate }) => `${JSON.parse(group)[0]}: ${estimate.count}`,
    );
  const visits = (hour, page, count) => ({
    window: hour * HOUR,
    page,
    keys: range(0, count).map((n) => `${hour} ${n}`),
  });

  test("reads only the leading groups, and sees one that rises later", async () => {
    const shard = await newShard();
    shard.add([...hourly(range(0, 2), 1000), visits(0, "a", 30), visits(1, "b", 20), visits(1, "c", 10)]);
    await shard.checkpoint();
    expect(await top3(shard)).toEqual(["a: 30", "b: 20", "c: 10"]);
    expect(await top3(shard)).toEqual(["a: 30", "b: 20", "c: 10"]);
    expect(shard.rowsRead).toBe(0);

    shard.add([visits(0, "new", 25)]);
    expect(await top3(shard)).toEqual(["a: 30", "new: 25", "b: 20"]);
    await shard.checkpoint();
    expect(await top3(shard)).toEqual(["a: 30", "new: 25", "b: 20"]);
  });

  test("reads only the leading groups of a single window, however small their lead", async () => {
    const shard = await newShard();
    const others = range(0, 300).map((page) => visits(0, `${page}`, 20));
    shard.add([...others, visits(0, "a", 23), visits(0, "b", 22), visits(0, "c", 21)]);
    await shard.checkpoint();
    await top3(shard);
    expect(await top3(shard)).toEqual(["a: 23", "b: 22", "c: 21"]);
    expect(shard.rowsRead).toBe(0);
  });

  test("says how many rows it must read for rankings that aren't ready", async () => {
    const shard = await newShard();
    shard.add(hourly(range(0, 2), 100));
    await shard.checkpoint();
    const rows = [];
    const rank = () => shard.sketch.cells.rank({ from: 0, to: DAY, cuts: [] }, (count) => rows.push(count));
    await Promise.all([rank(), rank()]);
    shard.add(hourly([2], 7));
    await rank();
    expect(rows).toEqual([200, 200, 7]);
  });

  test("finds a group that leads in no window", async () => {
    const shard = await newShard();
    for (const hour of range(0, 3))
      shard.add([
        visits(hour, "steady", 2),
        ...range(0, 300).map((page) => visits(hour, `${hour}/${page}`, 3)),
      ]);
    await shard.checkpoint();
    expect(await top3(shard)).toEqual(["steady: 6", "0/0: 3", "0/1: 3"]);
  });

  test("has a row for a group with no keys, as an empty import makes", async () => {
    const shard = await newShard();
    shard.add([visits(0, "a", 2), visits(0, "empty", 0)]);
    expect(await top3(shard)).toEqual(["a: 2", "empty: 0"]);
  });

  test("reads every group where looking the leaders up would take more rows", async () => {
    const shard = await newShard();
    for (const hour of range(0, 24))
      shard.add(range(0, 20).map((page) => visits(hour, `${hour}/${page}`, 1)));
    await shard.checkpoint();
    expect(await top3(shard)).toEqual(["0/0: 1", "0/1: 1", "0/10: 1"]);
    // Each window's pack is read once to rank its groups, and once to count them.
    expect(shard.rowsRead).toBe(2 * 24);
  });

  test("keeps a bounded number of bytes of rankings, over all shards", async () => {
    const shards = await Promise.all(range(0, 3).map(newShard));
    for (const shard of shards) {
      // 8 MB of names.
      for (const hour of range(0, 4))
        shard.add(range(0, 250).map((page) => visits(hour, `${page}`.padEnd(8000), page < 3 ? 10 : 1)));
      await shard.checkpoint();
      await top3(shard);
    }
    // Other state takes all but 16 MiB of the one cache.
    new CacheScope().set("other", {}, 96 * 2 ** 20);
    await top3(shards[2]);
    expect(shards[2].rowsRead).toBeLessThan(250);
    await top3(shards[0]);
    expect(shards[0].rowsRead).toBeGreaterThan(250);
  });
});
