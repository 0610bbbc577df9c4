import { batchOfCell, encodeGroup, positionAt } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { hashKeys, Hll } from "@sketchd/sketch";
import fc from "fast-check";
import { answer } from "../answer/answer.ts";
import { openTable, storesPerFile } from "../testing/tables.ts";
import { RowKeys } from "./rows.ts";
import { ShardStore } from "./shard-store.ts";

const newStore = storesPerFile();

/** A table on real LevelDB, and a way to come back to it as after a crash. */
function newShard() {
  const disk = newStore();
  return async () => {
    const table = await openTable(disk);
    return { table, disk, store: await ShardStore.restore(table, 0) };
  };
}

const hllOf = (keys) => Hll.encodeHashes(14, hashKeys(keys.map(String)));
const hllCell = ({ window, values, keys }) => ({ window, group: encodeGroup(values), state: hllOf(keys) });
const add = (store, type, cells) =>
  store
    .findOrAdd(type, type)
    .apply({ cells: cells.map(({ window, group = "[]", state }) => batchOfCell(window, group, state)) }, {});
const ask = (store, type, question) =>
  answer(store.findOrAdd(type, type), new pb.Selection({ from: -Infinity, to: Infinity, ...question }));
const countOf = (bytes) => (bytes ? Hll.decode(bytes).estimate().count : 0);
const range = (from, to) => Array.from({ length: to - from }, (_, index) => from + index);

async function rowCount(disk) {
  let count = 0;
  for await (const page of disk.range("a", "z")) count += page.length;
  return count;
}

const value = fc.constantFrom("a", "b/é", null);
const event = fc.record({
  window: fc.integer({ min: -3, max: 9 }),
  values: fc.tuple(value, value),
  keys: fc.array(fc.nat(60), { minLength: 1, maxLength: 5 }),
});
const question = fc.record({
  wanted: fc.tuple(fc.uniqueArray(value), fc.uniqueArray(value)),
  by: fc.constantFrom([], [0], [1], [0, 1], [1, 0]),
  from: fc.integer({ min: -4, max: 4 }),
  step: fc.integer({ min: 1, max: 3 }),
  steps: fc.integer({ min: 1, max: 6 }),
  length: fc.integer({ min: 1, max: 7 }),
  finish: fc.boolean(),
});

test("totals and rows equal those of plain sets, wherever checkpoints and restarts fall", async () => {
  const actions = fc.array(
    fc.oneof({ arbitrary: event, weight: 12 }, fc.constantFrom("checkpoint", "restart")),
    { size: "medium" },
  );
  await fc.assert(
    fc.asyncProperty(
      actions,
      question,
      async (steps, { wanted, by, from, step, length, finish, steps: spanCount }) => {
        const open = newShard();
        let { store } = await open();
        for (const [offset, each] of steps.entries()) {
          if (typeof each === "object") add(store, "hll", [hllCell(each)]);
          else await store.checkpoint(positionAt(0, offset));
          if (each === "restart") ({ store } = await open());
        }

        const spans = range(1, spanCount + 1).map((n) => ({
          from: from + n * step - length,
          to: from + n * step,
        }));
        const to = spans.at(-1).to;
        const filters = wanted.map((values) => ({
          values: values.filter(Boolean),
          missing: values.includes(null),
        }));
        const part = await ask(store, "hll", { from, to, unions: { filters, by, spans, finish } });

        const matching = steps.filter(({ values }) =>
          values?.every((each, field) => !wanted[field].length || wanted[field].includes(each)),
        );
        const within = (span) => matching.filter(({ window }) => window >= span.from && window < span.to);
        const expected = {};
        for (const [index, span] of spans.entries()) {
          for (const { values, keys } of within(span))
            (expected[`${index} ${encodeGroup(by.map((field) => values[field]))}`] ??= []).push(...keys);
        }
        const rows = part.rows.map((row) => [
          `${row.span} ${row.group}`,
          row.estimate?.count ?? countOf(row.state),
        ]);
        expect(rows.sort()).toEqual(
          Object.entries(expected)
            .map(([row, keys]) => [row, new Set(keys).size])
            .sort(),
        );
        expect(countOf(part.total)).toBe(new Set(within({ from, to }).flatMap(({ keys }) => keys)).size);
      },
    ),
    { seed: 1, numRuns: 200 },
  );
});

test("top keeps the largest rows of each span, and too many rows without it are refused", async () => {
  const { store } = await newShard()();
  const sizeOf = (page) => (page % 5000 === 17 ? 2 + Math.floor(page / 5000) : 1);
  add(
    store,
    "hll",
    range(0, 10_020).map((page) => hllCell({ window: 0, values: [`${page}`], keys: range(0, sizeOf(page)) })),
  );
  const unions = { filters: [{}], by: [0], spans: [{ from: 0, to: 1 }], finish: true };
  const { rows } = await ask(store, "hll", { unions: { ...unions, top: 2 } });
  expect(rows.map(({ group, estimate }) => [group, estimate.count])).toEqual([
    ['["10017"]', 4],
    ['["5017"]', 3],
  ]);
  await expect(ask(store, "hll", { unions })).rejects.toThrow("over 10000 rows");
});

test("stored cells are counted, so that a question of too many is refused before it reads any", async () => {
  const open = newShard();
  const first = await open();
  for (const pages of [range(0, 5), range(3, 8)]) {
    add(
      first.store,
      "hll",
      pages.map((page) => hllCell({ window: 0, values: [`${page}`], keys: pages })),
    );
    add(first.store, "hll", [hllCell({ window: 1, values: ["0"], keys: [0] })]);
    await first.store.checkpoint(positionAt(0, 1));
  }
  expect((await open()).store.find("hll").windows.storedCellsIn([0])).toBe(8);

  await first.disk.write([[new RowKeys("hll").window(1), pb.WindowState.encode({ cells: 1e7 }).finish()]]);
  const { store } = await open();
  await expect(ask(store, "hll", { unions: { filters: [{}] } })).rejects.toThrow("over 10000000 cells");
  expect(countOf((await ask(store, "hll", { to: 1, unions: { filters: [{}] } })).total)).toBe(8);
  expect(countOf((await ask(store, "hll", { unions: { filters: [{ values: ["0"] }] } })).total)).toBe(5);
});

test("a question that runs beside a checkpoint misses no cell", async () => {
  const { store } = await newShard()();
  const cells = range(0, 900).map((key) =>
    hllCell({ window: key % 300, values: [`${key % 7}`], keys: [key] }),
  );
  add(store, "hll", cells);
  const asking = ask(store, "hll", { unions: { filters: [{}] } });
  const saving = store.checkpoint(positionAt(0, 1));
  const askingDuring = ask(store, "hll", { unions: { filters: [{}] } });
  await saving;
  for (const { total } of await Promise.all([asking, askingDuring]))
    expect(Buffer.from(total)).toEqual(Buffer.from(hllOf(range(0, 900))));
});

test("a crash between the parts of a large checkpoint keeps the old offset, and a replay makes it whole", async () => {
  const open = newShard();
  const dense = hllOf(range(0, 6000));
  const cells = range(0, 1200).map((window) => ({ window, group: "[]", state: dense }));
  const first = await open();
  const commit = first.table.commit.bind(first.table);
  let commits = 0;
  first.table.commit = (...args) => (++commits > 1 ? Promise.reject(new Error("crash")) : commit(...args));
  add(first.store, "hll", cells);
  await expect(first.store.checkpoint(positionAt(0, 5))).rejects.toThrow("crash");

  const second = await open();
  expect(second.table.position.offset).toBe(0);
  add(second.store, "hll", cells);
  await second.store.checkpoint(positionAt(0, 5));
  const { store, table } = await open();
  const spans = cells.map(({ window }) => ({ from: window, to: window + 1 }));
  const { rows } = await ask(store, "hll", { unions: { spans, finish: true } });
  expect([table.position.offset, ...rows.map(({ estimate }) => estimate.count)]).toEqual([
    5,
    ...cells.map(() => countOf(dense)),
  ]);
});

test("expired windows leave the table, and stay gone when their cells come again", async () => {
  const open = newShard();
  const cells = range(0, 10).map((window) => hllCell({ window, values: [], keys: [window] }));
  const first = await open();
  add(first.store, "hll", cells);
  await first.store.checkpoint(positionAt(0, 1));
  const rowsBefore = await rowCount(first.disk);
  first.store.find("hll").raiseHorizon(7);
  await first.store.checkpoint(positionAt(0, 2));
  expect(await rowCount(first.disk)).toBe(rowsBefore - 2 * 7);

  const { store } = await open();
  store.find("hll").raiseHorizon(2);
  add(store, "hll", cells);
  expect(countOf((await ask(store, "hll", { unions: {} })).total)).toBe(3);
  expect(store.find("hll").lateCells).toBe(7);
});
