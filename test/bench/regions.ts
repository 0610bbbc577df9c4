// Two regions on two brokers, each under a steady load: how long a key takes from one to the other, and what the
// link carries. Exits 1 on a missed target.
// Usage: tsx test/bench/regions.ts [EVENTS A SECOND IN EACH REGION] [SECONDS]
import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { apiAt, connectTopics, startSketchd, tempDir, until } from "../support/index.ts";
import { startLinkedKafka } from "../support/kafka/linked.ts";
import { report } from "./installation.ts";
import { CONFIG, events, START_MS } from "./workload.ts";

const [RATE = 5000, SECONDS = 30] = process.argv.slice(2).map(Number);
const WARM_UP_SECONDS = 5;
const IDLE_SECONDS = 6;
/** Each tick sends a batch and one key to look for. It doesn't divide the flush interval, so keys meet every phase. */
const TICK_MS = 37;
const POLL_MS = 20;
const NAMES = ["eu", "us"];

const clusters = await Promise.all(NAMES.map(startLinkedKafka));
const cleanUps: (() => unknown)[] = clusters.map(({ stop }) => stop);
const linkBytes = () => clusters.reduce((sum, { link }) => sum + link.bytes, 0);

async function startRegion(name: string, at: number) {
  const { brokers } = clusters[at];
  const topics = await connectTopics(brokers);
  cleanUps.push(topics.close);
  const topic = await topics.create(4);
  const config = {
    ...CONFIG,
    region: name,
    kafka: { brokers },
    peers: { [NAMES[1 - at]]: { brokers: clusters[1 - at].linkBrokers } },
    sources: { clicks: { ...CONFIG.sources.clicks, topic } },
  };
  const dataDir = tempDir();
  cleanUps.push(() => rmSync(dataDir, { recursive: true }));
  const server = await startSketchd("serve", { config, dataDir });
  cleanUps.push(server.kill);
  return {
    name,
    api: apiAt(server.url),
    // The workload spans four hours, so with this count its times move as fast as the clock.
    stream: events(RATE * 4 * 3600, 1 + at * 1_000_003),
    send: (values: string[]) =>
      topics.send(
        topic,
        values.map((value) => ({ value })),
      ),
  };
}

type Region = Awaited<ReturnType<typeof startRegion>>;
let probes = 0;

/** Loads one region, and times keys from before their write until the other region has answered "present". */
async function load(from: Region, to: Region, seconds: number) {
  const waiting = new Map<string, number>();
  const result = { delays: [] as number[], events: 0, eventBytes: 0 };
  const started = performance.now();
  const ticks = Math.round((seconds * 1000) / TICK_MS);

  async function write() {
    const unsent: string[] = [];
    for (let tick = 1; tick <= ticks; tick++) {
      const due = started + tick * TICK_MS;
      if (due > performance.now()) await setTimeout(due - performance.now());
      const key = `probe-${probes++}`;
      const values = [JSON.stringify({ event_id: key, ts: START_MS, user_id: "u0", page: "/p/1" })];
      while (result.events + values.length < (RATE * tick * TICK_MS) / 1000)
        values.push(from.stream.next().value);
      result.events += values.length;
      for (const value of values) result.eventBytes += value.length;
      // A key is timed from when it was due, which avoids coordinated omission.
      waiting.set(key, Math.min(due, performance.now()));
      unsent.push(...values);
      // Ticks that are overdue go together, as a producer's would, or one slow write would delay all the rest.
      if (tick === ticks || due + TICK_MS > performance.now()) await from.send(unsent.splice(0));
    }
  }

  async function look() {
    while (result.delays.length < ticks) {
      assert(performance.now() - started < (seconds + 60) * 1000, `keys from ${from.name} never arrived`);
      await setTimeout(POLL_MS);
      const keys = [...waiting.keys()];
      if (keys.length === 0) continue;
      const { present } = await to.api.contains("seen", keys);
      for (const key of keys.filter((_, index) => present[index])) {
        result.delays.push(performance.now() - waiting.get(key));
        waiting.delete(key);
      }
    }
  }

  await Promise.all([write(), look()]);
  return result;
}

try {
  const [eu, us] = await Promise.all(NAMES.map(startRegion));
  async function bothCaughtUp() {
    const now = Date.now();
    const hasCaughtUp = async ({ api }: Region, { name }: Region) =>
      Date.parse((await api.status()).peers[name].asOf) > now;
    await until(
      async () => (await hasCaughtUp(eu, us)) && hasCaughtUp(us, eu),
      "each region to catch up with the other",
    );
  }
  const loadBoth = (seconds: number) => Promise.all([load(eu, us, seconds), load(us, eu, seconds)]);

  await bothCaughtUp();
  await loadBoth(WARM_UP_SECONDS);
  await bothCaughtUp();
  const before = linkBytes();
  const [there, back] = await loadBoth(SECONDS);
  // Waits until each region has also read the other's copies of its own deltas.
  await bothCaughtUp();
  const loaded = linkBytes();
  await setTimeout(IDLE_SECONDS * 1000);
  const idle = (linkBytes() - loaded) / IDLE_SECONDS;
  assert.deepEqual(await eu.api.export("visitors"), await us.api.export("visitors"));

  const delays = [...there.delays, ...back.delays].sort((a, b) => a - b);
  const at = (share: number) => Math.round(delays[Math.ceil(share * delays.length) - 1]);
  const total = there.events + back.events;
  const perEvent = (bytes: number) => (bytes / total).toFixed(1);
  console.log(`${RATE} events a second in each of two regions for ${SECONDS} s, ${delays.length} keys timed`);
  console.log(`written in one region until found in the other: median ${at(0.5)} ms, longest ${at(1)} ms`);
  report("p99", at(0.99), "ms", 2000);
  console.log(
    `link, all TCP payload both ways: ${perEvent(loaded - before)} bytes an event ` +
      `of ${perEvent(there.eventBytes + back.eventBytes)}; idle, ${Math.round(idle)} bytes a second`,
  );
} finally {
  for (const cleanUp of cleanUps.reverse()) await cleanUp();
}
