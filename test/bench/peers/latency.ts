// The time from an event to an answer that includes it, while sketchd takes half of its full load.
import assert from "node:assert/strict";
import { setTimeout } from "node:timers/promises";
import { apiAt, connectTopics, until } from "../../support/index.ts";
import { START_MS } from "../workload.ts";
import { prepareReplay } from "./replay.ts";
import type { Context, Result } from "./section.ts";
import { answersOf, runSketchd, withWarmSketchd } from "./sketchd.ts";
import { createTopic, deleteTopics, mainTopics, PARTITIONS, warmUpTopics } from "./topics.ts";

/** The worker's flush interval, from services/worker/src/worker.ts. */
const FLUSH_INTERVAL_MS = 250;
/** Not a divisor of the flush interval, so probes meet flushes at every phase. */
const PROBE_MS = 17;
const POLL_MS = 20;
/** The share of the requested rate that the load must reach. Below it, the delays would be those of an easier load. */
const RATE_SHARE_MIN = 0.97;

/** Sends events among the load until it ends, and times each from when it was due until its id is present. */
async function probe(context: Context, topic: string, url: string, load: () => Promise<number>) {
  const topics = await connectTopics(context.brokers);
  const api = apiAt(url);
  const waiting = new Map<string, number>();
  const delays: number[] = [];
  let isLoaded = true;

  async function write(): Promise<void> {
    for (let [sent, dueAt] = [0, performance.now()]; isLoaded;) {
      const messages = [];
      // A probe is timed from when it was due, which avoids coordinated omission.
      for (; dueAt <= performance.now(); dueAt += PROBE_MS) {
        const event = { event_id: `probe-${sent}`, ts: START_MS, user_id: "u0", page: "/probe" };
        waiting.set(event.event_id, dueAt);
        messages.push({ partition: sent++ % PARTITIONS, value: JSON.stringify(event) });
      }
      await topics.send(topic, messages);
      await setTimeout(Math.max(0, dueAt - performance.now()));
    }
  }

  async function look(): Promise<void> {
    while (isLoaded || waiting.size > 0) {
      await setTimeout(POLL_MS);
      const ids = [...waiting.keys()];
      if (ids.length === 0) continue;
      assert(performance.now() - waiting.get(ids[0]) < 120_000, `${ids[0]} never became present`);
      const { present } = await api.contains("seen", ids);
      for (const id of ids.filter((_, at) => present[at])) {
        delays.push(performance.now() - waiting.get(id));
        waiting.delete(id);
      }
    }
  }

  const loaded = load().finally(() => (isLoaded = false));
  const [rate] = await Promise.all([loaded, write(), look()]).finally(topics.close);
  return { rate, delays: delays.sort((a, b) => a - b) };
}

export async function latency(context: Context): Promise<Result> {
  const [{ none: backlog }, { none: warmUp }] = [await mainTopics(context), await warmUpTopics(context)];
  const fullLoad =
    context.results.pipeline?.fullLoad ??
    backlog.events / (await runSketchd(context, backlog, warmUp)).seconds;
  const asked = fullLoad / 2;

  const [topic, replay] = [await createTopic(context), await prepareReplay(context, backlog)];
  const { rate, delays } = await withWarmSketchd(context, { topic, warmUp }, async ({ query, open }) => {
    const api = apiAt(query.url);
    await open();
    await until(async () => (await api.status()).sketches.seen.asOf, "sketchd to follow the topic");
    const probed = await probe(context, topic, query.url, () => replay(topic, asked));
    await api.caughtUp();
    await backlog.truth.check("sketchd", answersOf(query));
    return probed;
  });
  await deleteTopics(context, topic);

  const at = (share: number) => delays[Math.ceil(share * delays.length) - 1];
  return {
    rows: [
      {
        measure: "Event to answer at half load, p99",
        unit: "ms",
        sketchd: at(0.99),
        peer: { name: "the flush interval", figure: FLUSH_INTERVAL_MS },
        target: { atMost: 4 },
      },
      {
        measure: "The load of that run",
        unit: "events a second",
        sketchd: rate,
        peer: { name: "half of full load", figure: asked },
        target: { atLeast: RATE_SHARE_MIN },
      },
    ],
    tables: [
      {
        caption: "Event to answer: one worker, one merger and one query process, uncompressed.",
        head: ["Full load, events a second", "Load", "Events timed", "Median ms", "p99 ms", "Longest ms"],
        rows: [[fullLoad, rate, delays.length, at(0.5), at(0.99), at(1)]],
      },
    ],
  };
}
