// What clients notice of a merger's crash and of a rolling restart, and what a standby costs. Exits 1 on a missed target.
// Usage: tsx test/bench/failover/main.ts
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { connectTopics, startKafka, tempDir, uniqueName } from "../../support/index.ts";
import { cpuSeconds, diskMb, report } from "../installation.ts";
import { asNdjson, CONFIG, events } from "../workload.ts";
import { Clients, type Outcomes } from "./clients.ts";
import { Installation, type Pod } from "./rollout.ts";

const BACKLOG_EVENTS = 1_000_000;
const EVENTS_PER_SECOND = 10_000;
const SENDS_PER_SECOND = 10;
const WARM_UP_MS = 4000;
const STEADY_MS = 12_000;
const READ_MS_MAX = 1000;
const SKETCHES = { ...CONFIG.sketches, countries: { ...CONFIG.sketches.visitors, by: ["country"] } };

const scratch = (process.env.SKETCHD_TEST_SCRATCH = tempDir());
const kafka = await startKafka();
try {
  await withLoad(0, measureCost);
  await withLoad(1, async (installation, clients) => {
    await measureCost(installation, clients);

    const crash = await clients.during(() => installation.crashMerger());
    console.log("kill -9 of a merger, until it is back");
    show("reads", crash.reads, { msLimit: READ_MS_MAX });
    show("writes", crash.writes, { mayFail: true });

    const rollout = await clients.during(() => installation.rollOut());
    console.log("a rolling restart of every role");
    show("reads", rollout.reads);
    show("writes", rollout.writes);
  });
} catch (error) {
  console.error(error);
  process.exitCode = 1;
} finally {
  await kafka.stop();
}
if (process.exitCode) console.log(`FAILED. The logs are in ${scratch}`);
else rmSync(scratch, { recursive: true });

/** Runs `body` on a new installation that has read its topic's backlog, while the topic gets more events. */
async function withLoad(
  standbys: number,
  body: (installation: Installation, clients: Clients) => Promise<void>,
) {
  const { brokers } = kafka;
  const topics = await connectTopics(brokers);
  const topic = await topics.create(4).finally(topics.close);
  const installation = new Installation({
    kafka: { brokers, prefix: uniqueName("sketchd"), standbys },
    sources: { clicks: { ...CONFIG.sources.clicks, topic } },
    sketches: SKETCHES,
  });
  const kcat = spawn("kcat", ["-P", "-b", brokers[0], "-t", topic], {
    stdio: ["pipe", "inherit", "inherit"],
  });
  let [sending, clients]: [NodeJS.Timeout?, Clients?] = [];
  try {
    for (const chunk of asNdjson(events(BACKLOG_EVENTS), 10_000))
      if (!kcat.stdin.write(chunk)) await once(kcat.stdin, "drain");
    await installation.start();
    const live = asNdjson(events(100_000_000, 2), EVENTS_PER_SECOND / SENDS_PER_SECOND);
    sending = setInterval(() => kcat.stdin.write(live.next().value), 1000 / SENDS_PER_SECOND);
    await body(installation, (clients = new Clients(installation)));
  } finally {
    clearInterval(sending);
    clients?.close();
    kcat.stdin.end();
    await installation.stop();
    writeFileSync(join(scratch, `standbys-${standbys}.log`), installation.logs());
  }
}

async function measureCost(installation: Installation, clients: Clients): Promise<void> {
  const mergers = installation.pods("merger");
  const sum = (figureOf: (pod: Pod) => number) => mergers.reduce((total, pod) => total + figureOf(pod), 0);
  // A backup makes every shard checkpoint, so that the backlog's cells are on disk in both runs.
  await (await fetch(`${installation.endpoint().url}/v1/backup`)).arrayBuffer();
  await clients.during(() => sleep(WARM_UP_MS));

  const [cpuBefore, startedAt] = [sum(cpuSeconds), performance.now()];
  const { reads, writes } = await clients.during(() => sleep(STEADY_MS));
  const cores = (sum(cpuSeconds) - cpuBefore) / ((performance.now() - startedAt) / 1000);
  console.log(`standbys: ${installation.config.kafka.standbys}, with no fault`);
  const [memory, disk] = [Math.round(sum(residentMb)), sum(({ dataDir }) => diskMb(dataDir))];
  console.log(
    `  the mergers together: ${Math.round(cores * 100)}% of a core, ${memory} MB resident, ${disk} MB on disk`,
  );
  show("reads", reads);
  show("writes", writes);
}

function residentMb({ pid }: Pod): number {
  return (Number(/^VmRSS:\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, "utf8"))![1]) * 1024) / 1e6;
}

function show(
  what: string,
  { count, slowestMs, errors }: Outcomes,
  { mayFail = false, msLimit = Infinity } = {},
) {
  console.log(`  failed ${what}: ${errors.length} of ${count}`);
  if (errors.length > 0 && !mayFail) {
    console.log(
      errors
        .slice(0, 5)
        .map((error) => `    ${error}`)
        .join("\n"),
    );
    process.exitCode = 1;
  }
  report(`  slowest of the ${what}`, slowestMs, "ms", msLimit);
}
