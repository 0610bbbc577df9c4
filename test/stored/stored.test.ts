// Data that an earlier release stored must open with nothing missing. Each folder here was written by the release of
// that format version.
import { cpSync, readdirSync, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { gunzipSync } from "node:zlib";
import { FORMAT_VERSION } from "@sketchd/core";
import { connectKafka } from "@sketchd/kafka";
import { pipeline, redisPortOf, WITH_REDIS } from "../e2e/redis-clients.ts";
import {
  apiAt,
  asMessages,
  configFile,
  connectTopics,
  describeWith,
  processesPerTest,
  runSketchd,
  sharedKafka,
  tempDir,
  uniqueName,
  until,
} from "../support/index.ts";
import {
  CHECKPOINTED,
  configOn,
  dedupeTo,
  events,
  idsOf,
  INTERNAL_TOPICS,
  LOGGED,
  POSTED,
  SHARDS,
  SKETCHES,
} from "./contents.ts";

const start = processesPerTest();
const VERSIONS = Array.from({ length: FORMAT_VERSION }, (_, index) => `v${index + 1}`);
// These include old keys, so a change to hashing or routing would show as double counting.
const LATER = events(5100, 5500);

const restore = (file, dataDir) =>
  runSketchd(["restore", file, "--config", configFile(configOn()), "--data-dir", dataDir]);

async function expectIntact(server, added?) {
  const api = apiAt(server.url);
  const all = [...CHECKPOINTED, ...LOGGED, ...POSTED, ...LATER];
  const fresh = apiAt((await start("serve", { config: configOn() })).url);
  await fresh.post("clicks", all);
  for (const query of ["by=page&step=1h", "where.page=/é1&step=1h", "missing=page&step=1h"]) {
    expect((await api.count("visitors", query)).rows).toEqual((await fresh.count("visitors", query)).rows);
  }
  expect(await api.export("visitors")).toEqual(await fresh.export("visitors"));
  expect((await api.count("pairs")).count).toBe((await fresh.count("pairs")).count);
  const keys = all.filter(({ page }) => page === "/").map(({ user }) => user);
  expect((await api.contains("seen", keys, { page: "/" })).present).toEqual(keys.map(() => true));
  expect((await api.status()).sketches.visitors.added).toBe(added ?? all.length);
  expect(await api.count("users")).toMatchObject({
    count: new Set(all.map(({ user }) => user)).size,
    complete: true,
  });
  expect((await api.count("users", "by=page")).rows).toEqual((await fresh.count("users", "by=page")).rows);
  for (const set of ["old", "new"]) {
    const reads = ["PFCOUNT @hll", "BF.MEXISTS @filter a b c", "EXISTS @deleted", "TTL @hll"];
    const replies = await pipeline(
      redisPortOf(server),
      reads.map((read) => read.replace("@", `${set}:`)),
    );
    expect(replies).toEqual([":3", "*3", ":1", ":1", ":0", ":0", expect.stringMatching(/^:\d+$/)]);
  }
}

test.each(VERSIONS)("a data directory of %s opens intact, and takes more events", async (version) => {
  const dataDir = tempDir();
  cpSync(new URL(`${version}/data`, import.meta.url), dataDir, { recursive: true });
  const server = await start("serve", { config: configOn(), dataDir, args: WITH_REDIS });
  const api = apiAt(server.url);
  expect((await api.status()).shards[0].checkpointOffset).toBeGreaterThan(0);
  await api.post("clicks", LATER);
  await expectIntact(server);
});

// Format 1 had no backups.
test.each(VERSIONS.slice(1))("a backup of %s restores intact, without what was deleted", async (version) => {
  const [dataDir, file] = [tempDir(), fileURLToPath(new URL(`${version}/sketchd.backup`, import.meta.url))];
  const restored = await restore(file, dataDir);
  expect(restored).toMatchObject({ code: 0, stderr: "" });
  const server = await start("serve", { config: configOn(), dataDir, args: WITH_REDIS });
  const api = apiAt(server.url);
  await api.post("clicks", LATER);
  for (const sketch of Object.keys(SKETCHES)) await api.accept(sketch);
  // The tallies of a topic's events stay behind with the workers' commits.
  await expectIntact(server, POSTED.length + LATER.length);
});

test("a directory of an earlier release is not even upgraded by a restore that it is in the way of", async () => {
  const [dataDir, file] = [tempDir(), fileURLToPath(new URL("v2/sketchd.backup", import.meta.url))];
  cpSync(new URL("v1/data", import.meta.url), dataDir, { recursive: true });
  const files = () => readdirSync(`${dataDir}/leveldb`).filter((name) => name !== "LOCK");
  const before = files();
  const refused = await restore(file, dataDir);
  expect(refused).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/is not empty.*another --data-dir/),
  });
  expect(files()).toEqual(before);
});

test("a shard that was stored without rollups checkpoints by itself, so that its new rollups are stored", async () => {
  const dataDir = tempDir();
  cpSync(new URL("v1/data", import.meta.url), dataDir, { recursive: true });
  const { logs } = await start("serve", { config: configOn(), dataDir, args: ["--log-level", "debug"] });
  const checkpoint = await until(() => logs.find(({ msg }) => msg === "checkpointed"), "a checkpoint");
  expect(checkpoint.offset).toBeGreaterThan(0);
});

describeWith(["kafka"], "topics", () => {
  test.each(VERSIONS)("of %s open intact, and the workers resume from their commit", async (version) => {
    const dump = JSON.parse(
      gunzipSync(readFileSync(new URL(`${version}/topics.json.gz`, import.meta.url))).toString(),
    );
    const kafka = { ...sharedKafka(), prefix: uniqueName("sketchd"), shards: SHARDS };
    const ports = await connectKafka(kafka, { debug() {}, info() {}, warn() {}, error() {} });
    const topics = await connectTopics(kafka.brokers);
    const topic = await topics.create(1);
    const config = { ...configOn(topic), kafka, dedupe: dedupeTo(uniqueName("unique")) };
    const noMirror = () => ({ get: async () => [] });
    await ports.dedupe({ name: "users", topics: new Map(), ...config.dedupe.users }, "local", noMirror);
    // Kafka chooses topic ids, so the ids in the dump are replaced with those of the new topics.
    const ids = await idsOf(ports, kafka.prefix, topic);
    const renamed = (text) =>
      (dump.ids ?? []).reduce((all, id, index) => all.replaceAll(id, ids[index]), text);
    const bytes = (text) =>
      text == null ? null : Buffer.from(renamed(Buffer.from(text, "base64").toString("latin1")), "latin1");
    for (const name of INTERNAL_TOPICS) {
      const records = dump.topics[name].map(({ partition, key, value }) => ({
        partition,
        key: bytes(key),
        value: bytes(value),
      }));
      await topics.send(`${kafka.prefix}-${name}`, records);
    }
    // Tombstones stand in for the events that were already read, so only the dump can restore those.
    await topics.send(topic, [...Array(dump.commit.offset).fill({ value: null }), ...asMessages(LATER)]);
    const committed = new AbortController();
    await ports.source("clicks", topic).run(async (lease) => {
      await lease.commit(dump.commit.offset, bytes(dump.commit.metadata).toString("base64"));
      committed.abort();
    }, committed.signal);
    await Promise.all([ports.close(), topics.close()]);

    const server = await start("serve", { config, args: WITH_REDIS });
    const api = apiAt(server.url);
    await api.caughtUp();
    await expectIntact(server);
    const counted = (outcome) =>
      api.metric(`sketchd_dedupe_events_total{dedupe="users",outcome="${outcome}"}`);
    await until(
      async () => (await counted("forwarded")) + (await counted("duplicate")) >= LATER.length,
      "dedupe",
    );
    expect([await counted("forwarded"), await counted("duplicate")]).toEqual([200, 200]);
    expect(server.logs.some(({ msg }) => msg.endsWith("into blocks"))).toBe(version === "v1");
  });
});
