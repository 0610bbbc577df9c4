import { createCipheriv } from "node:crypto";
import { jest } from "@jest/globals";
import { batchOfCell, LIMITS, positionAt } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { Bitmap } from "@sketchd/sketch";
import { answer } from "../../answer/answer.ts";
import { openTable, storesPerFile } from "../../testing/tables.ts";
import { ShardStore } from "../shard-store.ts";

const newStore = storesPerFile();

/** A shard on real LevelDB that counts its traffic. Opening it again is coming back from a crash. */
async function open(disk = newStore()) {
  const table = await openTable(disk);
  const store = await ShardStore.restore(table, 0);
  const sketch = store.findOrAdd("ids", "bitmap");
  const ask = (question) => answer(sketch, new pb.Selection({ from: -Infinity, to: Infinity, ...question }));
  const [get, commit] = [table.get.bind(table), table.commit.bind(table)];
  const shard = {
    disk,
    store,
    sketch,
    readBytes: 0,
    writtenBytes: 0,
    beforeGet: async () => {},
    beforeCommit: () => {},
    add: (ids, window = 0) =>
      sketch.apply({ cells: [batchOfCell(window, '["a/]"]', Bitmap.encodeIds(ids))] }, {}),
    total: async (filter = {}) => (await ask({ unions: { filters: [filter] } })).total,
    found: async (ids, filter = {}) =>
      (await ask({ lookup: { hashes: new Uint8Array(ids.slice().buffer), filters: [filter] } })).present,
  };
  table.get = async (keys) => {
    await shard.beforeGet();
    const rows = await get(keys);
    for (const row of rows) shard.readBytes += row?.length ?? 0;
    return rows;
  };
  table.commit = async (changes, offset) => {
    shard.beforeCommit();
    const sizes = changes.map(([, row]) => row?.length ?? 0);
    expect(Math.max(...sizes)).toBeLessThanOrEqual(LIMITS.recordBytes);
    shard.writtenBytes += sizes.reduce((sum, size) => sum + size);
    return commit(changes, offset);
  };
  return shard;
}

const PINNED = { values: ["a/]"] };

function randomIds(count: number, seed = 0) {
  const stream = createCipheriv("aes-128-ctr", Buffer.alloc(16, seed), Buffer.alloc(16));
  return new Uint32Array(new Uint8Array(stream.update(Buffer.alloc(8 * count))).buffer);
}

const SHAPES = {
  random: (ids) => ids,
  // A few to each millisecond, in the order of time.
  snowflake: (ids) => ids.map((word, i) => (i % 2 ? 0x1a000000 + (i >> 10) : word)),
  small: (ids) => ids.map((word, i) => (i % 2 ? 0 : word >>> 8)),
};

const part = (ids, index, count) => ids.subarray(2 * index * count, 2 * (index + 1) * count);
const isJust = (total, ids) => Buffer.compare(total, Bitmap.encodeIds(ids)) === 0;

test.each(Object.keys(SHAPES))(
  "a large cell of %s ids is whole after checkpoints and restarts",
  async (shape) => {
    const ids = SHAPES[shape](randomIds(600_000));
    let shard = await open();
    for (let round = 0; round < 6; round++) {
      shard.add(part(ids, round, 99_000));
      await shard.store.checkpoint(positionAt(0, round));
      if (round % 2) shard = await open(shard.disk);
    }
    // One part stays in the cell's own row, and one in memory.
    shard.add(part(ids, 198, 3000));
    await shard.store.checkpoint(positionAt(0, 6));
    shard.add(part(ids, 199, 3000));

    const held = new Set(new BigUint64Array(ids.buffer));
    const probes = new Uint32Array(
      ids.filter((_, i) => i % 200 < 2).map((word, i) => (i % 4 ? word : word ^ 1)),
    );
    const expected = Array.from(new BigUint64Array(probes.buffer), (id) => Number(held.has(id)));
    for (const filter of [{}, PINNED]) {
      const total = await shard.total(filter);
      expect([isJust(total, ids), Bitmap.decode(total).count()]).toEqual([true, held.size]);
      expect([...(await shard.found(probes, filter))]).toEqual(expected);
      shard.readBytes = 0;
      expect([...(await shard.found(part(ids, 0, 1), filter))]).toEqual([1]);
      expect(shard.readBytes).toBeLessThan(total.length / 3);
    }
    expect(await shard.total({ values: ["b"] })).toBeUndefined();
  },
);

test("a small checkpoint doesn't rewrite a large cell, and expiry leaves none of its rows", async () => {
  const shard = await open();
  shard.add(randomIds(400_000));
  await shard.store.checkpoint(positionAt(0, 1));
  const first = shard.writtenBytes;
  shard.add(randomIds(1000, 1));
  await shard.store.checkpoint(positionAt(0, 2));
  expect(shard.writtenBytes - first).toBeLessThan(first / 100);

  shard.sketch.raiseHorizon(1);
  await shard.store.checkpoint(positionAt(0, 3));
  const keys = [];
  for await (const page of shard.disk.range("a", "z")) keys.push(...page.map(([key]) => key));
  expect(keys).toEqual(["s"]);
});

test.each([0, 1, 2])(
  "a reader misses no id when a checkpoint moves them down before its read %i",
  async (read) => {
    const ids = randomIds(700_000);
    const [deep, shallow] = [part(ids, 0, 400_000), part(ids, 20, 20_000)];
    const earlier = part(ids, 0, 420_000);
    for (const isLookup of [false, true]) {
      const shard = await open();
      // The first fills the root's branches and one below them; the second stays in the root.
      const crowd = randomIds(40_000, 1).map((word, i) => (i % 2 ? word >>> 4 : word));
      for (const each of [crowd, deep, shallow]) {
        shard.add(each);
        await shard.store.checkpoint(positionAt(0, 1));
      }
      let reads = 0;
      shard.beforeGet = async () => {
        if (reads++ !== read) return;
        shard.add(ids.subarray(earlier.length));
        await shard.store.checkpoint(positionAt(0, 2));
      };
      const probes = earlier.filter((_, i) => i % 100 < 2);
      let present = new Uint8Array(probes.length / 2);
      if (isLookup) present = await shard.found(probes, PINNED);
      else Bitmap.decode(await shard.total(PINNED)).markPresent(probes, present);
      expect([reads > read, present.indexOf(0)]).toEqual([true, -1]);
    }
  },
);

test("a crash between the commits of one cell's rows loses no id, and a replay makes it whole", async () => {
  const ids = randomIds(1_400_000);
  const [saved, replayed] = [part(ids, 0, 20_000), ids.subarray(40_000)];
  const first = await open();
  first.add(saved);
  await first.store.checkpoint(positionAt(0, 1));
  first.add(replayed);
  let commits = 0;
  first.beforeCommit = () => {
    if (++commits > 1) throw new Error("crash");
  };
  await expect(first.store.checkpoint(positionAt(0, 2))).rejects.toThrow("crash");

  const second = await open(first.disk);
  expect((await second.found(saved)).indexOf(0)).toBe(-1);
  second.add(replayed);
  await second.store.checkpoint(positionAt(0, 2));
  expect(isJust(await (await open(first.disk)).total(), ids)).toBe(true);
});

test("a union that outgrows a small scan is answered, and one past the limit is refused", async () => {
  const shard = await open();
  shard.add(randomIds(1));
  const size = jest.spyOn(Bitmap.prototype, "byteLength", "get");
  try {
    size.mockReturnValue(LIMITS.rowBytesPerQuestion / 2);
    expect(isJust(await shard.total(), randomIds(1))).toBe(true);
    size.mockReturnValue(LIMITS.rowBytesPerQuestion + 1);
    await expect(shard.total()).rejects.toThrow("over 256 MiB in one shard");
  } finally {
    size.mockRestore();
  }
});
