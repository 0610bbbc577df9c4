// A broker that restarts without its last records reuses their offsets for new ones.
import {
  apiAt,
  configFile,
  connectTopics,
  describeWith,
  processesPerTest,
  runSketchd,
  startKafka,
  tempDir,
  truncatePartition,
  uniqueName,
  until,
} from "../support/index.ts";

const start = processesPerTest();

describeWith(["java"], "a broker that is killed and loses its last records", () => {
  let cluster;
  beforeAll(async () => (cluster = await startKafka()));
  afterAll(() => cluster.stop());

  test("of the source, the deltas or the state never gives a low count that is reported as complete", async () => {
    let topics = await connectTopics(cluster.brokers);
    async function send({ topic }, from, to) {
      for (let at = from; at < to; at += 50)
        await topics.send(
          topic,
          Array.from({ length: 50 }, (_, index) => ({ value: `{"id":${at + index}}` })),
        );
    }
    // One installation for each loss, so that they share the broker's restart.
    async function install() {
      const [topic, prefix, dataDir] = [await topics.create(1), uniqueName("sketchd"), tempDir()];
      const config = {
        kafka: { brokers: cluster.brokers, prefix, shards: 1 },
        sources: { clicks: { topic } },
        sketches: { ids: { source: "clicks", type: "bitmap", key: "id" } },
      };
      await send({ topic }, 0, 500);
      const server = await start("serve", { config, dataDir });
      const api = apiAt(server.url);
      const shard = async () => (await api.status()).shards[0];
      const checkpoint = await until(async () => (await shard()).checkpointOffset, "a checkpoint");
      await send({ topic }, 500, 1000);
      await api.caughtUp();
      return { topic, prefix, config, dataDir, server, api, checkpoint };
    }
    const [source, deltas, state] = await Promise.all([install(), install(), install()]);
    await Promise.all([source.server.stop(), state.server.stop(), topics.close()]);

    const [node] = cluster.nodes;
    await node.kill();
    expect(truncatePartition(node.home, source.topic, 0, 900)).toBe(900);
    expect(truncatePartition(node.home, `${deltas.prefix}-deltas`, 0, deltas.checkpoint)).toBe(
      deltas.checkpoint,
    );
    expect(truncatePartition(node.home, `${state.prefix}-state`, 0, 0)).toBe(0);
    await node.restart();
    topics = await connectTopics(cluster.brokers);
    await until(() => topics.admin.fetchTopicOffsets(source.topic), "a leader");
    await send(source, 1000, 1050);

    // The committed offset is past the partition's end, and yet it does not cover the events that were just sent.
    const sentAt = Date.now();
    const [merger, query] = await Promise.all(
      ["merger", "query"].map((role) => start(role, { config: source.config })),
    );
    const api = apiAt(query.url);
    const lag = () => apiAt(merger.url).metric('sketchd_lag_offsets{sketch="ids"}');
    await until(async () => (await lag()) > 0, "the merger to see that the commit was truncated");
    await send(source, 1050, 1150);
    await topics.close();
    expect(Date.parse((await api.count("ids")).asOf)).toBeLessThan(sentAt);
    await start("worker", { config: source.config });
    await api.caughtUp();
    expect(await api.count("ids")).toMatchObject({ count: 1150, complete: true });

    await deltas.api.caughtUp();
    await deltas.server.stop();
    const again = apiAt((await start("serve", { config: deltas.config })).url);
    expect(await again.count("ids", "partial=true")).toMatchObject({
      complete: false,
      gaps: [{ cause: "state_lost" }],
    });

    const args = ["--port", "0", "--config", configFile(state.config), "--data-dir", state.dataDir];
    expect(await runSketchd(["merger", ...args])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("may be the last copy"),
    });
  });
});
