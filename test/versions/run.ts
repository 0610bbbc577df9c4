// What `npm run test:versions` does with one release.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import {
  apiAt,
  configFile,
  runSketchd,
  type Sketchd,
  startKafka,
  startSketchd,
  tempDir,
  until,
} from "../support/index.ts";
import type { KafkaCluster } from "../support/kafka/cluster.ts";
import { checkGoClients, GO_WRITERS } from "./go-clients.ts";
import { Poster, startProducing } from "./load.ts";
import type { Release } from "./releases.ts";
import { ask, roll } from "./roll.ts";

const ROLES = ["query", "worker", "merger", "dedupe"];
/** The name makes the cluster's policy cap its size limit. */
const OUTPUT = "capped-unique";
/** A reader that is left on a follower adds a fetch's whole wait of 500 ms. Restarted JVMs and noise add far less. */
const isClearlySlower = (beforeMs: number, afterMs: number) => afterMs > 2 * beforeMs + 50;

const configFor = (brokers: string[]) => ({
  kafka: { brokers, shards: 3, replicationFactor: brokers.length },
  sources: { clicks: { topic: "clicks", deadLetter: "dead" }, posts: {} },
  sketches: {
    clicks: { source: "clicks", type: "bitmap", key: "id", by: ["group"] },
    posts: { source: "posts", type: "bitmap", key: "id", by: ["group"] },
  },
  dedupe: { clicks: { source: "clicks", key: "id", within: "1h", order: false, output: OUTPUT } },
});

export async function checkRefusal(release: Release): Promise<void> {
  const cluster = await startKafka(release);
  const args = ["--config", configFile(configFor(cluster.brokers)), "--data-dir", tempDir(), "--port", "0"];
  const { code, stderr } = await runSketchd(["serve", ...args]).finally(cluster.stop);
  assert.match(stderr, /lacks version 12 of the Metadata API .*needs Kafka 3\.1 or later/);
  assert.equal(code, 1);
  console.log(`  Refused, as it should be: ${stderr.trim().split("\n").at(-1)}`);
}

/** The processes' logs are written to `logDir`. */
export async function checkRelease(release: Release, goProducer: string, logDir: string): Promise<void> {
  const settings = { "auto.leader.rebalance.enable": false };
  const cluster = await startKafka({ ...release, brokers: 3, topicPolicy: true, settings });
  const { brokers } = cluster;
  const processes = new Map<string, Sketchd>();
  const save = (name: string, text: string) =>
    writeFileSync(join(logDir, `${release.version}-${name}.log`), text);
  try {
    await createTopic(brokers, "clicks", 3);
    const config = configFor(brokers);
    await Promise.all(ROLES.map(async (role) => processes.set(role, await startSketchd(role, { config }))));
    const exits = Array.from(processes, async ([role, { exited }]) =>
      assert.fail(`${role} exited with ${await exited}`),
    );
    await Promise.race([checkRollingRestart(cluster, processes), ...exits]);

    await createTopic(brokers, "go", GO_WRITERS.length);
    await checkGoClients(goProducer, brokers, "go");
    console.log("  Read batches from franz-go and sarama in each codec");
  } finally {
    await Promise.all(Array.from(processes.values(), (each) => each.kill()));
    for (const [role, { logs }] of processes) save(role, logs.map((line) => JSON.stringify(line)).join("\n"));
    for (const node of cluster.nodes) save(`broker-${node.id}`, node.logged());
    await cluster.stop();
  }
}

async function checkRollingRestart(cluster: KafkaCluster, processes: Map<string, Sketchd>): Promise<void> {
  const api = apiAt(processes.get("query")!.url);
  const poster = new Poster(api, "posts");
  // Posts are timed without the load, whose writes would keep waking a reader that is left on a follower.
  const measure = () => api.caughtUp().then(() => poster.medianMs());
  const beforeMs = await measure();
  const stopProducing = startProducing(cluster.brokers, "clicks");
  const moved = await poster.postDuring(roll(cluster)).catch(async (error) => {
    await stopProducing().catch(() => {});
    throw error;
  });
  const produced = await stopProducing();
  const afterMs = await measure();
  console.log(
    `  Restarted each broker and moved ${moved} leaders back; ${poster.failures} posts had to be repeated`,
  );

  await api.caughtUp();
  for (const [sketch, sent] of Object.entries({ clicks: produced, posts: poster.ids })) {
    const { count, complete } = await api.count(sketch);
    assert.deepEqual({ sketch, count, complete }, { sketch, count: sent, complete: true });
  }
  console.log(`  Counted exactly ${produced} produced and ${poster.ids} posted ids`);

  // With no lag, no copy is still on its way to the output.
  for (const lag of ["lag", "routedLag"])
    await until(async () => (await api.status()).dedupe.clicks[lag] === 0, `dedupe to have no ${lag}`);
  const forwarded = await idsIn(cluster.brokers, OUTPUT);
  assert.deepEqual(
    [forwarded.length, new Set(forwarded).size],
    [produced, produced],
    "records and ids in the output",
  );
  console.log("  Dedupe forwarded each id once");

  console.log(`  A post took ${beforeMs.toFixed(1)} ms before and ${afterMs.toFixed(1)} ms after (medians)`);
  assert.ok(!isClearlySlower(beforeMs, afterMs), "posts are clearly slower after the restart");
}

async function createTopic(brokers: string[], topic: string, numPartitions: number): Promise<void> {
  await ask(brokers, `topic ${topic}`, async (admin) => {
    const topics = [{ topic, numPartitions, replicationFactor: brokers.length }];
    await admin.createTopics({ topics, waitForLeaders: false });
    return admin.fetchTopicOffsets(topic);
  });
}

/** The ids of the topic's committed records, as librdkafka reads them. */
async function idsIn(brokers: string[], topic: string): Promise<number[]> {
  const args = ["-C", "-e", "-q", "-b", brokers.join(), "-t", topic, "-X", "isolation.level=read_committed"];
  const { stdout } = await promisify(execFile)("kcat", args, { maxBuffer: 2 ** 28 });
  return stdout
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line).id);
}
