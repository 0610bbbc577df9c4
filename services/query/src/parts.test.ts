import { horizonAt } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { gatherRetained } from "./parts.ts";
import { DAY, sketchOf } from "./testing/sketches.ts";

const sketch = sketchOf({ window: "1d", retain: "7d" });
const where = new Map();

function gather(parts, question = {}) {
  return gatherRetained({ layout: { peers: [] } }, sketch, { where, ...question }, async (horizon) => ({
    parts: parts.map((part) => new pb.Part(part)),
    earliest: horizon,
  }));
}

test("an answer is as fresh as its stalest part, and shows a gap", async () => {
  const { freshness } = await gather([{ asOf: 2000, lost: 7, lostAt: 500 }, { asOf: 1000 }]);
  expect(freshness).toEqual({
    asOf: "1970-01-01T00:00:01.000Z",
    gap: { offsets: 7, noticedAt: "1970-01-01T00:00:00.500Z" },
  });
});

test("one part that has not caught up refuses the whole, with its lag", async () => {
  await expect(gather([{ asOf: 1000 }, { lag: 420 }])).rejects.toMatchObject({
    code: "catching_up",
    message: expect.stringContaining("420 offsets"),
  });
});

test("maxLag refuses only a staler answer", async () => {
  const parts = [{ asOf: Date.now() - DAY }];
  await expect(gather(parts, { maxLagMs: 2000 })).rejects.toMatchObject({ code: "stale" });
  await expect(gather(parts, { maxLagMs: 2 * DAY })).resolves.toHaveProperty("freshness.asOf");
});

test("a question is planned again from the horizon of a shard that has dropped more", async () => {
  const horizon = horizonAt(sketch, Date.now()) + 3 * DAY;
  const { earliest } = await gather([{ asOf: 1, horizon }, { asOf: 1 }]);
  expect(earliest).toBe(horizon);
});
