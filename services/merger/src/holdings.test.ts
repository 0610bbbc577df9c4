import { batchOfCell, encodeGroup, positionAt, RowKeys } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { Bloom, hashKeys, Hll } from "@sketchd/sketch";
import fc from "fast-check";
import { answer } from "./answer/answer.ts";
import { ShardStore } from "./holdings.ts";
import { openTable, storesPerFile } from "./testing/tables.ts";

const newStore = storesPerFile();

/** A table on real LevelDB, and a way to come back to it as after a crash. */
function newShard() {
  const store = newStore();
  return async () => {
    const table = await openTable(store);
    return { table, store, holdings: await ShardStore.restore(table, 0) };
  };
}

const hllOf = (keys) => Hll.encodeHashes(14, hashKeys(keys.map(String)));
const hllCell = ({ window, values, keys }) => ({ window, group: encodeGroup(values), state: hllOf(keys) });
const add = (holdings, type, cells) =>
  holdings
    .findOrAdd(type, type)
    .apply({ cells: cells.map(({ window, group = "[]", state }) => batchOfCell(window, group, state)) }, {});
const ask = (holdings, type, question) =>
  answer(holdings.findOrAdd(type, type), new pb.Selection({ from: -Infinity, to: Infinity, ...question }));
const countOf = (bytes) => (bytes ? Hll.decode(bytes).estimate().count : 0);
const range = (from, to) => Array.from({ length: to - from }, (_, index) => from + index);

async function rowCount(store) {
  let count = 0;
  for await (const page of store.range("a", "z")) count += page.length;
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
  const lineage = fc.array(
    fc.oneof({ arbitrary: event, weight: 12 }, fc.constantFrom("checkpoint", "restart")),
    { size: "medium" },
  );
  await fc.assert(
    fc.asyncProperty(
      lineage,
      question,
      async (steps, { wanted, by, from, step, length, finish, steps: spanCount }) => {
        const open = newShard();
        let { holdings } = await open();
        for (const [offset, each] of steps.entries()) {
          if (typeof each === "object") add(holdings, "hll", [hllCell(each)]);
          else await holdings.checkpoint(positionAt(0, offset));
          if (each === "restart") ({ holdings } = await open());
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
        const part = await ask(holdings, "hll", { from, to, unions: { filters, by, spans, finish } });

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
  const { holdings } = await newShard()();
  const sizeOf = (page) => (page % 5000 === 17 ? 2 + Math.floor(page / 5000) : 1);
  add(
    holdings,
    "hll",
    range(0, 10_020).map((page) => hllCell({ window: 0, values: [`${page}`], keys: range(0, sizeOf(page)) })),
  );
  const unions = { filters: [{}], by: [0], spans: [{ from: 0, to: 1 }], finish: true };
  const { rows } = await ask(holdings, "hll", { unions: { ...unions, top: 2 } });
  expect(rows.map(({ group, estimate }) => [group, estimate.count])).toEqual([
    ['["10017"]', 4],
    ['["5017"]', 3],
  ]);
  await expect(ask(holdings, "hll", { unions })).rejects.toThrow("over 10000 rows");
});

test("stored cells are counted, so that a question of too many is refused before it reads any", async () => {
  const open = newShard();
  const first = await open();
  for (const pages of [range(0, 5), range(3, 8)]) {
    add(
      first.holdings,
      "hll",
      pages.map((page) => hllCell({ window: 0, values: [`${page}`], keys: pages })),
    );
    add(first.holdings, "hll", [hllCell({ window: 1, values: ["0"], keys: [0] })]);
    await first.holdings.checkpoint(positionAt(0, 1));
  }
  expect((await open()).holdings.find("hll").windows.storedCellsIn([0])).toBe(8);

  await first.store.write([[new RowKeys("hll").window(1), pb.WindowState.encode({ cells: 1e7 }).finish()]]);
  const { holdings } = await open();
  await expect(ask(holdings, "hll", { unions: { filters: [{}] } })).rejects.toThrow("over 10000000 cells");
  expect(countOf((await ask(holdings, "hll", { to: 1, unions: { filters: [{}] } })).total)).toBe(8);
  expect(countOf((await ask(holdings, "hll", { unions: { filters: [{ values: ["0"] }] } })).total)).toBe(5);
});

test("a question that cells beside a checkpoint misses no cell", async () => {
  const { holdings } = await newShard()();
  const cells = range(0, 900).map((key) =>
    hllCell({ window: key % 300, values: [`${key % 7}`], keys: [key] }),
  );
  add(holdings, "hll", cells);
  const asking = ask(holdings, "hll", { unions: { filters: [{}] } });
  const saving = holdings.checkpoint(positionAt(0, 1));
  const askingDuring = ask(holdings, "hll", { unions: { filters: [{}] } });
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
  add(first.holdings, "hll", cells);
  await expect(first.holdings.checkpoint(positionAt(0, 5))).rejects.toThrow("crash");

  const second = await open();
  expect(second.table.position.offset).toBe(0);
  add(second.holdings, "hll", cells);
  await second.holdings.checkpoint(positionAt(0, 5));
  const { holdings, table } = await open();
  const spans = cells.map(({ window }) => ({ from: window, to: window + 1 }));
  const { rows } = await ask(holdings, "hll", { unions: { spans, finish: true } });
  expect([table.position.offset, ...rows.map(({ estimate }) => estimate.count)]).toEqual([
    5,
    ...cells.map(() => countOf(dense)),
  ]);
});

test("a Bloom cell larger than a Kafka record is stored in pieces, and restored whole", async () => {
  const open = newShard();
  const { holdings, store } = await open();
  const hashes = hashKeys(range(0, 300_000).map(String));
  add(holdings, "bloom", [
    { window: 0, state: Bloom.encodeHashes({ capacity: 1e6, errorRate: 0.001 }, hashes.slice()) },
  ]);
  await holdings.checkpoint(positionAt(0, 1));
  expect(await rowCount(store)).toBeGreaterThan(4);
  const { present } = await ask((await open()).holdings, "bloom", {
    lookup: { hashes: new Uint8Array(hashes.buffer) },
  });
  expect([present.length, present.indexOf(0)]).toEqual([300_000, -1]);
});

test("expired windows leave the table, and stay gone when their cells come again", async () => {
  const open = newShard();
  const cells = range(0, 10).map((window) => hllCell({ window, values: [], keys: [window] }));
  const first = await open();
  add(first.holdings, "hll", cells);
  await first.holdings.checkpoint(positionAt(0, 1));
  const rowsBefore = await rowCount(first.store);
  first.holdings.find("hll").raiseHorizon(7);
  await first.holdings.checkpoint(positionAt(0, 2));
  expect(await rowCount(first.store)).toBe(rowsBefore - 2 * 7);

  const { holdings } = await open();
  holdings.find("hll").raiseHorizon(2);
  add(holdings, "hll", cells);
  expect(countOf((await ask(holdings, "hll", { unions: {} })).total)).toBe(3);
  expect(holdings.find("hll").lateCells).toBe(7);
});
