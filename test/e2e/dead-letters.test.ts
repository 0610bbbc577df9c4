import { CompressionTypes, ConfigResourceTypes, type KafkaMessage } from "kafkajs";
import {
  apiAt,
  connectTopics,
  describeWith,
  processesPerTest,
  sharedKafka,
  uniqueName,
  until,
} from "../support/index.ts";

describeWith(["kafka"], "dead letters", () => {
  const start = processesPerTest();
  let topics: Awaited<ReturnType<typeof connectTopics>>;
  beforeAll(async () => void (topics = await connectTopics(sharedKafka().brokers)));
  afterAll(() => topics.close());

  const users = { source: "clicks", type: "hll", key: "user" };
  const good = { value: '{"user":"ann"}' };

  async function setUp(deadLetter = uniqueName("dead")) {
    const topic = await topics.create(2);
    await configure(topic, { "message.timestamp.after.max.ms": String(2n ** 63n - 1n) });
    const kafka = { ...sharedKafka(), prefix: uniqueName("sketchd"), shards: 1 };
    const config = { kafka, sources: { clicks: { topic, deadLetter } }, sketches: { users } };
    const send = (messages) =>
      topics.send(
        topic,
        messages.map((message) => ({ partition: 1, ...message })),
      );
    const committed = async () => {
      const [found] = await topics.admin.fetchOffsets({ groupId: `${kafka.prefix}-workers-clicks` });
      return Number(found?.partitions.find(({ partition }) => partition === 1)?.offset);
    };
    const commitOf = (offset: number) =>
      until(async () => (await committed()) === offset, `offset ${offset}`);
    return { config, topic, deadLetter, send, committed, commitOf };
  }

  function configure(name: string, settings: Record<string, string>) {
    const configEntries = Object.entries(settings).map(([name, value]) => ({ name, value }));
    return topics.admin.alterConfigs({
      resources: [{ type: ConfigResourceTypes.TOPIC, name, configEntries }],
    });
  }

  const sizeOf = async (topic: string) => Number((await topics.admin.fetchTopicOffsets(topic))[0].high);

  /** All the topic's records, as another client reads them. */
  async function read(topic: string) {
    const size = await sizeOf(topic);
    const messages: KafkaMessage[] = [];
    const consumer = topics.kafka.consumer({ groupId: uniqueName("reader"), maxWaitTimeInMs: 20 });
    await consumer.subscribe({ topic, fromBeginning: true });
    await consumer.run({ eachMessage: async ({ message }) => void messages.push(message) });
    await until(() => messages.length >= size, "the dead letters").finally(() => consumer.disconnect());
    return messages.map(({ key, value, timestamp, headers }) => ({
      key,
      value,
      timestamp: Number(timestamp),
      headers: Object.fromEntries(Object.entries(headers!).map(([name, each]) => [name, String(each)])),
    }));
  }

  test("rejected records arrive unchanged, and a sketch that backfills neither sends nor counts them again", async () => {
    const { config, topic, deadLetter, send, commitOf } = await setUp();
    const binary = { key: Buffer.from([0xff, 0]), value: Buffer.from([0x7b, 0xfe]), timestamp: 1234 };
    const nanoseconds = 1_700_000_000_000_000_000;
    await send([good, { ...binary, headers: { trace: ["a", "b"] } }, { value: null }, good]);
    await send([{ ...good, timestamp: nanoseconds }]);
    const large = Buffer.alloc(3_000_000, "x");
    const producer = topics.kafka.producer();
    await producer.connect();
    await producer.send({
      topic,
      compression: CompressionTypes.GZIP,
      messages: [{ partition: 1, value: large }],
    });
    await producer.disconnect();

    const metrics = (url: string, ...series: string[]) =>
      Promise.all(
        series.map((labels) => apiAt(url).metric(`sketchd_events_total{source="clicks",${labels}}`)),
      );
    const ofSource = ['outcome="rejected"', 'outcome="tombstone"'];
    const first = await start("worker", { config });
    await commitOf(6);
    expect(await metrics(first.url, ...ofSource, 'sketch="users",outcome="added"')).toEqual([3, 1, 2]);
    const letters = await read(deadLetter);
    expect(letters).toHaveLength(3);
    expect(letters[0]).toEqual({
      ...binary,
      headers: {
        trace: "a,b",
        "sketchd.reason": expect.stringContaining("invalid JSON"),
        "sketchd.source": "clicks",
        "sketchd.topic": topic,
        "sketchd.partition": "1",
        "sketchd.offset": "1",
        "sketchd.timestamp": "1234",
      },
    });
    expect(letters[1]).toMatchObject({ key: null, timestamp: nanoseconds });
    expect(letters[2].value!.equals(large)).toBe(true);

    await first.stop();
    await send([{ value: "late" }]);
    const second = await start("worker", { config: { ...config, sketches: { users, more: users } } });
    await commitOf(7);
    expect(await sizeOf(deadLetter)).toBe(4);
    expect(await metrics(second.url, ...ofSource, 'sketch="more",outcome="added"')).toEqual([1, 0, 2]);
  });

  test("a topic with tighter limits than the source's gets what fits, and is recreated if it is deleted", async () => {
    const { config, deadLetter, send, commitOf } = await setUp(await topics.create(1));
    await configure(deadLetter, {
      "max.message.bytes": "2000",
      "message.timestamp.before.max.ms": "3600000",
      "message.timestamp.after.max.ms": "3600000",
    });
    const [before, future] = [Date.now(), Date.UTC(2099, 0)];
    await send([
      { value: "x".repeat(5000) },
      { value: "old", timestamp: 1234 },
      { ...good, timestamp: future },
      ...Array(100).fill({ value: "small" }),
    ]);
    const worker = await start("worker", { config });
    await commitOf(103);
    const letters = await read(deadLetter);
    expect(letters.map(({ headers }) => Number(headers["sketchd.offset"]))).toEqual([...Array(103).keys()]);
    expect(letters.slice(0, 3)).toMatchObject([
      { value: null, headers: { "sketchd.omitted": expect.stringContaining("the topic takes") } },
      { value: Buffer.from("old"), headers: { "sketchd.timestamp": "1234" } },
      { value: Buffer.from(good.value), headers: { "sketchd.timestamp": String(future) } },
    ]);
    for (const { timestamp } of letters) expect(Math.abs(timestamp - before)).toBeLessThan(600_000);
    expect(worker.logs).toContainEqual(
      expect.objectContaining({ msg: expect.stringContaining("only its origin") }),
    );

    await topics.remove(deadLetter);
    await send([{ value: "again" }]);
    await commitOf(104);
    expect(await sizeOf(deadLetter)).toBe(1);
  });

  test("a topic that it creates has no retention, and one that has a retention keeps an old letter too", async () => {
    const { config, deadLetter, send, commitOf } = await setUp();
    await start("worker", { config });
    const { resources } = await topics.admin.describeConfigs({
      resources: [{ type: ConfigResourceTypes.TOPIC, name: deadLetter, configNames: ["retention.ms"] }],
    });
    expect(resources[0].configEntries[0].configValue).toBe("-1");

    await configure(deadLetter, { "retention.ms": "86400000" });
    const before = Date.now();
    await send([{ value: "old", timestamp: 1234 }]);
    await commitOf(1);
    const [letter] = await read(deadLetter);
    expect(letter.timestamp).toBeGreaterThanOrEqual(before);
    expect(letter.headers["sketchd.timestamp"]).toBe("1234");
  });

  test("while the topic refuses them, nothing is committed, reading stops, and the log says so", async () => {
    const { config, deadLetter, send, committed, commitOf } = await setUp();
    const worker = await start("worker", { config });
    await commitOf(0);
    // A compacted topic refuses records with no key.
    await configure(deadLetter, { "cleanup.policy": "compact" });
    await expect(start("worker", { config })).rejects.toThrow("cleanup.policy=compact; fix it");

    const records = 250;
    const value = Buffer.alloc(400_000, "x");
    for (let sent = 0; sent < records; sent += 2) await send([{ value }, { value }]);
    await until(
      () => worker.logs.some(({ msg }) => /dead letters.*holds up source clicks/.test(msg)),
      "a warning",
    );
    expect(await committed()).toBe(0);
    const rejected = await apiAt(worker.url).metric(
      'sketchd_events_total{source="clicks",outcome="rejected"}',
    );
    expect(rejected * value.length).toBeLessThan(2 * 33 * 2 ** 20);

    await configure(deadLetter, { "cleanup.policy": "delete" });
    await commitOf(records);
    expect(await sizeOf(deadLetter)).toBe(records);
    await topics.admin.deleteTopics({ topics: [deadLetter, config.sources.clicks.topic] });
  });
});
