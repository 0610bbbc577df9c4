import { jest } from "@jest/globals";
import { Client } from "../../packages/kafka/src/client/client.ts";
import {
  apiAt,
  connectTopics,
  describeWith,
  kafkaTool,
  startKafka,
  uniqueName,
  until,
  withScope,
} from "../support/index.ts";
import { cleanUps, connect, readUpTo } from "./fixtures.ts";

describeWith(["kafka", "java"], "two brokers", () => {
  const atEnd = cleanUps();
  let cluster: Awaited<ReturnType<typeof startKafka>>;
  let topics: Awaited<ReturnType<typeof connectTopics>>;
  beforeAll(async () => {
    const settings = {
      "auto.leader.rebalance.enable": false,
      "replica.selector.class": "org.apache.kafka.common.replica.RackAwareReplicaSelector",
    };
    cluster = await startKafka({ brokers: 2, settings });
    topics = await connectTopics(cluster.brokers);
  });
  afterAll(async () => {
    await topics.close();
    await cluster.stop();
  });
  afterEach(() => jest.restoreAllMocks());

  const portOf = (id) => cluster.nodes.find((node) => node.id === id).port;
  async function replicatedTopic() {
    const topic = await topics.create(1, 2);
    const partition = async () =>
      (await topics.admin.fetchTopicMetadata({ topics: [topic] })).topics[0].partitions[0];
    const { leader, replicas } = await partition();
    await topics.send(topic, [{ value: "before" }]);
    return { topic, partition, leader, follower: replicas.find((id) => id !== leader) };
  }
  async function connectAndWatch(settings = {}) {
    const kafka = await connect({ brokers: cluster.brokers, ...settings });
    atEnd(kafka.close);
    const sends = jest.spyOn(Client.prototype, "send");
    return {
      kafka,
      sends,
      fetchedFrom: () => sends.mock.calls.findLast(([, api]) => api === "Fetch")?.[0].port,
    };
  }

  test("after a preferred-leader election, a reader follows the leader and misses nothing", async () => {
    const { topic, partition, leader, follower } = await replicatedTopic();
    const { kafka, fetchedFrom } = await connectAndWatch();
    const reading = readUpTo(kafka.source("events", topic), 0, 2);
    await until(() => fetchedFrom() === portOf(leader), "a fetch from the first leader");

    // The old leader stays a replica, and would go on serving a fetch that names no epoch.
    const partitionAssignment = [{ partition: 0, replicas: [follower, leader] }];
    await topics.admin.alterPartitionReassignments({ topics: [{ topic, partitionAssignment }] });
    await until(async () => (await partition()).replicas[0] === follower, "the new preference");
    await kafkaTool(
      "leader-election",
      cluster.brokers,
      `--election-type preferred --topic ${topic} --partition 0`,
    );
    await until(() => fetchedFrom() === portOf(follower), "a fetch from the new leader");
    await topics.send(topic, [{ value: "after" }]);
    expect((await reading).values).toEqual(["before", "after"]);
  });

  test("with a rack, a reader fetches from that rack's follower, and from the leader if it can't reach it", async () => {
    const { topic, leader, follower } = await replicatedTopic();
    const { send } = Client.prototype;
    const { kafka, sends, fetchedFrom } = await connectAndWatch({ rack: `rack-${follower}` });
    const source = kafka.source("events", topic);
    expect((await readUpTo(source, 0, 1)).values).toEqual(["before"]);
    expect(fetchedFrom()).toBe(portOf(follower));

    sends.mockImplementation(function (broker, api, ...rest) {
      const isCutOff = api === "Fetch" && broker.port === portOf(follower);
      return isCutOff ? Promise.reject(new Error("unreachable")) : send.call(this, broker, api, ...rest);
    });
    expect((await readUpTo(source, 0, 1)).values).toEqual(["before"]);
    expect(fetchedFrom()).toBe(portOf(leader));
  });

  test("dedupe gets through a produce quota whose throttle outlasts a request's timeout, and names it", () =>
    withScope(async (scope) => {
      const [topic, output, prefix] = [await topics.create(1), uniqueName("unique"), uniqueName("sketchd")];
      const config = {
        kafka: { brokers: cluster.brokers, prefix, shards: 1, replicationFactor: 1 },
        sources: { clicks: { topic } },
        dedupe: { clicks: { source: "clicks", key: "id", within: "1h", order: false, output } },
      };
      const quota =
        "--alter --entity-type clients --entity-name sketchd --add-config producer_byte_rate=102400";
      await kafkaTool("configs", cluster.brokers, quota);
      // Kafka allows a burst of ten seconds' worth, so the 1.7 MB are throttled for 7 s.
      const events = Array.from({ length: 1700 }, (_, id) => ({ id, padding: "x".repeat(1000) }));
      for (let at = 0; at < events.length; at += 850)
        await topics.send(
          topic,
          events.slice(at, at + 850).map((event) => ({ value: JSON.stringify(event) })),
        );

      const server = await scope.start("serve", { config });
      const forwarded = async () => (await apiAt(server.url).status()).dedupe.clicks.forwarded;
      await until(async () => (await forwarded()) === events.length, "all events");
      const warnings = JSON.stringify(server.logs.filter(({ level }) => level >= 40));
      expect(warnings).toMatch(/throttles this process[^"]*producer_byte_rate/);
      expect(warnings).not.toContain("no answer in");
      // Each event was written once, with one transaction marker for each fetch.
      const [{ high }] = await topics.admin.fetchTopicOffsets(output);
      expect(Number(high)).toBeLessThan(events.length + 10);
    }));
});
