// The time from an event to an answer that includes it, and what a live load and no load cost each process.
import assert from "node:assert/strict";
import { setTimeout } from "node:timers/promises";
import { topicNames } from "../../../packages/kafka/src/topics.ts";
import { apiAt, until } from "../../support/index.ts";
import { LiveLoad } from "./live-load.ts";
import { meter, sum } from "./meter.ts";
import { httpCaller, jsonOf } from "./questions/callers.ts";
import type { Context, Result } from "./section.ts";
import { answersOf, type Installation, withWarmSketchd } from "./sketchd.ts";
import { bytesOf, createTopic, deleteTopics, warmUpTopics } from "./topics.ts";

/** The target is for the first. Its warm-up is long, since a light load is slow to get the JITs to compile its paths. */
const LOADS = [
  { perSecond: 1000, warmUpSeconds: 30 },
  { perSecond: 100_000, warmUpSeconds: 3 },
];
/** The polls cost more than a light load does, so each load is timed first, and then metered without them. */
const SECONDS = { timed: 20, metered: 10, idle: 6 };
const IDLE_STRETCHES = 7;
const CONTAINS = "/v1/sketches/seen/contains";
const POLL_MS = 3;
const P99_MS_MAX = 50;

/** Times an event of each batch, from when it was due until a reply has said that its id is present. */
async function timeEvents({ query }: Installation, load: LiveLoad, perSecond: number, seconds: number) {
  const caller = await httpCaller(query.url);
  const waiting = new Map<string, number>();
  const delays: number[] = [];
  let isLoaded = true;

  async function poll(): Promise<void> {
    const ids = [...waiting.keys()];
    if (ids.length === 0) return;
    assert(performance.now() - waiting.get(ids[0]) < 120_000, `${ids[0]} never became present`);
    const { present } = jsonOf((await caller.prepare(CONTAINS, JSON.stringify({ keys: ids }))())());
    for (const id of ids.filter((_, at) => present[at])) {
      delays.push(performance.now() - waiting.get(id));
      waiting.delete(id);
    }
  }
  async function look(): Promise<void> {
    while (isLoaded || waiting.size > 0) await Promise.all([poll(), setTimeout(POLL_MS)]);
  }

  const sent = load.send(perSecond, seconds, (id, dueAt) => waiting.set(id, dueAt));
  await Promise.all([sent.finally(() => (isLoaded = false)), look()]).finally(caller.close);
  delays.sort((a, b) => a - b);
  const at = (share: number) => delays[Math.ceil(share * delays.length) - 1];
  return { median: at(0.5), p99: at(0.99), longest: at(1) };
}

/** Each process's share of a core during `work`, in percent, and the growth of the deltas topic. */
async function costOf(context: Context, installation: Installation, work: () => Promise<unknown>) {
  const { prefix, workers, mergers, query } = installation;
  const { shards } = await apiAt(query.url).status();
  const deltasBytes = () => sum(bytesOf(context, topicNames(prefix).deltas, shards.length));
  const before = deltasBytes();
  const roles = { worker: workers[0], merger: mergers[0], query };
  const { processes, brokerNs, seconds } = await meter(context, roles, 1, work);
  const percent = (ns: number) => ns / seconds / 1e7;
  return {
    roles: Object.entries(processes).map(([role, { ns }]) => ({ role, percent: percent(ns) })),
    broker: percent(brokerNs),
    deltasKbPerSecond: (deltasBytes() - before) / seconds / 1000,
  };
}

/** The median stretch, since a last checkpoint and V8's compaction of the heaps fall into the first few. */
async function idleCost(context: Context, installation: Installation, seconds: number) {
  const stretches = [];
  while (stretches.length < IDLE_STRETCHES)
    stretches.push(await costOf(context, installation, () => setTimeout(1000 * seconds)));
  const total = ({ roles }) => sum(roles.map(({ percent }) => percent));
  return stretches.sort((a, b) => total(a) - total(b))[IDLE_STRETCHES >> 1];
}

async function measure(context: Context, installation: Installation, topic: string) {
  const api = apiAt(installation.query.url);
  await installation.open();
  await until(async () => (await api.status()).sketches.seen.asOf, "sketchd to follow the topic");
  const scaled = (seconds: number) => Math.ceil(seconds * context.scale);
  const [timed, metered] = [scaled(SECONDS.timed), scaled(SECONDS.metered)];

  const events = sum(
    LOADS.map(({ perSecond, warmUpSeconds }) => perSecond * (warmUpSeconds + timed + metered)),
  );
  const load = new LiveLoad(context, topic, events);
  const loaded = [];
  try {
    for (const { perSecond, warmUpSeconds } of LOADS) {
      await timeEvents(installation, load, perSecond, warmUpSeconds);
      const delays = await timeEvents(installation, load, perSecond, timed);
      const cost = await costOf(context, installation, () => load.send(perSecond, metered));
      loaded.push({ perSecond, delays, ...cost });
    }
  } finally {
    load.close();
  }
  await api.caughtUp();
  await load.truth.check("sketchd", answersOf(installation.query));
  return { idle: await idleCost(context, installation, scaled(SECONDS.idle)), loaded };
}

export async function latency(context: Context): Promise<Result> {
  const [topic, { none: warmUp }] = [await createTopic(context), await warmUpTopics(context)];
  const { idle, loaded } = await withWarmSketchd(context, { topic, warmUp }, (installation) =>
    measure(context, installation, topic),
  );
  await deleteTopics(context, topic);

  const costCells = ({ roles, broker, deltasKbPerSecond }: typeof idle) => [
    ...roles.map(({ percent }) => percent),
    broker,
    deltasKbPerSecond,
  ];
  return {
    rows: [
      {
        measure: `Event to answer at ${LOADS[0].perSecond.toLocaleString("en")} events a second, p99`,
        unit: "ms",
        sketchd: loaded[0].delays.p99,
        peer: { name: "a fixed limit", figure: P99_MS_MAX },
        target: { atMost: 1 },
      },
      ...idle.roles.map(({ role, percent }) => ({
        measure: `Idle ${role} process`,
        unit: "% of a core",
        sketchd: percent,
        peer: { name: "a fixed limit", figure: 1 },
        target: { atMost: 1.5 },
      })),
    ],
    tables: [
      {
        caption: "Event to answer: one worker, one merger and one query process, uncompressed.",
        head: ["Events a second", "Median ms", "p99 ms", "Longest ms"],
        rows: loaded.map(({ perSecond, delays }) => [perSecond, delays.median, delays.p99, delays.longest]),
      },
      {
        caption: "What those loads cost, with no queries. CPU time is in percent of one core.",
        head: ["Events a second", "Worker", "Merger", "Query", "Broker", "Deltas, KB a second"],
        rows: [[0, ...costCells(idle)], ...loaded.map((each) => [each.perSecond, ...costCells(each)])],
      },
    ],
  };
}
