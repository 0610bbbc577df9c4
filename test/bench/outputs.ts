// How soon a threshold's record follows the event that passed it, with a million groups live, and what idle outputs
// cost the mergers. Exits 1 on a missed target.
// Usage: tsx test/bench/outputs.ts [--groups 1000000] [--crossings 100] [--idle-seconds 60]
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { apiAt, connectTopics, type Sketchd, until } from "../support/index.ts";
import { cpuSeconds, report, untilIdle, withInstallation } from "./installation.ts";
import { median } from "./measure.ts";
import { asNdjson, randomWords } from "./workload.ts";

const LATENCY_MS_MAX = 2000;
const IDLE_PERCENT_MAX = 5;
const MIN = 100;
/** The background traffic, which is 5,000 events a second. It has too few accounts to make a group reach `MIN`. */
const TRAFFIC = { events: 250, everyMs: 50, accounts: 5 };
/** Not a multiple of any role's period, so that crossings meet every phase of those. */
const CROSSING_EVERY_MS = 173;

const { values } = parseArgs({
  options: {
    groups: { type: "string", default: "1000000" },
    crossings: { type: "string", default: "100" },
    "idle-seconds": { type: "string", default: "60" },
  },
});
const [groups, crossings] = [Number(values.groups), Number(values.crossings)];
const idleMs = 1000 * Number(values["idle-seconds"]);

const SETTINGS = {
  sources: { clicks: {} },
  sketches: {
    accounts: { source: "clicks", type: "hll", key: "account", by: ["ip"], window: "1m", retain: "2d" },
  },
};
const OUTPUTS = {
  stuffing: { sketch: "accounts", by: ["ip"], over: "10m", min: MIN, topic: "alerts" },
  daily: { sketch: "accounts", by: ["ip"], step: "1d", topic: "daily" },
};

const ipOf = (group: number) => `10.${group >>> 16}.${(group >>> 8) & 255}.${group & 255}`;
const login = (ip: string, account: number) => JSON.stringify({ ip, account: `account-${account}` });
const logins = (ip: string, accounts: number) =>
  Array.from({ length: accounts }, (_, each) => login(ip, each));

/** One login of each group. Estimates have errors, so the groups `first-N` show how many accounts make `MIN`. */
function* backlog(): Generator<string> {
  for (let accounts = MIN - 10; accounts <= MIN + 10; accounts++)
    yield* logins(`first-${accounts}`, accounts);
  for (let group = 0; group < groups; group++) yield login(ipOf(group), 0);
}

async function accountsForMin(api: ReturnType<typeof apiAt>): Promise<number> {
  for (let accounts = MIN - 10; accounts <= MIN + 10; accounts++)
    if ((await api.count("accounts", `where.ip=first-${accounts}`)).count >= MIN) return accounts;
  throw new Error(`no group's count has reached ${MIN}`);
}

/** The percentage of a core that each set of processes uses while `work` runs. */
async function percentsOfCore(sets: Sketchd[][], work: () => Promise<unknown>): Promise<number[]> {
  const used = () => sets.map((processes) => processes.reduce((sum, each) => sum + cpuSeconds(each), 0));
  const [before, startedAt] = [used(), performance.now()];
  await work();
  const elapsedMs = performance.now() - startedAt;
  return used().map((seconds, index) => Math.round(((seconds - before[index]!) / elapsedMs) * 1e6) / 10);
}

/** Notes when each address's first record arrives. */
async function consumeAlerts({ kafka }: Awaited<ReturnType<typeof connectTopics>>) {
  const arrivals = new Map<string, number>();
  const consumer = kafka.consumer({ groupId: "bench", maxWaitTimeInMs: 500, allowAutoTopicCreation: false });
  await consumer.connect();
  const topic = OUTPUTS.stuffing.topic;
  await until(() => consumer.subscribe({ topic, fromBeginning: true }).then(() => true), "the topic");
  await consumer.run({
    eachMessage: async ({ message }) => {
      const { ip } = JSON.parse(String(message.value)).group;
      if (!arrivals.has(ip)) arrivals.set(ip, performance.now());
    },
  });
  return { arrivals, close: () => consumer.disconnect() };
}

await withInstallation(SETTINGS, asNdjson(backlog(), 10_000), async (start, { brokers, topic }, config) => {
  // Only query processes run outputs, so the baseline needs no other mergers.
  const withOutputs = { ...config, outputs: OUTPUTS };
  const [baseline, , ...mergers] = await Promise.all([
    start("query"),
    ...["worker", "merger", "merger"].map((role) => start(role, [], withOutputs)),
  ]);
  await apiAt(baseline.url).caughtUp();
  const needed = await accountsForMin(apiAt(baseline.url));
  await Promise.all(mergers.map((merger) => untilIdle(merger, 60_000)));
  const [without] = await percentsOfCore([mergers], () => sleep(idleMs / 4));
  await baseline.stop();

  const query = await start("query", [], withOutputs);
  const topics = await connectTopics(brokers);
  const { arrivals, close } = await consumeAlerts(topics);
  const send = (events: string[]) =>
    topics.send(
      topic,
      events.map((value) => ({ value })),
    );
  try {
    await until(
      () => arrivals.has(`first-${needed}`),
      "the record of a group that was above min at the start",
    );
    const ips = Array.from({ length: crossings }, (_, index) =>
      ipOf(Math.floor((index * groups) / crossings)),
    );
    await send(ips.flatMap((ip) => logins(ip, needed - 1)));
    await apiAt(query.url).caughtUp();

    const sentAt = new Map<string, number>();
    const random = randomWords(1);
    const background = () => login(ipOf(random() % groups), random() % TRAFFIC.accounts);
    const sends: Promise<void>[] = [];
    const traffic = setInterval(
      () => sends.push(send(Array.from({ length: TRAFFIC.events }, background))),
      TRAFFIC.everyMs,
    );
    const [busyMergers, busyQuery] = await percentsOfCore([mergers, [query]], async () => {
      for (const ip of ips) {
        await sleep(CROSSING_EVERY_MS);
        assert(!arrivals.has(ip), `${ip} had a record before it reached min`);
        sentAt.set(ip, performance.now());
        sends.push(send([login(ip, needed - 1)]));
      }
      await until(() => ips.every((ip) => arrivals.has(ip)), "every crossing's record", 20_000);
    }).finally(() => clearInterval(traffic));
    await Promise.all(sends);
    const latencies = ips.map((ip) => Math.round(arrivals.get(ip)! - sentAt.get(ip)!));
    console.log(`${groups} groups, ${crossings} crossings`);
    report("from an event to its record, p50", median(latencies), "ms", LATENCY_MS_MAX);
    report("from an event to its record, maximum", Math.max(...latencies), "ms", LATENCY_MS_MAX);
    console.log(`under that traffic: mergers ${busyMergers}% of a core, query process ${busyQuery}%`);

    await apiAt(query.url).caughtUp();
    const [idle, idleQuery] = await percentsOfCore([mergers, [query]], () => sleep(idleMs));
    console.log(
      `idle: mergers ${without}% of a core without outputs and ${idle}% with, query process ${idleQuery}%`,
    );
    report(
      "what idle outputs cost the mergers",
      Math.round(10 * (idle! - without!)) / 10,
      "% of a core",
      IDLE_PERCENT_MAX,
    );
  } finally {
    await close();
    await topics.close();
  }
});
