// Separate processes on real Kafka.
import {
  apiAt,
  asMessages,
  describeWith,
  sharedKafka,
  tempDir,
  uniqueName,
  until,
  withScope,
} from "../support/index.ts";

const DAY_START = Date.UTC(2024, 2, 10);

/** Every event has a page of its own; users and channels repeat. */
const edits = (from, to) =>
  Array.from({ length: to - from }, (_, index) => {
    const n = from + index;
    return {
      time: new Date(DAY_START + ((n * 2161) % 86_400_000)).toISOString(),
      page: `page ${n}`,
      channel: `#${(n * n) % 41}`,
      editor: { name: `user ${(n * 7919) % 11_003}` },
    };
  });

const SKETCHES = {
  users: { source: "edits", type: "hll", key: "user", by: ["channel"], window: "30m" },
  pages: { source: "edits", type: "hll", key: "page", window: "30m" },
  seen: { source: "edits", type: "bloom", key: "page", capacity: 10_000 },
};
const sourceOn = (topic) => ({ edits: { topic, time: "time", fields: { user: "editor.name" } } });

describeWith(["kafka"], "the pipeline on Kafka", () => {
  async function setUp(scope, partitions) {
    const topics = await scope.connect();
    const topic = await topics.create(partitions);
    const kafka = { ...sharedKafka(), prefix: uniqueName("sketchd"), shards: 4 };
    return { topics, topic, config: { kafka, sources: sourceOn(topic), sketches: SKETCHES } };
  }

  test.concurrent(
    "two workers, two mergers and a query process lose nothing to kill -9, and agree with standalone",
    () =>
      withScope(async (scope) => {
        const { topics, topic, config } = await setUp(scope, 4);
        const [worker, , merger, , query] = await Promise.all(
          ["worker", "worker", "merger", "merger", "query"].map((role) => scope.start(role, { config })),
        );
        const api = apiAt(query.url);
        const events = edits(0, 40_000);
        await topics.send(topic, asMessages(events.slice(0, 15_000)));
        await api.caughtUp();
        await until(
          async () => (await api.status()).shards.some(({ owner }) => owner === merger.url),
          "a shard on the merger",
        );
        await until(
          () => worker.logs.some(({ msg }) => msg === "reading the partition"),
          "a partition on the worker",
        );

        await topics.send(topic, asMessages(events.slice(15_000, 25_000)));
        await Promise.all([
          topics.send(topic, asMessages(events.slice(25_000))),
          worker.kill(),
          merger.kill(),
        ]);
        await api.caughtUp();

        const distinct = (some, key) => new Set(some.map(key)).size;
        const expectClose = ({ count }, exact) => expect(Math.abs(count / exact - 1)).toBeLessThan(0.02);
        expectClose(await api.count("pages"), events.length);
        expectClose(
          await api.count("users"),
          distinct(events, ({ editor }) => editor.name),
        );
        const { rows } = await api.count("users", "by=channel");
        expect(rows).toHaveLength(distinct(events, ({ channel }) => channel));
        for (const row of rows) {
          expectClose(
            row,
            distinct(
              events.filter(({ channel }) => channel === row.group.channel),
              ({ editor }) => editor.name,
            ),
          );
        }
        const { present } = await api.contains(
          "seen",
          events.map(({ page }) => page),
        );
        expect([present.length, present.indexOf(false)]).toEqual([events.length, -1]);
        expect((await api.status()).sketches.users.added).toBe(events.length);

        const standalone = apiAt(
          (await scope.start("serve", { config: { sources: sourceOn(undefined), sketches: SKETCHES } })).url,
        );
        await standalone.post("edits", events);
        // These cells are small enough to be nearly exact, so one lost event would show.
        for (const question of [
          "by=channel&step=30m",
          "step=1d&tz=Asia/Kolkata",
          "by=channel&top=3&step=6h&rolling=12h",
        ]) {
          expect((await api.count("users", question)).rows).toEqual(
            (await standalone.count("users", question)).rows,
          );
        }
        expect((await api.count("pages", "step=30m")).rows).toEqual(
          (await standalone.count("pages", "step=30m")).rows,
        );
        expect(await api.export("users")).toEqual(await standalone.export("users"));
      }),
  );

  test.concurrent(
    "a broken event is counted and logged with its offset; neither it nor a tombstone blocks the partition",
    () =>
      withScope(async (scope) => {
        const { topics, topic, config } = await setUp(scope, 1);
        const [a, b] = asMessages(edits(0, 2));
        await topics.send(topic, [a, { value: "{" }, { key: "k", value: null }, b]);
        const server = await scope.start("serve", { config });
        const api = apiAt(server.url);
        await api.caughtUp();

        expect((await api.count("pages")).count).toBe(2);
        expect(await api.status()).toMatchObject({
          sources: { edits: { rejected: 1, tombstone: 1 } },
          sketches: { pages: { added: 2, lag: 0 } },
        });
        expect(server.logs.filter(({ msg }) => msg === "rejected an event")).toEqual([
          expect.objectContaining({ topic, partition: 0, offset: 1, reason: expect.any(String) }),
        ]);
        expect(await server.stop()).toBe(0);
      }),
  );

  test.concurrent("only committed records count, and asOf advances past the last transaction's marker", () =>
    withScope(async (scope) => {
      const { topics, topic, config } = await setUp(scope, 1);
      const producer = topics.kafka.producer({
        transactionalId: uniqueName("tx"),
        retry: { retries: 20, maxRetryTime: 500 },
      });
      await producer.connect();
      for (const [n, outcome] of ["abort", "commit"].entries()) {
        const transaction = await producer.transaction();
        await transaction.send({ topic, messages: asMessages(edits(n, n + 1)) });
        await transaction[outcome]();
      }
      await producer.disconnect();

      const api = apiAt((await scope.start("serve", { config })).url);
      await api.caughtUp();
      expect((await api.contains("seen", ["page 0", "page 1"])).present).toEqual([false, true]);
      await api.caughtUp();
    }),
  );

  test.concurrent(
    "offsets are committed after their deltas: events whose publish failed are read again",
    () =>
      withScope(async (scope) => {
        const { topics, topic, config } = await setUp(scope, 1);
        const worker = await scope.start("worker", { config });
        const limitDeltas = (bytes) =>
          topics.admin.alterConfigs({
            resources: [
              {
                type: 2,
                name: `${config.kafka.prefix}-deltas`,
                configEntries: [...settings, { name: "max.message.bytes", value: `${bytes}` }],
              },
            ],
          });
        const described = await topics.admin.describeConfigs({
          resources: [{ type: 2, name: `${config.kafka.prefix}-deltas` }],
        });
        const settings = described.resources[0].configEntries
          .filter(({ configSource, configName }) => configSource === 1 && configName !== "max.message.bytes")
          .map(({ configName, configValue }) => ({ name: configName, value: configValue }));

        // Keeps sending, since the broker applies the limit a moment after it accepts it.
        await limitDeltas(1);
        let sent = 0;
        await until(async () => {
          await topics.send(topic, asMessages(edits(sent, ++sent)));
          return worker.logs.filter(({ msg }) => msg === "cannot publish deltas yet").length > 4;
        }, "the publish to fail");
        await worker.stop();
        await limitDeltas(1_000_000);

        const api = apiAt((await scope.start("serve", { config })).url);
        await api.caughtUp();
        expect((await api.count("pages")).count).toBe(sent);
      }),
  );

  test.concurrent("a partition that moves to another worker loses no event, and counts none twice", () =>
    withScope(async (scope) => {
      const { topics, topic, config } = await setUp(scope, 2);
      const api = apiAt((await scope.start("serve", { config })).url);
      await api.caughtUp();
      const second = await scope.start("worker", { config });
      let sent = 0;
      const sendUntil = (message) =>
        until(async () => {
          await topics.send(
            topic,
            asMessages(edits(sent, (sent += 2))).map((each, partition) => ({ ...each, partition })),
          );
          return sent >= 200 && second.logs.some(({ msg }) => msg === message);
        }, message);
      await sendUntil("reading the partition");
      await Promise.all([second.stop(), sendUntil("released the partition")]);
      await api.caughtUp();
      expect((await api.count("pages")).count).toBe(sent);
      expect((await api.status()).sketches.pages.added).toBe(sent);
    }),
  );

  test.concurrent(
    "posted events survive the loss of the merger's disk, and a sketch answers 503 until it has caught up",
    () =>
      withScope(async (scope) => {
        const { topics, topic, config } = await setUp(scope, 1);
        await topics.send(topic, asMessages(edits(0, 10)));
        const [merger, query] = await Promise.all(
          ["merger", "query"].map((role) => scope.start(role, { config })),
        );
        const api = apiAt(query.url);
        expect(await api.post("edits", edits(10, 30))).toMatchObject({ accepted: 20, rejected: 0 });
        await expect(api.count("pages")).rejects.toThrow("catching_up");

        await merger.stop();
        await expect(api.count("pages")).rejects.toThrow("unavailable");
        await Promise.all([
          scope.start("merger", { config, dataDir: tempDir() }),
          scope.start("worker", { config }),
        ]);
        await api.caughtUp();
        expect((await api.count("pages")).count).toBe(30);
      }),
  );
});
