import { horizonAt } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { DAY, sketchOf } from "../testing/sketches.ts";
import { fetchRetained, freshnessOf } from "./shard-results.ts";

const sketch = sketchOf({ window: "1d", retain: "7d" });
const where = new Map();
const now = Date.now();
const iso = (time) => new Date(time).toISOString();

async function fetchWith(results, question = {}, peers = []) {
  const layout = { peers };
  const fetched = await fetchRetained({ layout }, sketch, { where, ...question }, async (floor) => ({
    results: results.map((result) => new pb.ShardResult(result)),
    floor,
  }));
  return { floor: fetched.floor, freshness: freshnessOf(layout, fetched) };
}

const deleted = (from, to, offsets, region = "") => ({
  from,
  to,
  cause: "deleted",
  region,
  offsets,
  noticedAt: 500,
});

test("an answer is as fresh as its stalest result, and sums the offsets of unexpired gaps, each once", async () => {
  const gaps = [
    deleted(0, 1, 100),
    deleted(now - 4 * DAY, now - 3 * DAY, 7),
    deleted(0, now - 3 * DAY, 2, "us"),
  ];
  const { freshness } = await fetchWith(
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

test("a gap in any shard's result fails the question, unless it allows a partial answer", async () => {
  const results = [{ asOf: 1 }, { asOf: 1, gaps: [deleted(-Infinity, now, 0, "us")] }];
  await expect(fetchWith(results)).rejects.toMatchObject({ code: "incomplete" });
  expect((await fetchWith(results, { partial: true })).freshness).toEqual({
    complete: false,
    gaps: [{ from: null, to: iso(now), cause: "deleted", region: "us" }],
    asOf: iso(1),
  });
});

test("one shard that has not caught up fails the question, and the error gives its lag", async () => {
  await expect(fetchWith([{ asOf: 1000 }, { lag: 420 }], { partial: true })).rejects.toMatchObject({
    code: "catching_up",
    message: expect.stringContaining("420 offsets"),
  });
});

test("maxLag refuses only a staler answer", async () => {
  const results = [{ asOf: Date.now() - DAY }];
  await expect(fetchWith(results, { maxLagMs: 2000 })).rejects.toMatchObject({ code: "stale" });
  await expect(fetchWith(results, { maxLagMs: 2 * DAY })).resolves.toHaveProperty("freshness.asOf");
});

test.each([
  [now - 2 * DAY, { maxLagMs: DAY }, "region us only up to"],
  [now - 2 * DAY, { maxPeerLagMs: DAY }, "maxPeerLag=1d"],
  [undefined, { maxLagMs: DAY }, "not yet heard from region us"],
  [now - 2 * DAY, { maxLagMs: DAY, maxPeerLagMs: 3 * DAY }, true],
  [undefined, { maxLagMs: DAY, maxPeerLagMs: Infinity }, false],
  [undefined, {}, false],
])("a peer as of %s, with %j, gives %j", async (asOf, question, expected) => {
  const results = [
    { asOf: now, peers: { us: { asOf: now } } },
    { asOf: now, peers: asOf && { us: { asOf } } },
  ];
  const asking = fetchWith(results, question, ["us"]);
  if (typeof expected === "boolean") expect((await asking).freshness.complete).toBe(expected);
  else
    await expect(asking).rejects.toMatchObject({ code: "stale", message: expect.stringContaining(expected) });
});

test("a question is planned again from the horizon of a shard that has dropped more", async () => {
  const horizon = horizonAt(sketch, Date.now()) + 3 * DAY;
  const { floor, freshness } = await fetchWith([{ asOf: 1, horizon }, { asOf: 1 }]);
  expect(floor).toBe(horizon);
  expect(freshness.gaps).toEqual([{ from: null, to: iso(horizon), cause: "expired" }]);
});
