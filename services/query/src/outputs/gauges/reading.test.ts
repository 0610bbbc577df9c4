import { jest } from "@jest/globals";
import { pb } from "@sketchd/proto";
import { DAY, HOUR, sketchOf } from "../../testing/sketches.ts";
import { readOutput } from "./reading.ts";

const MIDNIGHT = Date.parse("2026-03-10T00:00Z");
const sketch = sketchOf({ window: "1h", retain: "30d" });
afterEach(() => jest.restoreAllMocks());

/** Reads an output of one empty shard, and adds the range that the shard was last asked for, relative to midnight. */
async function readAt(now, settings, result, peers = []) {
  jest.spyOn(Date, "now").mockReturnValue(now);
  let range;
  const select = async (_shard, { from, to }) => {
    range = [from - MIDNIGHT, to - MIDNIGHT];
    return new pb.ShardResult({ horizon: -Infinity, ...result });
  };
  const cluster = { layout: { region: "eu", peers, shards: 1 }, shards: { select } };
  return { ...(await readOutput(cluster, sketch, { by: [], ...settings })), range };
}

const ZERO = [{ values: [], count: 0 }];
const over = { overMs: 2 * HOUR };

test.each([
  ["a stretch is widened to whole windows", over, 500, [-2 * HOUR, Infinity]],
  ["a stretch goes back from asOf, not from the clock", over, -500, [-3 * HOUR, Infinity]],
  ["a step is shown once it has ended", { step: "1d" }, 0, [-DAY, 0]],
  ["a step is not shown until asOf has passed its end", { step: "1d" }, -1, [-2 * DAY, -DAY]],
  ["a day is its zone's", { step: "1d", tz: "Europe/Berlin" }, 0, [-DAY - HOUR, -HOUR]],
])("%s", async (_title, settings, sinceMidnight, range) => {
  const asOf = MIDNIGHT + sinceMidnight;
  expect(await readAt(MIDNIGHT + 1000, settings, { asOf })).toEqual({ rows: ZERO, asOf, range });
});

test("a stale count is withheld, unless its step had ended by then", async () => {
  const [now, asOf] = [MIDNIGHT + 600_000, MIDNIGHT + 1000];
  for (const settings of [over, {}])
    expect(await readAt(now, settings, { asOf })).toMatchObject({
      rows: [],
      asOf,
      problem: expect.stringContaining("more than 2m ago"),
    });
  expect((await readAt(now, { step: "1d" }, { asOf })).rows).toEqual(ZERO);
  expect((await readAt(now, { step: "1d" }, { asOf: MIDNIGHT - 1 })).rows).toEqual([]);
});

test("a peer that is late or unheard withholds the count", async () => {
  const read = (peers) => readAt(MIDNIGHT, over, { asOf: MIDNIGHT, peers }, ["us"]);
  expect(await read({ us: { asOf: MIDNIGHT - 1000 } })).toMatchObject({ rows: ZERO, asOf: MIDNIGHT - 1000 });
  expect(await read({ us: { asOf: MIDNIGHT - HOUR } })).toMatchObject({ rows: [], asOf: MIDNIGHT - HOUR });
  expect(await read({})).toMatchObject({ rows: [], problem: expect.stringContaining("peer") });
});

test("a gap withholds the count while the stretch touches it", async () => {
  const gaps = [{ from: MIDNIGHT - 3 * HOUR, to: MIDNIGHT - HOUR, cause: "deleted", region: "", offsets: 0 }];
  const read = (now) => readAt(now, over, { asOf: now, gaps });
  expect(await read(MIDNIGHT)).toMatchObject({ rows: [], problem: expect.stringContaining("(deleted:") });
  expect((await read(MIDNIGHT + HOUR)).rows).toEqual(ZERO);
});
