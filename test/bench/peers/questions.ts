// Questions to one `serve` on Kafka, beside one Redis that holds the same keys. Times are from request to reply.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { rmSync } from "node:fs";
import { apiAt, startRedis, startSketchd, tempDir, uniqueName } from "../../support/index.ts";
import { untilIdle } from "../installation.ts";
import { interleave, median } from "../measure.ts";
import { type Call, httpCaller, integersOf, jsonOf, redisCaller } from "./questions/callers.ts";
import {
  DAYS,
  denseHours,
  ERROR_RATE,
  eventIds,
  FROM_MS,
  hourlyPages,
  HOURS,
  TO_MS,
  WEEK_FILTER,
} from "./questions/data.ts";
import type { Section } from "./section.ts";
import { produce } from "./topics.ts";

const TOP = 10;
const KEYS_PER_REQUEST = 1000;
const TIMEOUT_MS = 20 * 60_000;
const MONTH = `from=${FROM_MS}&to=${TO_MS}`;

const upTo = (count: number) => [...Array(count).keys()];

function assertNear(count: number, truth: number): void {
  assert.ok(Math.abs(count / truth - 1) < 0.03, `${count} is not near ${truth}`);
}

/** Cycles through the calls for about a second, and returns the median time in ms. */
async function time(calls: readonly Call[]): Promise<number> {
  const times: number[] = [];
  for (const end = performance.now() + 1000; times.length < 3 || performance.now() < end;) {
    const started = performance.now();
    await calls[times.length % calls.length]();
    times.push(performance.now() - started);
  }
  return median(times);
}

export const questions: Section = async (context) => {
  const { brokers, scale, rounds } = context;
  const topicOf = async ({ lines }) => (await produce(context, lines(), ["lz4"]))[0];
  const [pageCount, idCount] = [10_000 * scale, 10_000_000 * scale];
  const redis = await startRedis();
  const dense = denseHours(redis.client);
  const pages = hourlyPages(redis.client, pageCount, TOP);
  const ids = eventIds(redis.client, idCount);
  const config = {
    kafka: { brokers, prefix: uniqueName("sketchd") },
    sources: {
      dense: { topic: await topicOf(dense), time: "ts" },
      pages: { topic: await topicOf(pages), time: "ts" },
      ids: { topic: await topicOf(ids), time: "ts" },
    },
    sketches: {
      dense: { source: "dense", type: "hll", key: "user", window: "1h" },
      pages: { source: "pages", type: "hll", key: "user", by: ["page"], window: "1h" },
      ids: { source: "ids", type: "bloom", key: "id", errorRate: ERROR_RATE, capacity: idCount },
      week: { ...WEEK_FILTER, source: "ids" },
    },
  };
  const dataDir = tempDir();
  const serve = await startSketchd("serve", { config, dataDir });
  const query = await startSketchd("query", { config });
  await apiAt(serve.url).caughtUp(TIMEOUT_MS);
  await untilIdle(serve, TIMEOUT_MS);

  // Every other key was never seen.
  const lookups = upTo((2 * ids.sample.length) / KEYS_PER_REQUEST).map((request) =>
    upTo(KEYS_PER_REQUEST).map((index) =>
      index % 2 ? randomUUID() : ids.sample[(request * KEYS_PER_REQUEST + index) / 2],
    ),
  );
  async function checkLookups(calls: Call[], read: (reply: string) => unknown[]): Promise<void> {
    let falsePositives = 0;
    for (const call of calls) {
      const present = read((await call())());
      assert.equal(present.filter((each, index) => each && index % 2 === 0).length, KEYS_PER_REQUEST / 2);
      falsePositives += present.filter(Boolean).length - KEYS_PER_REQUEST / 2;
    }
    assert.ok(falsePositives <= ERROR_RATE * ids.sample.length);
  }

  const toRedis = await redisCaller(redis.port);
  const daysOf = (page: number) => upTo(DAYS).map((day) => `/p/${page + 1}:${day}`);
  const ofRedis = {
    count: [toRedis.prepare([["PFCOUNT", ...upTo(HOURS).map((hour) => `hour:${hour}`)]])],
    top: [toRedis.prepare(upTo(pageCount).map((page) => ["PFCOUNT", ...daysOf(page)]))],
    contains: lookups.map((keys) => toRedis.prepare([["SMISMEMBER", "ids", ...keys]], 1 + keys.length)),
  };
  assertNear(integersOf((await ofRedis.count[0]())())[0], dense.truth());
  const byPage = integersOf((await ofRedis.top[0]())());
  pages.top().forEach((truth, rank) => assertNear(byPage[rank], truth));
  await checkLookups(ofRedis.contains, integersOf);

  async function prepareAndCheck(url: string) {
    const { prepare, close } = await httpCaller(url);
    const calls = {
      count: [prepare(`/v1/sketches/dense/count?${MONTH}`)],
      total: [prepare(`/v1/sketches/pages/count?${MONTH}`)],
      top: [prepare(`/v1/sketches/pages/count?${MONTH}&by=page&top=${TOP}`)],
      contains: lookups.map((keys) => prepare("/v1/sketches/ids/contains", JSON.stringify({ keys }))),
      "contains, a week": lookups.map((keys) =>
        prepare("/v1/sketches/week/contains", JSON.stringify({ keys })),
      ),
    };
    assertNear(jsonOf((await calls.count[0]())()).count, dense.truth());
    assertNear(jsonOf((await calls.total[0]())()).count, pages.total());
    const { rows } = jsonOf((await calls.top[0]())());
    assert.deepEqual(
      rows.map(({ group }) => group.page),
      upTo(TOP).map((rank) => `/p/${rank + 1}`),
    );
    pages.top().forEach((truth, rank) => assertNear(rows[rank].count, truth));
    for (const each of [calls.contains, calls["contains, a week"]])
      await checkLookups(each, (reply) => jsonOf(reply).present);
    return { calls, close };
  }
  const [together, apart] = [await prepareAndCheck(serve.url), await prepareAndCheck(query.url)];

  const contenders = Object.entries({ redis: ofRedis, serve: together.calls, query: apart.calls }).flatMap(
    ([who, calls]) => Object.entries(calls).map(([what, each]) => [`${who} ${what}`, () => time(each)]),
  );
  // The first round only warms up.
  const times = await interleave<string, number>(1 + rounds, Object.fromEntries(contenders));
  const ms = (name: string) => median(times[name].slice(1));
  const keysPerSecond = (who: string, what = "contains") => (1000 * KEYS_PER_REQUEST) / ms(`${who} ${what}`);
  const setBytes = Number(await redis.client.call("MEMORY", "USAGE", "ids", "SAMPLES", 0));
  const filterBytes = await apiAt(serve.url).metric('sketchd_bloom_memory_bytes{sketch="ids"}');

  for (const { close } of [toRedis, together, apart]) close();
  await Promise.all([serve.kill(), query.kill(), redis.stop()]);
  rmSync(dataDir, { recursive: true });

  const month = `${DAYS} days of ${pageCount.toLocaleString("en")} hourly pages`;
  return {
    rows: [
      {
        measure: `Count over ${HOURS} dense windows`,
        unit: "ms",
        sketchd: ms("serve count"),
        peer: { name: "Redis PFCOUNT", figure: ms("redis count") },
        target: { atMost: 5 },
      },
      {
        measure: `Total over ${month}`,
        unit: "ms",
        sketchd: ms("serve total"),
        peer: { name: `sketchd's ${HOURS}-window count`, figure: ms("serve count") },
        target: { atMost: 5 },
      },
      {
        measure: `Top ${TOP} of those pages`,
        unit: "ms",
        sketchd: ms("serve top"),
        peer: { name: "Redis PFCOUNT, pipelined", figure: ms("redis top") },
        target: { atMost: 1 },
      },
      {
        measure: "Contains, 1,000 keys a request",
        unit: "keys a second",
        sketchd: keysPerSecond("serve"),
        peer: { name: "Redis SMISMEMBER", figure: keysPerSecond("redis") },
        target: { atLeast: 1 },
      },
      {
        measure: "Contains through a query process, default filter with a week of ids",
        unit: "keys a second",
        sketchd: keysPerSecond("query", "contains, a week"),
        peer: { name: "Redis SMISMEMBER", figure: keysPerSecond("redis") },
        target: { atLeast: 1 },
      },
      {
        measure: `Memory for those ${idCount.toLocaleString("en")} keys`,
        unit: "MB",
        sketchd: filterBytes / 1e6,
        peer: { name: "Redis set", figure: setBytes / 1e6 },
        target: { atMost: 0.1 },
      },
    ],
    tables: [
      {
        caption: "The same questions through a query process of its own, in ms",
        head: ["Question", "`serve`", "`query` and a merger"],
        rows: Object.keys(together.calls).map((what) => [what, ms(`serve ${what}`), ms(`query ${what}`)]),
      },
    ],
  };
};
