import { execFileSync } from "node:child_process";
import { positionAt, recordsOf } from "@sketchd/core";
import kafkajs from "kafkajs";
import { Client } from "../../packages/kafka/src/client/client.ts";
import { Cluster } from "../../packages/kafka/src/client/cluster.ts";
import { splitBatches } from "../../packages/kafka/src/records/decode.ts";
import { connectTopics, describeWith, sharedKafka, uniqueName, until } from "../support/index.ts";
import { produceWithJava } from "../support/java-producer.ts";
import { fetchOnce } from "../support/kafka/fetch.ts";
import { cleanUps, connect, member, readUpTo } from "./fixtures.ts";

const CODECS = ["none", "gzip", "snappy", "lz4", "zstd"];

/** The codecs of the stored batches, since a producer may quietly leave a batch uncompressed. */
async function codecsIn(topic: string) {
  const cluster = new Cluster(sharedKafka().brokers, { ...console, debug() {} });
  const client = new Client(cluster, topic);
  const fetched = await fetchOnce(client, 0, 0, { maxWaitMs: 0, maxBytes: 1e6 });
  cluster.close();
  const { batches } = splitBatches(fetched, 0, "");
  return Array.from(batches, (_, index) => batches.at(index).codec);
}

describeWith(["kafka"], "a source", () => {
  const atEnd = cleanUps();
  let kafka: Awaited<ReturnType<typeof connect>>;
  let topics: Awaited<ReturnType<typeof connectTopics>>;
  beforeAll(async () => {
    kafka = await connect();
    topics = await connectTopics(sharedKafka().brokers);
  });
  afterAll(() => Promise.all([kafka.close(), topics.close()]));

  async function newSource(partitions = 1) {
    const topic = await topics.create(partitions);
    const send = (...values: (string | null)[]) =>
      topics.send(
        topic,
        values.map((value) => ({ value, partition: 0 })),
      );
    return { topic, send, source: kafka.source(topic, topic) };
  }

  async function transactionsOn(topic: string) {
    const producer = topics.kafka.producer({
      transactionalId: uniqueName("events"),
      createPartitioner: kafkajs.Partitioners.DefaultPartitioner,
    });
    await producer.connect();
    atEnd(() => producer.disconnect());
    return async (value: string) => {
      const transaction = await producer.transaction();
      await transaction.send({ topic, messages: [{ value }] });
      return transaction;
    };
  }

  const lines = Array.from({ length: 5000 }, (_, id) => JSON.stringify({ id, padding: "x".repeat(id % 90) }));

  test("a transient read frees a fetch once the next is taken, and no sooner", async () => {
    const { source, send } = await newSource();
    await send(...lines);
    const reading = source.read(source.topics, positionAt(0, 0), new AbortController().signal, {
      transient: true,
    });
    const fetches = reading[Symbol.asyncIterator]();
    const [first] = [...(await fetches.next()).value];
    await send("later");
    expect(Buffer.from(first.records).includes(lines[0])).toBe(true);
    await fetches.next();
    expect(first.records.length).toBe(0);
    await fetches.return();
  });

  test("a batch is backlog until its fetch reaches the partition's end", async () => {
    const { topic, source, send } = await newSource();
    for (let count = 0; count < 3; count++) await send("x".repeat(900_000));
    const read = [];
    for await (const batches of source.read(topic, positionAt(0, 0), new AbortController().signal))
      if (read.push(...Array.from(batches, ({ isBacklog }) => isBacklog)) === 3) break;
    expect(read).toEqual([true, true, false]);
  });

  test("joins small batches up to the offset that the reader names, and leaves out aborted ones", async () => {
    const { topic, source, send } = await newSource();
    await send("a");
    await (await (await transactionsOn(topic))("aborted")).abort();
    await until(async () => (await source.end({ topic, partition: 0 })).offset === 3, "the marker");
    for (const value of ["b", "c", "d"]) await send(value);
    const joinUntil = ({ baseOffset }) => (baseOffset < 4 ? 4 : Infinity);
    const read = [];
    for await (const batches of source.read(topic, positionAt(0, 0), new AbortController().signal, {
      joinUntil,
    })) {
      for (const batch of batches)
        read.push(recordsOf(batch).map(({ offset, value }) => `${offset} ${Buffer.from(value)}`));
      break;
    }
    expect(read).toEqual([
      ["0 a", "3 b"],
      ["4 c", "5 d"],
    ]);
  });

  describeWith(["kcat"], "fed by kcat", () => {
    test.each(CODECS)("reads %s", async (codec) => {
      const { topic, source } = await newSource();
      const args = [
        "-P",
        "-b",
        sharedKafka().brokers.join(),
        "-t",
        topic,
        "-z",
        codec,
        "-X",
        "linger.ms=200",
      ];
      execFileSync("kcat", args, { input: lines.join("\n") });
      expect((await readUpTo(source, 0, lines.length)).values).toEqual(lines);
      expect(await codecsIn(topic)).toContain(CODECS.indexOf(codec));
    });
  });

  describeWith(["java"], "fed by the Java producer", () => {
    test.each(CODECS)("reads %s", async (codec) => {
      const { topic, source } = await newSource();
      await produceWithJava(sharedKafka().brokers, topic, codec, lines);
      expect((await readUpTo(source, 0, lines.length)).values).toEqual(lines);
      expect(await codecsIn(topic)).toContain(CODECS.indexOf(codec));
    });
  });

  test("passes a tombstone, and a key that looks like an abort marker's", async () => {
    const { topic, source, send } = await newSource();
    await send("a", null);
    await topics.send(topic, [{ key: Buffer.alloc(4), value: "b" }]);
    expect((await readUpTo(source, 0, 3)).values).toEqual(["a", undefined, "b"]);
  });

  test("leaves out aborted records, wherever it resumes", async () => {
    const { topic, source } = await newSource();
    const begin = await transactionsOn(topic);
    await (await begin("x")).abort();
    await (await begin("y")).commit();
    for (const from of [0, 1, 2]) expect((await readUpTo(source, from, 4)).values).toEqual(["y"]);
  });

  test("leaves out aborted transactions that overlap, and end in another order than they began", async () => {
    const { topic, source, send } = await newSource();
    const [first, second] = [await transactionsOn(topic), await transactionsOn(topic)];
    const outer = await first("x1");
    await send("a");
    await (await second("x2")).abort();
    await (await second("b")).commit();
    await outer.send({ topic, messages: [{ value: "x3" }] });
    await outer.abort();
    await (await first("c")).commit();
    expect((await readUpTo(source, 0, 10)).values).toEqual(["a", "b", "c"]);
    expect((await readUpTo(source, 2, 10)).values).toEqual(["b", "c"]);
  });

  test("reaches the high watermark when only a marker is left, and counts an open transaction in it", async () => {
    const { topic, source } = await newSource();
    const transaction = await (await transactionsOn(topic))("a");
    expect((await source.bounds()).partitions).toMatchObject([{ partition: 0, start: 0, end: 1 }]);
    await transaction.commit();
    expect((await readUpTo(source, 1, 2)).batches).toMatchObject([
      { count: 0, next: 2, discontinuity: undefined },
    ]);
  });

  test("says which offsets Kafka deleted before they were read", async () => {
    const { topic, source, send } = await newSource();
    await send("a", "b", "c");
    await send("d");
    await topics.admin.deleteTopicRecords({ topic, partitions: [{ partition: 0, offset: "3" }] });
    const { batches, values } = await readUpTo(source, 1, 4);
    expect(batches).toMatchObject([
      { count: 0, next: 3, discontinuity: { cause: "trimmed", from: { offset: 1 }, to: { offset: 3 } } },
      { count: 1, discontinuity: undefined },
    ]);
    expect(values).toEqual(["d"]);
    expect((await source.bounds()).partitions).toMatchObject([{ partition: 0, start: 3, end: 4 }]);
  });

  test("waits at an intact batch that decompresses past the bound, and says so", async () => {
    const { topic, source, send } = await newSource();
    await send("a");
    const producer = topics.kafka.producer({ createPartitioner: kafkajs.Partitioners.DefaultPartitioner });
    await producer.connect();
    atEnd(() => producer.disconnect());
    const messages = Array(129).fill({ value: Buffer.alloc(2 ** 20) });
    await producer.send({ topic, messages, compression: kafkajs.CompressionTypes.GZIP });
    await send("b");

    const reading = readUpTo(source, 0, 131);
    await until(
      () => kafka.lines.warn.some((line) => line.includes(`${topic} has an unreadable`)),
      "a warning",
    );
    await topics.admin.deleteTopicRecords({ topic, partitions: [{ partition: 0, offset: "130" }] });
    const { batches, values } = await reading;
    expect([batches.map(({ discontinuity }) => discontinuity?.to.offset), values]).toEqual([
      [undefined, 130, undefined],
      ["a", "b"],
    ]);
  });

  test("starts over from an offset past the end", async () => {
    const { source, send } = await newSource();
    await send("a", "b");
    expect((await readUpTo(source, 100, 2)).values).toEqual(["a", "b"]);
  });

  test("gives a batch again that was fetched but not taken", async () => {
    const { source, send } = await newSource();
    for (const value of ["a", "b", "c"]) await send(value);
    const taken = [];
    for await (const [first] of source.read(source.topics, positionAt(0, 0), new AbortController().signal)) {
      if (taken.push(first.baseOffset) === 3) break;
    }
    expect(taken).toEqual([0, 1, 2]);
  });

  test("shows a partition in its bounds as soon as the broker knows of it, and gets a lease on it", async () => {
    const { topic, source } = await newSource();
    const worker = member(source);
    atEnd(worker.stop);
    await until(() => worker.working().length === 1, "the first partition");
    expect((await source.bounds()).partitions).toHaveLength(1);

    await topics.admin.createPartitions({ topicPartitions: [{ topic, count: 2 }] });
    const partitions = async () =>
      (await topics.admin.fetchTopicMetadata({ topics: [topic] })).topics[0].partitions;
    await until(async () => (await partitions()).length === 2, "the new partition");
    expect((await source.bounds()).partitions).toHaveLength(2);
    await until(() => worker.working().length === 2, "a lease on it");
    expect(worker.leases).toHaveLength(2);
  });

  test("waits for a missing topic, and says so", async () => {
    const topic = uniqueName("later");
    const source = kafka.source(topic, topic);
    await expect(source.bounds()).rejects.toMatchObject({ code: "not_found" });
    const worker = member(source);
    atEnd(worker.stop);
    await until(() => kafka.lines.warn.some((line) => line.includes(`${topic} does not exist`)), "a warning");
    await topics.admin.createTopics({ topics: [{ topic, numPartitions: 2 }], waitForLeaders: false });
    await until(() => worker.working().length === 2, "its partitions");
  });

  test("commits where Kafka's tools look, and fails only the partition whose metadata is refused", async () => {
    const { topic, source } = await newSource(3);
    expect(await source.committed()).toEqual(new Map());
    const worker = member(source);
    atEnd(worker.stop);
    await until(() => worker.working().length === 3, "all partitions");
    const [first, second] = worker.leases;
    const outcomes = await Promise.allSettled([first.commit(7, "seven"), second.commit(8, "x".repeat(5000))]);
    expect(outcomes).toMatchObject([{ status: "fulfilled" }, { reason: { code: "unavailable" } }]);
    expect(await source.committed()).toEqual(
      new Map([
        [`${topic}/${first.partition}`, { topic, partition: first.partition, offset: 7, metadata: "seven" }],
      ]),
    );
    const [stored] = await topics.admin.fetchOffsets({ groupId: `${kafka.prefix}-workers-${topic}` });
    expect(stored.partitions).toEqual([{ partition: first.partition, offset: "7", metadata: "seven" }]);
  });
});
