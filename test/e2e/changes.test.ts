// Changes to a running installation: of its configuration, of its topic, and the passing of time.
import { pb } from "@sketchd/proto";
import { openDisk } from "@sketchd/store";
import {
  apiAt,
  asMessages,
  configFile,
  describeWith,
  processesPerTest,
  runSketchd,
  sharedKafka,
  tempDir,
  uniqueName,
  until,
  withScope,
} from "../support/index.ts";
import { BUNDLE } from "../support/sketchd.ts";

const start = processesPerTest();
const IDS = { source: "clicks", type: "hll", key: "id" };
const SEEN = { source: "clicks", type: "bloom", key: "id" };
const ids = (from, to) => Array.from({ length: to - from }, (_, index) => ({ id: from + index }));

/** The keys of a store's cells, which start with c/ or r/. */
async function cellKeys(dataDir, stores) {
  const disk = await openDisk(dataDir);
  const keys = [];
  for (const store of stores)
    for await (const page of disk.store(store).range("c", "s")) keys.push(...page.map(([key]) => key));
  await disk.close();
  return keys;
}

test("standalone, drop deletes the cells at once, and only when it is safe and confirmed", async () => {
  const dataDir = tempDir();
  const config = { sources: { clicks: {} }, sketches: { ids: IDS, seen: SEEN } };
  const without = { ...config, sketches: { seen: SEEN } };
  const drop = (settings, ...args) =>
    runSketchd(["drop", ...args, "--config", configFile(settings), "--data-dir", dataDir]);
  const first = await start("serve", { config, dataDir });
  await apiAt(first.url).post("clicks", ids(0, 10));
  expect((await drop(without, "ids", "--yes")).stderr).toContain("in use by another process");
  await first.stop();

  expect((await drop(config, "ids", "--yes")).stderr).toContain("still configured");
  expect((await drop(without, "ids")).stderr).toContain("add --yes");
  expect((await drop(without, "idz", "--yes")).stderr).toContain("stored sketches: ids, seen");
  expect(await drop(without, "ids", "--yes")).toMatchObject({ code: 0, stdout: 'Dropped sketch "ids".\n' });
  expect(await cellKeys(dataDir, ["table/0"])).toEqual([expect.stringMatching(/^f\//)]);

  const api = apiAt((await start("serve", { config, dataDir })).url);
  expect((await api.count("ids")).count).toBe(0);
  expect((await api.contains("seen", [9])).present).toEqual([true]);
});

test("a disk that fails a write ends the process with one line, and nothing acknowledged is lost", async () => {
  const [dataDir, config] = [tempDir(), { sources: { clicks: {} }, sketches: { seen: SEEN } }];
  const program = ["sh", "-c", `trap '' XFSZ; ulimit -f 400; exec "$@"`, "sh", process.execPath, BUNDLE];
  const server = await start("serve", { config, dataDir, program });
  let acknowledged = 0;
  const postMore = () =>
    apiAt(server.url)
      .post("clicks", ids(acknowledged, acknowledged + 1000))
      .then(
        () => true,
        () => false,
      );
  while (acknowledged < 100_000 && (await postMore())) acknowledged += 1000;
  expect(await server.exited).toBe(1);
  expect(server.logs.at(-1).msg).toMatch(/^sketchd: can't write to the data directory/);

  const api = apiAt((await start("serve", { config, dataDir })).url);
  const { present } = await api.contains(
    "seen",
    ids(0, acknowledged).map(({ id }) => id),
  );
  expect([acknowledged > 0, present.indexOf(false)]).toEqual([true, -1]);
});

describeWith(["kafka"], "on Kafka", () => {
  async function setUp(scope, partitions, sketches) {
    const topics = await scope.connect();
    const topic = await topics.create(partitions);
    const kafka = { ...sharedKafka(), prefix: uniqueName("sketchd"), shards: 2 };
    const send = (from, to, partition) =>
      topics.send(
        topic,
        asMessages(ids(from, to)).map((each) => ({ ...each, partition })),
      );
    return { topics, topic, send, config: { kafka, sources: { clicks: { topic } }, sketches } };
  }
  const checkpointsOf = (merger) => merger.logs.filter(({ msg }) => msg === "checkpointed").length;
  const reads = (worker) => worker.logs.filter(({ msg }) => msg === "reading the partition");

  test.concurrent(
    "a new sketch backfills itself while the others stay fresh, with old and new workers together",
    () =>
      withScope(async (scope) => {
        const { send, config } = await setUp(scope, 2, { ids: IDS });
        const newConfig = { ...config, sketches: { ids: IDS, seen: SEEN } };
        await send(0, 2);
        const [oldWorker, , query] = await Promise.all([
          scope.start("worker", { config }),
          scope.start("merger", { config: newConfig }),
          scope.start("query", { config: newConfig }),
        ]);
        const api = apiAt(query.url);
        const sendAndSeeFresh = async (from, to) => {
          await send(from, to);
          const sent = Date.now();
          const { count } = await until(async () => {
            const answer = await api.count("ids");
            return Date.parse(answer.asOf) > sent && answer;
          }, "the old sketch to be fresh");
          expect(count).toBe(to);
        };
        await sendAndSeeFresh(2, 1000);

        const newWorker = await scope.start("worker", { config: newConfig });
        await until(() => reads(newWorker).length > 0, "a partition on the new worker");
        expect(reads(newWorker)[0].offsets).toEqual([500, 0]);
        await sendAndSeeFresh(1000, 2000);
        await expect(api.contains("seen", [0])).rejects.toThrow(/catching_up.*offsets to go/);

        // The old worker takes the partition back for a while, and must keep the new sketch's position in it.
        await newWorker.stop();
        await sendAndSeeFresh(2000, 3000);
        await Promise.all([scope.start("worker", { config: newConfig }), oldWorker.stop()]);
        await api.caughtUp();
        await sendAndSeeFresh(3000, 4000);
        await api.caughtUp();
        expect(
          (
            await api.contains(
              "seen",
              ids(0, 4000).map(({ id }) => id),
            )
          ).present.indexOf(false),
        ).toBe(-1);
        expect((await api.status()).sketches).toMatchObject({ ids: { added: 4000 }, seen: { added: 4000 } });
      }),
  );

  test.concurrent("a dropped sketch is deleted, and neither a replay nor an old worker brings it back", () =>
    withScope(async (scope) => {
      const { send, config } = await setUp(scope, 1, { ids: IDS });
      const dataDir = tempDir();
      await send(0, 10);
      const [oldWorker, merger, query] = await Promise.all([
        scope.start("worker", { config }),
        scope.start("merger", { config, dataDir, args: ["--log-level", "debug"] }),
        scope.start("query", { config }),
      ]);
      const old = apiAt(query.url);
      await old.post("clicks", ids(100, 200));
      await old.caughtUp();
      await until(() => checkpointsOf(merger) === 2, "each shard's first checkpoint");

      const dropped = await runSketchd([
        "drop",
        "ids",
        "--yes",
        "--config",
        configFile({ ...config, sketches: {} }),
      ]);
      expect(dropped.code).toBe(0);
      await until(() => checkpointsOf(merger) === 4, "each shard to delete it");
      await expect(old.count("ids")).rejects.toThrow(/"status":404,"code":"not_found".*has been dropped/);
      await send(10, 20);
      await merger.stop();
      expect(await cellKeys(dataDir, ["mirror/0", "mirror/1"])).toEqual([]);

      // The same definition, restored from Kafka alone, has the topic's events but not the posted ones.
      const api = apiAt((await scope.start("serve", { config })).url);
      await oldWorker.stop();
      await api.caughtUp();
      expect((await api.count("ids")).count).toBe(20);
    }),
  );

  test.concurrent(
    "events that Kafka deleted unread show as a gap, and maxLag refuses an answer that waits for workers",
    () =>
      withScope(async (scope) => {
        const { topics, topic, send, config } = await setUp(scope, 1, { ids: IDS });
        await send(0, 10);
        const [worker, merger, query] = await Promise.all(
          ["worker", "merger", "query"].map((role) =>
            scope.start(role, { config, args: ["--log-level", "debug"] }),
          ),
        );
        const api = apiAt(query.url);
        await api.caughtUp();
        expect(await api.count("ids", "maxLag=1m")).not.toHaveProperty("gap");
        await worker.stop();
        await send(10, 30);
        await until(
          () =>
            api.count("ids", "maxLag=1s").then(
              () => false,
              ({ message }) => message.includes('"stale"'),
            ),
          "a stale answer",
        );
        expect((await api.count("ids")).count).toBe(10);

        // A new owner knows from the checkpoint that the sketch has caught up before.
        await until(() => checkpointsOf(merger) === 2, "each shard's first checkpoint");
        await merger.stop();
        await scope.start("merger", { config });
        expect((await api.count("ids")).count).toBe(10);

        await topics.admin.deleteTopicRecords({ topic, partitions: [{ partition: 0, offset: "25" }] });
        await scope.start("worker", { config });
        await api.caughtUp();
        await expect(api.count("ids")).rejects.toMatchObject({ status: 409 });
        expect(await api.count("ids", "partial=true")).toMatchObject({
          count: 15,
          complete: false,
          gap: { offsets: 15 },
        });
      }),
  );

  test.concurrent(
    "a source that moves to another topic keeps its cells, and answers only once it has read the new one",
    () =>
      withScope(async (scope) => {
        const { send, config } = await setUp(scope, 1, { ids: IDS });
        await send(0, 10);
        const first = await scope.start("serve", { config, args: ["--log-level", "debug"] });
        await until(() => checkpointsOf(first) === 2, "each shard's first checkpoint");
        await first.stop();

        const other = await setUp(scope, 1, { ids: IDS });
        await other.send(10, 20);
        const moved = { ...config, sources: other.config.sources };
        const [, query] = await Promise.all(
          ["merger", "query"].map((role) => scope.start(role, { config: moved })),
        );
        const api = apiAt(query.url);
        await expect(api.count("ids")).rejects.toThrow("catching_up");
        await scope.start("worker", { config: moved });
        await api.caughtUp();
        expect((await api.count("ids")).count).toBe(20);
      }),
  );

  test.concurrent("partitions that are added to a running topic are read before asOf advances", () =>
    withScope(async (scope) => {
      const { topics, topic, send, config } = await setUp(scope, 1, { ids: IDS });
      const api = apiAt((await scope.start("serve", { config })).url);
      await send(0, 10);
      await api.caughtUp();
      await topics.grow(topic, 3);
      const fresh = await scope.connect();
      await until(
        () => fresh.send(topic, [{ value: '{"id":"new"}', partition: 2 }]).then(() => true),
        "the new partition",
      );
      await api.caughtUp();
      expect((await api.count("ids")).count).toBe(11);
    }),
  );

  // Not concurrent, since it must see its keys within the four seconds that they are retained.
  test("retain frees the windows of an idle stream, and a longer retain does not report them as covered", () =>
    withScope(async (scope) => {
      const { send, config } = await setUp(scope, 1, { seen: { ...SEEN, retain: "4s", window: "1s" } });
      const server = await scope.start("serve", { config });
      const api = apiAt(server.url);
      const memory = async () =>
        (await api.status()).shards.reduce((sum, { memoryBytes }) => sum + memoryBytes, 0);
      await api.caughtUp();
      const sent = Date.now();
      await send(0, 1000);
      await until(async () => (await memory()) > 0, "the keys to arrive");
      await until(async () => (await memory()) === 0, "their window to be freed");

      const sketches = { seen: { ...SEEN, retain: "1h", window: "1s" } };
      const { url } = await scope.start("query", { config: { ...config, sketches } });
      const answer = await (await fetch(`${url}/v1/sketches/seen/contains?key=1&from=-1h`)).json();
      expect([answer.present, Date.parse(answer.from) > sent]).toEqual([[false], true]);
    }));

  test.concurrent(
    "a filter larger than a Kafka record is restored from Kafka alone, and every role stops with 0",
    () =>
      withScope(async (scope) => {
        const { send, config } = await setUp(scope, 1, { seen: { ...SEEN, capacity: 2_000_000 } });
        const keys = ids(0, 150_000).map(({ id }) => id);
        await send(0, keys.length);
        const roles = await Promise.all(
          ["worker", "merger", "query"].map((role) => scope.start(role, { config })),
        );
        const api = apiAt(roles[2].url);
        await until(
          async () =>
            (await api.status()).shards.every(
              ({ offset, checkpointOffset }) => offset > 0 && offset === checkpointOffset,
            ),
          "checkpoints",
        );
        for (const { memoryBytes } of (await api.status()).shards)
          expect(memoryBytes).toBeGreaterThan(2 ** 20);
        expect(await Promise.all(roles.map((role) => role.stop()))).toEqual([0, 0, 0]);
        for (const { logs } of roles) expect(logs.filter(({ level }) => level > 30)).toEqual([]);

        const restored = apiAt((await scope.start("serve", { config })).url);
        for (const some of [keys.slice(0, 75_000), keys.slice(75_000)]) {
          expect((await restored.contains("seen", some)).present.indexOf(false)).toBe(-1);
        }
      }),
  );

  test.concurrent("a merger halts on a delta from a newer release, and does not skip it", () =>
    withScope(async (scope) => {
      const { topics, config } = await setUp(scope, 1, { ids: IDS });
      const merger = await scope.start("merger", { config });
      await topics.send(`${config.kafka.prefix}-deltas`, [
        { partition: 1, value: Buffer.from(pb.Delta.encode({ version: 3 }).finish()) },
      ]);
      expect(await merger.exited).toBe(1);
      expect(merger.logs.at(-1).msg).toBe(
        "sketchd: delta 0 of shard 1 has format version 3, and this release reads 2; upgrade sketchd",
      );
    }),
  );
});
