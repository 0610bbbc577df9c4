import { encodeGroup, RowKeys, runOf, SHARD_STATE_KEY } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { hashKeys, Hll } from "@sketchd/sketch";
import fc from "fast-check";
import { answer } from "../answer/answer.ts";
import { Holdings } from "../holdings.ts";
import { openTable, storesPerFile } from "../testing/tables.ts";

const HOUR = 3_600_000;
const DAY = 24 * HOUR;
const { signal } = new AbortController();

const newStore = storesPerFile();

const range = (from, to) => Array.from({ length: to - from }, (_, index) => from + index);
const hllOf = (keys) => Hll.encodeHashes(14, hashKeys(keys));
const countOf = (bytes) => (bytes ? Hll.decode(bytes).estimate().count : 0);

/** A shard on real LevelDB, with a log of its own. `restart` is coming back from a crash. */
async function newShard() {
  const store = newStore();
  const log = [];
  const apply = ({ window, page, keys }) =>
    shard.holding.apply({ runs: [runOf(window, encodeGroup([page]), hllOf(keys))] });
  const shard = {
    store,
    log,
    rowsRead: 0,
    commitsLeft: Infinity,
    async restart() {
      const table = await openTable(store);
      const [get, scan, commit] = [table.get, table.range, table.commit].map((method) => method.bind(table));
      table.get = (keys) => ((shard.rowsRead += keys.length), get(keys));
      table.range = async function* (from, to) {
        for await (const page of scan(from, to)) yield ((shard.rowsRead += page.length), page);
      };
      table.commit = (...args) =>
        shard.commitsLeft-- > 0 ? commit(...args) : Promise.reject(new Error("crash"));
      shard.commitsLeft = Infinity;
      shard.holdings = await Holdings.restore(table, 0);
      shard.holding = shard.holdings.findOrAdd("id", "hll");
      log.slice(table.offset).forEach(apply);
    },
    add: (cells) => cells.forEach((cell) => (log.push(cell), apply(cell))),
    checkpoint: () => shard.holdings.checkpoint(log.length),
    rollUp: (bytesMax = Infinity) => shard.holdings.rollUp(bytesMax, signal),
    ask({ from = -Infinity, to = Infinity, pages = [], ...unions } = {}) {
      shard.rowsRead = 0;
      const question = { filters: [{ values: pages }], finish: true, ...unions };
      return answer(shard.holding, new pb.Selection({ from, to, unions: question }));
    },
  };
  await shard.restart();
  return shard;
}

/** Each page has a key of its own in each hour. */
const hourly = (hours, pages) =>
  hours.flatMap((hour) =>
    range(0, pages).map((page) => ({ window: hour * HOUR, page: `${page}`, keys: [`${hour} ${page}`] })),
  );

test("answers equal those of plain sets, wherever rollups, late cells, expiry and crashes fall", async () => {
  const time = fc.oneof(fc.integer({ min: -6, max: 30 }), fc.nat(20 * 48)).map((n) => (n * HOUR) / 2);
  const cells = fc
    .tuple(time, fc.integer({ min: 1, max: 4 }), fc.constantFrom(1, 3, 20), fc.nat(40))
    .map(([start, windows, pages, key]) =>
      range(0, windows * pages).map((n) => ({
        window: start + (Math.floor(n / pages) * HOUR) / 2,
        page: `${n % pages}`,
        keys: range(0, 1 + (n % 3)).map((each) => `${(key + 7 * n + each) % 200}`),
      })),
    );
  const action = fc.oneof(
    { arbitrary: fc.record({ cells }), weight: 10 },
    { arbitrary: fc.record({ bytesMax: fc.constantFrom(0, Infinity), racing: cells }), weight: 4 },
    fc.record({ crashAfter: fc.nat(4) }),
    fc.record({ horizon: fc.integer({ min: -6, max: 14 }).map((n) => (n * HOUR) / 2) }),
  );
  const question = fc.record({
    pages: fc.constantFrom([], [], ["0"], ["1", "2"]),
    by: fc.constantFrom([], [0]),
    top: fc.constantFrom(0, 2),
    from: fc.oneof(time, fc.constantFrom(0, -DAY)),
    step: fc.constantFrom(5 * HOUR, 6 * HOUR, DAY, 16 * DAY, 30 * DAY),
    stepsLong: fc.integer({ min: 1, max: 2 }),
  });
  let rowsSpared = 0;
  await fc.assert(
    fc.asyncProperty(
      fc.array(action, { minLength: 10, maxLength: 40 }),
      fc.array(question, { minLength: 6, maxLength: 6 }),
      async (actions, questions) => {
        const shard = await newShard();
        for (const { cells, bytesMax, racing, crashAfter, horizon } of actions) {
          if (cells) shard.add(cells);
          if (horizon !== undefined) shard.holding.raiseHorizon(horizon);
          if (racing) {
            await shard.checkpoint();
            const rolling = shard.rollUp(bytesMax);
            shard.add(racing);
            await Promise.all([
              rolling,
              shard.checkpoint(),
              shard.ask({ by: [0], top: 2, spans: [{ from: 0, to: DAY }] }),
            ]);
          }
          if (crashAfter !== undefined) {
            shard.commitsLeft = crashAfter;
            await shard
              .checkpoint()
              .then(() => shard.rollUp(0))
              .catch((error) => expect(error.message).toBe("crash"));
            await shard.restart();
          }
        }

        for (const { pages, by, top, from, step, stepsLong } of questions) {
          const spans = range(1, 4).map((n) => ({
            from: from + (n - stepsLong) * step,
            to: from + n * step,
          }));
          const { to } = spans.at(-1);
          const part = await shard.ask({ from, to, pages, by, spans, top: by.length * top });
          const within = (span) =>
            shard.log.filter(
              ({ window, page }) =>
                window >= Math.max(span.from, shard.holding.horizon) &&
                window < span.to &&
                (pages.length === 0 || pages.includes(page)),
            );
          const expected = spans.flatMap((span, index) => {
            const keysByGroup = {};
            for (const { page, keys } of within(span))
              (keysByGroup[encodeGroup(by.map(() => page))] ??= []).push(...keys);
            return Object.entries(keysByGroup)
              .map(([group, keys]) => [index, group, new Set(keys).size])
              .sort((a, b) => b[2] - a[2] || (a[1] < b[1] ? -1 : 1))
              .slice(0, by.length * top || Infinity);
          });
          const rows = part.rows.map(({ span, group, estimate }) => [span, group, estimate.count]);
          expect(rows.sort()).toEqual(expected.sort());
          expect(countOf(part.total)).toBe(new Set(within({ from, to }).flatMap(({ keys }) => keys)).size);
          if (shard.rowsRead < within({ from, to }).length / 4) rowsSpared++;
        }
      },
    ),
    { seed: 1, numRuns: 60 },
  );
  expect(rowsSpared).toBeGreaterThan(20);
}, 120_000);

test("a month takes few rows to read, and gives the bytes that its cells give", async () => {
  const shard = await newShard();
  shard.add(hourly(range(0, 721), 20));
  await shard.checkpoint();
  const questions = [{ to: 30 * DAY }, { to: 30 * DAY, pages: ["7"] }];
  const before = [(await shard.ask(questions[0])).total, (await shard.ask(questions[1])).total];
  expect(shard.rowsRead).toBe(720);

  await shard.rollUp();
  await shard.restart();
  for (const [index, question] of questions.entries()) {
    expect((await shard.ask(question)).total).toEqual(before[index]);
    // 16 days, three times 4, and twice 1.
    expect(shard.rowsRead).toBe(6);
  }
});

test("a block that has not ended is not rolled up", async () => {
  const shard = await newShard();
  shard.add(hourly(range(0, 6), 1));
  await shard.checkpoint();
  await shard.rollUp();
  await shard.ask({ pages: ["0"] });
  expect(shard.rowsRead).toBe(6);
});

test("after a checkpoint by a release that keeps no rollups, they are made again", async () => {
  const shard = await newShard();
  shard.add(hourly(range(0, 25), 20));
  await shard.checkpoint();
  await shard.rollUp();
  const state = pb.ShardState.decode((await shard.store.get([SHARD_STATE_KEY]))[0]);
  state.sketches[0].rollupSeries = "";
  await shard.store.write([
    [new RowKeys("id").cell(0, '["late"]'), hllOf(["late"])],
    [SHARD_STATE_KEY, pb.ShardState.encode(state).finish()],
  ]);

  await shard.restart();
  expect(countOf((await shard.ask()).total)).toBe(25 * 20 + 1);
  await shard.rollUp();
  expect(countOf((await shard.ask()).total)).toBe(25 * 20 + 1);
  expect(shard.rowsRead).toBe(2);
});

test("a rollup is kept up until the horizon that passed it is on record", async () => {
  const shard = await newShard();
  shard.add(hourly(range(0, 7), 1));
  await shard.checkpoint();
  await shard.rollUp();
  shard.add([{ window: 5 * HOUR, page: "0", keys: ["late"] }]);
  const saving = shard.checkpoint();
  shard.holding.raiseHorizon(HOUR);
  await saving;
  await shard.restart();
  expect(countOf((await shard.ask({ pages: ["0"] })).total)).toBe(8);
});

test("a dropped sketch leaves no rollup behind", async () => {
  const shard = await newShard();
  shard.add(hourly(range(0, 25), 20));
  await shard.checkpoint();
  const rolling = shard.rollUp(0);
  shard.holding.raiseHorizon(Infinity);
  await Promise.all([rolling, shard.checkpoint()]);
  const keys = [];
  for await (const page of shard.store.range("a", "z")) keys.push(...page.map(([key]) => key));
  expect(keys).toEqual([SHARD_STATE_KEY]);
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
    expect(shard.rowsRead).toBeLessThan(60);

    shard.add([visits(0, "new", 25)]);
    expect(await top3(shard)).toEqual(["a: 30", "new: 25", "b: 20"]);
    await shard.checkpoint();
    expect(await top3(shard)).toEqual(["a: 30", "new: 25", "b: 20"]);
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
});
