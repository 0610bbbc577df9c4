import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { promisify } from "node:util";
import { parse } from "yaml";
import {
  apiAt,
  configFile,
  describeWith,
  runSketchd,
  sharedKafka,
  tempDir,
  uniqueName,
  until,
  withScope,
} from "../support/index.ts";

describeWith(["kafka", "kcat"], "dedupe", () => {
  async function stage(topics, settings = {}, topic?: string) {
    topic ??= await topics.create(2);
    const clicks = {
      source: "clicks",
      key: "id",
      within: "1h",
      order: "$key",
      output: uniqueName("unique"),
      ...settings,
    };
    const kafka = { ...sharedKafka(), prefix: uniqueName("sketchd"), shards: 3 };
    const config = { kafka, sources: { clicks: { topic } }, dedupe: { clicks } };
    return { config, topic, output: clicks.output, send: (messages) => topics.send(topic, messages) };
  }

  /** The committed records, as librdkafka reads them. */
  async function read(topic: string) {
    const args = [
      "-C",
      "-e",
      "-q",
      "-J",
      "-b",
      sharedKafka().brokers[0],
      "-t",
      topic,
      "-X",
      "fetch.wait.max.ms=10",
    ];
    const { stdout } = await promisify(execFile)("kcat", args, { maxBuffer: 2 ** 26 });
    return stdout
      .split("\n")
      .filter(Boolean)
      .map((line) => JSON.parse(line));
  }

  const counted = (process, outcome: string) =>
    apiAt(process.url).metric(`sketchd_dedupe_events_total{dedupe="clicks",outcome="${outcome}"}`);
  const counts = (process) =>
    Promise.all(["forwarded", "duplicate", "idless"].map((each) => counted(process, each)));
  const processed = (process, events: number) =>
    until(
      async () => (await counts(process)).reduce((sum, count) => sum + count) >= events,
      `${events} events`,
    );
  const event = (id: string, more = {}) => ({ key: "k", value: JSON.stringify({ id }), ...more });

  test.concurrent("first occurrences pass unchanged, and what has no id passes too", () =>
    withScope(async (scope) => {
      const topics = await scope.connect();
      const { config, topic, output, send } = await stage(topics);
      await send([
        event("a", { headers: { trace: ["1", "2"], empty: "" }, timestamp: "1700000000123" }),
        event("a", { timestamp: "1700000000500" }),
        event("b", { timestamp: "5" }),
        { key: "k", value: "{" },
        { key: "k", value: "{" },
        { key: "k", value: null },
        event("b", { timestamp: "5" }),
      ]);
      const process = await scope.start("serve", { config });
      await processed(process, 7);
      expect(await counts(process)).toEqual([2, 2, 3]);

      const content = ({ key, payload, headers, ts, tstype }) => ({ key, payload, headers, ts, tstype });
      const sent = (await read(topic)).map(content);
      expect((await read(output)).map(content)).toEqual([0, 2, 3, 4, 5].map((offset) => sent[offset]));
      expect(await process.stop()).toBe(0);
    }),
  );

  test.concurrent("payments with an empty id all pass, as idless", () =>
    withScope(async (scope) => {
      const topics = await scope.connect();
      const { config, output, send } = await stage(topics);
      await send([event(""), event(""), event("")]);
      const process = await scope.start("dedupe", { config });
      await processed(process, 3);
      expect(await counts(process)).toEqual([0, 0, 3]);
      expect(await read(output)).toHaveLength(3);
    }),
  );

  test.concurrent("a record of today within a replay of old ones lets no copy pass", () =>
    withScope(async (scope) => {
      const topics = await scope.connect();
      const { config, send } = await stage(topics, { within: "1m" }, await topics.create(1));
      const process = await scope.start("dedupe", { config });
      const old = Array.from({ length: 100 }, (_, id) => event(`${id}`, { timestamp: "1700000000000" }));
      let sent = 0;
      for (const events of [old, [event("today")], old]) {
        await send(events);
        await processed(process, (sent += events.length));
      }
      expect(await counts(process)).toEqual([101, 100, 0]);
    }),
  );

  test.concurrent("the first example in the docs finds copies whatever their record key", () =>
    withScope(async (scope) => {
      const topics = await scope.connect();
      const page = readFileSync(new URL("../../docs/guides/dedupe.md", import.meta.url), "utf8");
      const { source, key, within, order } = parse(/```yaml\n(.*?)```/s.exec(page)[1]).dedupe.clicks;
      const { config, output, send } = await stage(topics, { source, key, within, order });
      const printed = [.../^printf \S+ (.*?)\|/m.exec(page)[1].matchAll(/'(\S+) (\S+)'/g)];
      const messages = [
        ...printed.map(([, key, value]) => ({ key, value })),
        ...[..."abcdef"].map((key) => ({ key, value: '{"id":3}' })),
      ];
      await send(messages);
      await processed(await scope.start("dedupe", { config }), messages.length);
      const payloads = (await read(output)).map(({ payload }) => payload);
      expect(payloads.sort()).toEqual(['{"id":1}', '{"id":2}', '{"id":3}']);
    }),
  );

  test.concurrent("a, restart, b, crash on an empty disk, b: each is forwarded once", () =>
    withScope(async (scope) => {
      const topics = await scope.connect();
      const { config, output, send } = await stage(topics, { order: false });
      const dataDir = tempDir();
      const first = await scope.start("dedupe", { config, dataDir });
      await send([event("a")]);
      await processed(first, 1);
      await first.stop();

      const second = await scope.start("dedupe", { config, dataDir });
      await send([event("b"), event("a", { key: "another" })]);
      await processed(second, 2);
      await second.kill();

      const third = await scope.start("dedupe", { config });
      await send([event("b", { key: null }), event("c")]);
      await processed(third, 2);
      expect((await read(output)).map(({ payload }) => JSON.parse(payload).id)).toEqual(["a", "b", "c"]);
    }),
  );

  // Not concurrent, since it must see its ids within the three seconds that they are held.
  test("ids are freed in Kafka too once `within` has passed, though a partition is idle", () =>
    withScope(async (scope) => {
      const topics = await scope.connect();
      const { config, send } = await stage(topics, { within: "3s" });
      const process = await scope.start("dedupe", { config });
      const held = () => apiAt(process.url).metric('sketchd_dedupe_ids{dedupe="clicks"}');
      await send([..."abc"].map((id) => event(id, { timestamp: "1000000" })));
      await until(async () => (await held()) === 3, "three ids");
      await send([event("d", { key: "d", partition: 0, timestamp: "2000000" })]);
      await until(async () => (await held()) === 1, "one id");
      async function liveBlocks() {
        const records = await read(`${config.kafka.prefix}-dedupe-clicks-state`);
        const blocks = records.filter(({ key }) => key.includes("b/"));
        const latest = new Map(blocks.map(({ partition, key, payload }) => [`${partition} ${key}`, payload]));
        return [...latest.values()].filter((payload) => payload !== null);
      }
      await until(
        async () => (await liveBlocks()).length === 1,
        "tombstones for all but the last id's block",
      );
    }));

  test.concurrent("an event of 5 MB passes, into an output with partitions of its own", () =>
    withScope(async (scope) => {
      const topics = await scope.connect();
      const [topic, output] = [uniqueName("large"), uniqueName("unique")];
      const configEntries = [{ name: "max.message.bytes", value: "6000000" }];
      await topics.admin.createTopics({
        topics: [topic, output].map((name) => ({ topic: name, numPartitions: 7, configEntries })),
        waitForLeaders: false,
      });
      await until(() => topics.admin.fetchTopicOffsets(topic), "leaders");
      const { config, send } = await stage(topics, { output }, topic);
      const value = JSON.stringify({ id: "large", text: "x".repeat(5e6) });
      for (const message of [
        event("a"),
        { key: "k", value },
        { key: "k", value },
        event("bb", { key: "another" }),
      ])
        await send([message]);
      await processed(await scope.start("dedupe", { config }), 4);
      const placed = async (name) =>
        (await read(name)).map(({ partition, payload }) => `${partition} ${payload.length}`).sort();
      expect(await placed(output)).toEqual([...new Set(await placed(topic))]);
    }),
  );

  async function createTopic(topics, name: string, value: string) {
    const topic = uniqueName("special");
    const configEntries = [{ name, value }];
    await topics.admin.createTopics({
      topics: [{ topic, numPartitions: 1, configEntries }],
      waitForLeaders: false,
    });
    await until(() => topics.admin.fetchTopicOffsets(topic), "a leader");
    return topic;
  }

  test.concurrent("a backlog fits an output that takes only small batches", () =>
    withScope(async (scope) => {
      const topics = await scope.connect();
      const { config, output, send } = await stage(topics, {
        output: await createTopic(topics, "max.message.bytes", "20000"),
      });
      await send(Array.from({ length: 3000 }, (_, id) => event(`${id}`)));
      await processed(await scope.start("dedupe", { config }), 3000);
      expect(await read(output)).toHaveLength(3000);
    }),
  );

  test.concurrent("a timestamp in nanoseconds neither stops its shard nor changes its neighbours'", () =>
    withScope(async (scope) => {
      const topics = await scope.connect();
      const { config, output, send } = await stage(
        topics,
        {},
        await createTopic(topics, "message.timestamp.after.max.ms", `${2n ** 63n - 1n}`),
      );
      const timestamps = [1_700_000_000_000, 1.7e18, 1_700_000_000_001];
      for (const timestamp of timestamps) await send([event(`${timestamp}`, { timestamp: `${timestamp}` })]);
      await processed(await scope.start("dedupe", { config }), 3);
      expect((await read(output)).map(({ ts }) => ts)).toEqual(timestamps);
    }),
  );

  test.concurrent("a source that is recreated is read from its start", () =>
    withScope(async (scope) => {
      const topics = await scope.connect();
      const { config, topic, output, send } = await stage(topics);
      const process = await scope.start("dedupe", { config });
      await send([event("a"), event("b")]);
      await processed(process, 2);
      await topics.admin.deleteTopics({ topics: [topic] });
      await until(
        () => topics.admin.createTopics({ topics: [{ topic, numPartitions: 2 }], waitForLeaders: false }),
        "the new topic",
      );
      await until(() => send([event("c"), event("a"), event("d")]).then(() => true), "a write");
      await processed(process, 5);
      expect((await read(output)).map(({ payload }) => JSON.parse(payload).id)).toEqual([..."abcd"]);
    }),
  );

  test.concurrent(
    "a different key under a name that is in use, and an output that would overwrite timestamps, are refused",
    () =>
      withScope(async (scope) => {
        const topics = await scope.connect();
        const { config } = await stage(topics);
        await (await scope.start("dedupe", { config })).stop();
        const refusal = async (changes) => {
          const file = configFile({ ...config, dedupe: { clicks: { ...config.dedupe.clicks, ...changes } } });
          const { code, stderr } = await runSketchd([
            "dedupe",
            "--port",
            "0",
            "--config",
            file,
            "--data-dir",
            tempDir(),
          ]);
          return `${code} ${stderr}`;
        };
        expect(await refusal({ key: "uuid" })).toContain(
          '1 sketchd: dedupe "clicks" holds ids for key [["id"]], not [["uuid"]]',
        );
        expect(await refusal({ output: `${config.kafka.prefix}-deltas` })).toContain(
          "--add-config message.timestamp.type=CreateTime",
        );
      }),
  );
});
