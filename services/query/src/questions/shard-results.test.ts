import { horizonAt } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { freshnessOf, gatherRetained } from "./shard-results.ts";
import { DAY, sketchOf } from "../testing/sketches.ts";

const sketch = sketchOf({ window: "1d", retain: "7d" });
const where = new Map();
const now = Date.now();
const iso = (time) => new Date(time).toISOString();

async function gather(parts, question = {}, peers = []) {
  const layout = { peers };
  const gathered = await gatherRetained({ layout }, sketch, { where, ...question }, async (floor) => ({
    parts: parts.map((part) => new pb.ShardResult(part)),
    floor,
  }));
  return { floor: gathered.floor, freshness: freshnessOf(layout, gathered) };
}

const deleted = (from, to, offsets, region = "") => ({
  from,
  to,
  cause: "deleted",
  region,
  offsets,
  noticedAt: 500,
});

test("an answer is as fresh as its stalest part, and sums the offsets of unexpired gaps, each once", async () => {
  const gaps = [
    deleted(0, 1, 100),
    deleted(now - 4 * DAY, now - 3 * DAY, 7),
    deleted(0, now - 3 * DAY, 2, "us"),
  ];
  const { freshness } = await gather(
    [
      { asOf: 2000, gaps },
      { asOf: 1000, gaps },
    ],
    { from: now },
  );
  expect(freshness).toEqual({
    complete: true,
    asOf: "1970-01-01T00:00:01.000Z",
    gap: { offsets: 9, noticedAt: "1970-01-01T00:00:00.500Z" },
  });
});

test("a gap that any part knows refuses the whole, unless a partial answer will do", async () => {
  const parts = [{ asOf: 1 }, { asOf: 1, gaps: [deleted(-Infinity, now, 0, "us")] }];
  await expect(gather(parts)).rejects.toMatchObject({ code: "incomplete" });
  expect((await gather(parts, { partial: true })).freshness).toEqual({
    complete: false,
    gaps: [{ from: null, to: iso(now), cause: "deleted", region: "us" }],
    asOf: iso(1),
  });
});

test("one part that has not caught up refuses the whole, with its lag", async () => {
  await expect(gather([{ asOf: 1000 }, { lag: 420 }], { partial: true })).rejects.toMatchObject({
    code: "catching_up",
    message: expect.stringContaining("420 offsets"),
  });
});

test("maxLag refuses only a staler answer", async () => {
  const parts = [{ asOf: Date.now() - DAY }];
  await expect(gather(parts, { maxLagMs: 2000 })).rejects.toMatchObject({ code: "stale" });
  await expect(gather(parts, { maxLagMs: 2 * DAY })).resolves.toHaveProperty("freshness.asOf");
});

test.each([
  [now - 2 * DAY, { maxLagMs: DAY }, "region us only up to"],
  [now - 2 * DAY, { maxPeerLagMs: DAY }, "maxPeerLag=1d"],
  [undefined, { maxLagMs: DAY }, "not yet heard from region us"],
  [now - 2 * DAY, { maxLagMs: DAY, maxPeerLagMs: 3 * DAY }, true],
  [undefined, { maxLagMs: DAY, maxPeerLagMs: Infinity }, false],
  [undefined, {}, false],
])("a peer as of %s, with %j, gives %j", async (asOf, question, expected) => {
  const parts = [
    { asOf: now, peers: { us: { asOf: now } } },
    { asOf: now, peers: asOf && { us: { asOf } } },
  ];
  const asking = gather(parts, question, ["us"]);
  if (typeof expected === "boolean") expect((await asking).freshness.complete).toBe(expected);
  else
    await expect(asking).rejects.toMatchObject({ code: "stale", message: expect.stringContaining(expected) });
});

test("a question is planned again from the horizon of a shard that has dropped more", async () => {
  const horizon = horizonAt(sketch, Date.now()) + 3 * DAY;
  const { floor, freshness } = await gather([{ asOf: 1, horizon }, { asOf: 1 }]);
  expect(floor).toBe(horizon);
  expect(freshness.gaps).toEqual([{ from: null, to: iso(horizon), cause: "expired" }]);
});
