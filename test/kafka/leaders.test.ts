import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { jest } from "@jest/globals";
import { Client } from "../../packages/kafka/src/client/client.ts";
import { connectTopics, describeWith, kafkaClasspath, startKafka, until } from "../support/index.ts";
import { cleanUps, connect, readUpTo } from "./fixtures.ts";

describeWith(["kafka", "java"], "two brokers", () => {
  const atEnd = cleanUps();
  afterEach(() => jest.restoreAllMocks());

  test("after a preferred-leader election, a reader follows the leader and misses nothing", async () => {
    const cluster = await startKafka({ brokers: 2, settings: { "auto.leader.rebalance.enable": false } });
    atEnd(cluster.stop);
    const [kafka, topics] = [
      await connect({ brokers: cluster.brokers }),
      await connectTopics(cluster.brokers),
    ];
    atEnd(() => Promise.all([kafka.close(), topics.close()]));
    const topic = await topics.create(1, 2);
    const partition = async () =>
      (await topics.admin.fetchTopicMetadata({ topics: [topic] })).topics[0].partitions[0];
    const sends = jest.spyOn(Client.prototype, "send");
    const fetchedFrom = () => sends.mock.calls.filter(([, api]) => api === "Fetch").at(-1)?.[0].port;
    const portOf = (id) => cluster.nodes.find((node) => node.id === id).port;

    await topics.send(topic, [{ value: "before" }]);
    const reading = readUpTo(kafka.source("events", topic), 0, 2);
    const { leader, replicas } = await partition();
    await until(() => fetchedFrom() === portOf(leader), "a fetch from the first leader");

    // The old leader stays a replica, and would go on serving a fetch that names no epoch.
    const next = replicas.find((id) => id !== leader);
    const partitionAssignment = [{ partition: 0, replicas: [next, leader] }];
    await topics.admin.alterPartitionReassignments({ topics: [{ topic, partitionAssignment }] });
    await until(async () => (await partition()).replicas[0] === next, "the new preference");
    const election = [
      "--bootstrap-server",
      cluster.brokers[0],
      "--election-type",
      "preferred",
      "--topic",
      topic,
      "--partition",
      "0",
    ];
    await promisify(execFile)("java", [
      "-XX:TieredStopAtLevel=1",
      "-cp",
      kafkaClasspath(),
      "org.apache.kafka.tools.LeaderElectionCommand",
      ...election,
    ]);
    await until(() => fetchedFrom() === portOf(next), "a fetch from the new leader");
    await topics.send(topic, [{ value: "after" }]);
    expect((await reading).values).toEqual(["before", "after"]);
  });
});
