import { encodeGroup } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import fc from "fast-check";
import { countOf, DAY, hllOf, HOUR, hourly, range, shardOn } from "../../testing/shard.ts";
import { storesPerFile } from "../../testing/tables.ts";
import { RowKeys, SHARD_STATE_KEY } from "../rows.ts";

const newStore = storesPerFile();
const newShard = () => shardOn(newStore());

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
          if (horizon !== undefined) shard.sketch.raiseHorizon(horizon);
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
                window >= Math.max(span.from, shard.sketch.horizon) &&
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
          if (shard.rowsRead < within({ from, to }).length / 4) rowsSpared++;
          const total = new Set(within({ from, to }).flatMap(({ keys }) => keys)).size;
          expect(countOf(part.total)).toBe(total);
          expect(countOf((await shard.ask({ from, to, pages })).total)).toBe(total);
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
    // 16 days, three times 4, and twice 1. A group's four largest unions have rows besides their packs.
    expect(shard.rowsRead).toBe(question.pages ? 6 + 4 : 6);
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

test("rollups of format 1, which may lack cells, are built again", async () => {
  const shard = await newShard();
  shard.add(hourly(range(0, 25), 20));
  await shard.checkpoint();
  await shard.rollUp();
  const markers = (await shard.keys()).filter((key) => key.startsWith("b/"));
  await shard.disk.write([
    [new RowKeys("id").cell(0, '["late"]'), hllOf(["late"])],
    ...markers.map((key) => [key, pb.RollupState.encode({ format1Series: "a1", groups: 20 }).finish()]),
  ]);

  await shard.restart();
  expect(countOf((await shard.ask()).total)).toBe(25 * 20 + 1);
  await shard.rollUp();
  expect(countOf((await shard.ask({ to: DAY })).total)).toBe(24 * 20 + 1);
  expect(shard.rowsRead).toBe(1);
});

test("a rollup of format 1 gives its own rows up for packs, wherever a crash falls", async () => {
  const [keys, block] = [new RowKeys("id"), { start: 0, level: 2 }];
  for (const commits of [0, 1, 2, Infinity]) {
    const shard = await newShard();
    shard.add(hourly(range(0, 7), 20));
    await shard.checkpoint();
    await shard.disk.write([
      [keys.block(block), pb.RollupState.encode({ format1Series: "a1", groups: 20 }).finish()],
      ...range(0, 20).map((page) => [keys.rollup(block, `["${page}"]`), hllOf([`0 ${page}`])]),
    ]);
    await shard.restart();
    shard.commitsLeft = commits;
    await shard.rollUp().catch(() => shard.restart().then(() => shard.rollUp()));

    const spans = [{ from: 0, to: 6 * HOUR }];
    const { rows } = await shard.ask({ ...spans[0], by: [0], spans });
    expect(rows.map(({ estimate }) => estimate.count)).toEqual(Array(20).fill(6));
    expect(shard.rowsRead).toBe(1);
  }
});

test("a rollup that was stored before its sketch's first checkpoint is kept up after a crash", async () => {
  const shard = await newShard();
  shard.add(hourly(range(0, 7), 1));
  await shard.rollUp();
  expect((await shard.keys()).filter((key) => key.startsWith("b/"))).toHaveLength(1);
  await shard.restart();
  await shard.checkpoint();
  await shard.restart();
  expect(countOf((await shard.ask({ pages: ["0"] })).total)).toBe(7);
  // The rollup was empty, so it has no packs, and the group's own row follows the search for them.
  expect(shard.rowsRead).toBe(3);
});

test("a rollup is kept up until the horizon that passed it is on record", async () => {
  const shard = await newShard();
  shard.add(hourly(range(0, 7), 1));
  await shard.checkpoint();
  await shard.rollUp();
  shard.add([{ window: 5 * HOUR, page: "0", keys: ["late"] }]);
  const saving = shard.checkpoint();
  shard.sketch.raiseHorizon(HOUR);
  await saving;
  await shard.restart();
  expect(countOf((await shard.ask({ pages: ["0"] })).total)).toBe(8);
});

test("a sketch that is dropped while a rollup is made leaves none behind", async () => {
  const shard = await newShard();
  shard.add(hourly(range(0, 25), 20));
  await shard.checkpoint();
  shard.onNextScan(() => {
    shard.sketch.raiseHorizon(Infinity);
    return shard.checkpoint();
  });
  await shard.rollUp();
  expect(await shard.keys()).toEqual([SHARD_STATE_KEY]);
});

test("no question reads a rollup that is still being made", async () => {
  const shard = await newShard();
  shard.add(hourly(range(0, 7), 1));
  await shard.checkpoint();
  let count;
  shard.onNextScan(async () => (count = countOf((await shard.ask({ pages: ["0"] })).total)));
  await shard.rollUp();
  expect(count).toBe(7);
});

test("a shard that stops gives up the rollup that it is making", async () => {
  const shard = await newShard();
  shard.add(hourly(range(0, 25), 1));
  await shard.checkpoint();
  const [before, stop] = [await shard.keys(), new AbortController()];
  shard.onNextScan(() => stop.abort());
  await shard.rollUp(0, stop.signal);
  expect(await shard.keys()).toEqual(before);
});

test("the search for blocks to roll up lets other work in", async () => {
  const shard = await newShard();
  // Each window has blocks of its own, and none is worth a rollup.
  for (const block of range(-50_000, 0)) shard.sketch.windows.noteChange(block * 16 * 24 * HOUR);
  let hasYielded = false;
  setImmediate(() => (hasYielded = true));
  await shard.rollUp();
  expect(hasYielded).toBe(true);
});
