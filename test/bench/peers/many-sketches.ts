// What an event costs with 32 sketches on its source, and with one. One run of each.
import assert from "node:assert/strict";
import { apiAt } from "../../support/index.ts";
import { CONFIG } from "../workload.ts";
import { logged, USAGE_HEAD, usageCells } from "./meter.ts";
import type { Context, Result } from "./section.ts";
import { answersOf, type Job, measureDrain, withWarmSketchd } from "./sketchd.ts";
import { type Backlog, deleteTopics, produceViews, type Topic } from "./topics.ts";

const EVENTS = 2_000_000;
const WARM_UP_EVENTS = 300_000;

const KINDS = {
  visitors: CONFIG.sketches.visitors,
  seen: { ...CONFIG.sketches.seen, capacity: EVENTS },
  minutes: { type: "hll", key: "user_id", window: "1m" },
  countries: { type: "hll", key: "user_id", by: ["country", "props.ref"], window: "5m" },
  pairs: { type: "hll", key: ["user_id", "page"], by: ["country"], window: "1d" },
  pages: { type: "hll", key: "page", by: ["props.v"], window: "1h" },
  users: { type: "bloom", key: "user_id", by: ["country"], errorRate: 0.01, window: "1h", retain: "3650d" },
  variants: { type: "bitmap", key: "props.v", by: ["country"], window: "1h" },
};
/** Each kind comes once with each filter. They pass all events, about three quarters, half, and a quarter. */
const FILTERS = {
  "": undefined,
  "-unmailed": { "props.ref": { not: "mail" } },
  "-low": { "props.v": { lt: 500 } },
  "-western": { country: ["DE", "FR"] },
};

const MANY = Object.fromEntries(
  Object.entries(FILTERS).flatMap(([suffix, where]) =>
    Object.entries(KINDS).map(([name, kind]) => [name + suffix, { ...kind, where }]),
  ),
);

function run(context: Context, sketches: Job["sketches"], backlog: Backlog, warmUp: Topic) {
  const job: Job = { source: CONFIG.sources.clicks, sketches, firstCount: ["visitors", "where.page=/p/1"] };
  return withWarmSketchd(context, { topic: backlog.name, warmUp, job }, async (installation) => {
    const usage = await measureDrain(context, installation, backlog);
    const { count, present } = answersOf(installation.query);
    await backlog.truth.check("sketchd", { count, present: "seen" in sketches ? present : undefined });
    if ("variants-low" in sketches)
      assert.equal((await apiAt(installation.query.url).count("variants-low")).count, 500);
    return logged(`${Object.keys(sketches).length} sketches`, usage);
  });
}

export async function sketches(context: Context): Promise<Result> {
  const { none: backlog } = await produceViews(context, { events: Math.round(EVENTS * context.scale) }, [
    "none",
  ]);
  const { none: warmUp } = await produceViews(context, { events: WARM_UP_EVENTS, seed: 2 }, ["none"]);
  const one = await run(context, { visitors: KINDS.visitors }, backlog, warmUp);
  const many = await run(context, MANY, backlog, warmUp);
  for (const { name } of [backlog, warmUp]) await deleteTopics(context, name);

  const count = Object.keys(MANY).length;
  return {
    rows: [
      {
        measure: `${count} sketches on one source`,
        unit: "CPU ns an event",
        sketchd: many.ns,
        peer: { name: "one sketch", figure: one.ns },
        // The filters leave five eighths of the keys, so the work is that of 20 sketches.
        target: { atMost: 20 },
      },
    ],
    tables: [
      {
        caption: `Sketches: ${backlog.events.toLocaleString("en")} uncompressed events, one worker and one merger.`,
        head: ["Sketches", ...USAGE_HEAD],
        rows: [
          [1, ...usageCells([one])],
          [count, ...usageCells([many])],
        ],
      },
    ],
  };
}
