import { encodeGroup, sketchType } from "@sketchd/core";
import fc from "fast-check";
import { countOf, hllOf, hourly, range, shardOn } from "../../testing/shard.ts";
import { storesPerFile } from "../../testing/tables.ts";
import { sweepDeletion } from "../deletion.ts";
import { isPackKey, RowKeys } from "../rows.ts";
import { encoded } from "../unions.ts";
import { CellWriter } from "./cell-writer.ts";
import { branchOf } from "./packs.ts";
import { StoredCells } from "./stored-cells.ts";

const newStore = storesPerFile();
const keys = new RowKeys("id");
const hexOf = (state) => Buffer.from(encoded(state)).toString("hex");

/** Some names are long enough to fill a pack alone, and some look like a pack's key. */
const valuesOf = (n) => [`${n % 3}`, n % 97 === 0 ? `${n}`.padEnd(5000, "é") : n % 2 ? `${n}` : `\n${n}/#1`];

async function partsOf(rows, groups) {
  const parts = [];
  for await (const page of new StoredCells(rows).read([Float64Array.of(0)], groups))
    parts.push(...page.map(({ group, state }) => `${group} ${hexOf(state)}`));
  return parts.sort();
}

test("lookups and scans give each cell once, with the bytes of its keys, after any crash and deletion", async () => {
  const add = fc.record({
    first: fc.nat(600),
    groups: fc.constantFrom(1, 5, 120, 500),
    keyCount: fc.constantFrom(1, 3, 40),
    crashAfter: fc.option(fc.nat(4)),
  });
  const remove = fc.record({
    filters: fc.oneof(
      fc.constant([{ values: ["1"] }, {}]),
      fc.nat(300).map((n) => valuesOf(n).map((value) => ({ values: [value] }))),
    ),
  });
  const steps = fc.array(fc.oneof({ arbitrary: add, weight: 4 }, remove), { minLength: 3, maxLength: 6 });
  await fc.assert(
    fc.asyncProperty(steps, fc.constantFrom(true, true, true, false), async (steps, isNew) => {
      const table = newStore();
      const rows = { type: sketchType("hll"), keys, table };
      const twin = new Map();
      const write = async (lists, listsMax = Infinity) => {
        const changes = [];
        for await (const list of lists) if (listsMax-- > 0) changes.push(...list);
        await table.write(changes);
      };
      for (const [step, { first, groups, keyCount, crashAfter, filters }] of steps.entries()) {
        await table.write([[keys.window(0), new Uint8Array([8, 100])]]);
        if (filters) {
          await write(sweepDeletion(table, { sketchId: "id", from: 0, to: 1, filters }));
          for (const group of twin.keys())
            if (JSON.parse(group).every((value, at) => filters[at].values?.includes(value) ?? true))
              twin.delete(group);
        } else {
          const names = range(first, first + groups).map((n) => encodeGroup(valuesOf(n)));
          const added = range(0, keyCount).map((key) => `${step * 30 + key}`);
          const addition = { stem: keys.cell(0, ""), isNew, groups: names, stateOf: () => hllOf(added) };
          if (crashAfter !== null) await write(new CellWriter(rows).add([addition]), crashAfter);
          await write(new CellWriter(rows).add([addition]));
          for (const name of names) twin.set(name, [...(twin.get(name) ?? []), ...added]);
        }
      }
      const expected = Array.from(twin, ([group, all]) => `${group} ${hexOf(hllOf(all))}`).sort();
      expect(await partsOf(rows, () => true)).toEqual(expected);
      const everyName = range(0, 1100).map((n) => encodeGroup(valuesOf(n)));
      expect(await partsOf(rows, everyName)).toEqual(expected);
    }),
    { seed: 1, numRuns: 25 },
  );
});

test("small cells share rows, and a late key rewrites one small row", async () => {
  const shard = await shardOn(newStore());
  shard.add(hourly([0], 3000));
  await shard.checkpoint();
  const rowsOf = async () => {
    const rows = [];
    for await (const page of shard.disk.range("c/", "c0")) rows.push(...page.map(([, row]) => hexOf(row)));
    return rows;
  };
  const before = await rowsOf();
  expect(before.length).toBeLessThan(100);
  shard.add([{ window: 0, page: "7", keys: ["late"] }]);
  await shard.checkpoint();
  const rewritten = (await rowsOf()).filter((row) => !before.includes(row));
  expect(rewritten.map((hex) => hex.length / 2 < 5000)).toEqual([true]);
});

test("a lookup finds its cell, whichever of its reads a checkpoint that splits the packs comes before", async () => {
  for (const overtaken of [0, 1, 2]) {
    const shard = await shardOn(newStore());
    const many = range(0, 100).map((key) => `${key}`);
    shard.add([...hourly([0], 400), { window: 0, page: "large", keys: many }]);
    await shard.checkpoint();
    await shard.restart();
    shard.add([
      ...range(400, 4000).map((page) => ({ window: 0, page: `${page}`, keys: ["new"] })),
      { window: 0, page: "8", keys: many },
    ]);
    const { get } = shard.disk;
    let reads = 0;
    shard.disk.get = async (keys) => {
      if (reads++ === overtaken) await shard.checkpoint();
      return get(keys);
    };
    const question = { pages: ["7", "8", "large"], by: [0], spans: [{ from: 0, to: 1 }] };
    const counts = async () => (await shard.ask(question)).rows.map(({ estimate }) => estimate.count);
    expect([await counts(), shard.store.dirtyBytes]).toEqual([[1, 101, 100], 0]);
    expect(await counts()).toEqual([1, 101, 100]);
  }
});

test("a window of format 1 keeps a row for each cell", async () => {
  const shard = await shardOn(newStore());
  await shard.checkpoint();
  await shard.disk.write([
    [keys.window(0), new Uint8Array()],
    [keys.cell(0, '["old"]'), hllOf(["ada"])],
  ]);
  await shard.restart();
  shard.add(["old", "new"].map((page) => ({ window: 0, page, keys: [page] })));
  await shard.checkpoint();
  expect((await shard.keys()).filter(isPackKey)).toEqual([]);
  expect(countOf((await shard.ask({ pages: ["old", "new"] })).total)).toBe(3);
});

test("a group's path never changes, since stored rows depend on it", () => {
  const pathOf = (group) => range(0, 8).map((depth) => branchOf(group, depth));
  expect(["[]", '["/é",null]'].map((group) => pathOf(group).join(""))).toEqual(["75533642", "77315770"]);
});
