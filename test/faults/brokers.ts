// The suite's Kafka cluster. sketchd reaches the brokers through proxies, while the suite connects directly.
import { connect } from "node:net";
import { Mutex } from "@sketchd/async";
import kafkajs, { type Admin } from "kafkajs";
import { startProxy } from "../kafka/proxy.ts";
import { freePort, startKafka, until } from "../support/index.ts";
import { WAIT_TIMEOUT_MS } from "./fleet.ts";

export type Brokers = Awaited<ReturnType<typeof startBrokers>>;

export async function startBrokers(count: number) {
  const freePorts = () => Promise.all(Array.from({ length: count }, freePort));
  const [ports, advertisedPorts] = [await freePorts(), await freePorts()];
  const cluster = await startKafka({ brokers: count, ports, advertisedPorts });
  const proxies = await Promise.all(ports.map((port, at) => startProxy(advertisedPorts[at], port)));

  const client = new kafkajs.Kafka({
    brokers: cluster.brokers,
    logLevel: kafkajs.logLevel.NOTHING,
    requestTimeout: 5000,
    retry: { retries: 0 },
    socketFactory: ({ port, onConnect }) =>
      connect(ports[advertisedPorts.indexOf(port)], "127.0.0.1", onConnect),
  });

  /** Retries `question` until its result is truthy. Each attempt has a new client, which has no stale metadata. */
  function ask<Answer>(what: string, question: (admin: Admin) => Promise<Answer>) {
    async function attempt() {
      const admin = client.admin();
      try {
        await admin.connect();
        return await question(admin);
      } finally {
        await admin.disconnect();
      }
    }
    return until(attempt, what, WAIT_TIMEOUT_MS);
  }

  /** The leader of the partition that `choose` picks, given the number of partitions. */
  const leader = (topic: string, choose: (partitions: number) => number) =>
    ask(`a leader of ${topic}`, async (admin) => {
      const [{ partitions }] = (await admin.fetchTopicMetadata({ topics: [topic] })).topics;
      const chosen = choose(partitions.length);
      const id = partitions.find(({ partitionId }) => partitionId === chosen)?.leader;
      return cluster.nodes.find((node) => node.id === id);
    });

  await ask("every broker", async (admin) => (await admin.describeCluster()).brokers.length === count);
  return {
    addresses: cluster.brokers,
    nodes: cluster.nodes,
    /** Held while a broker is down or a partition is under-replicated. Kafka promises nothing with two brokers down. */
    outage: new Mutex(),
    proxies,
    client,
    ask,
    /** The topic's end offsets, by partition. */
    ends: (topic: string) =>
      ask(`the ends of ${topic}`, async (admin) =>
        (await admin.fetchTopicOffsets(topic))
          .sort((a, b) => a.partition - b.partition)
          .map(({ high }) => Number(high)),
      ),
    deleteTopic: (topic: string) =>
      ask(`${topic} to be deleted`, async (admin) => {
        if ((await admin.listTopics()).includes(topic)) await admin.deleteTopics({ topics: [topic] });
        return !(await admin.listTopics()).includes(topic);
      }),
    leader,
    coordinator: (of: "group" | "transaction", id: string) =>
      leader(
        of === "group" ? "__consumer_offsets" : "__transaction_state",
        (partitions) => Math.abs(javaHashCode(id)) % partitions,
      ),
    inSync: () =>
      ask("every replica to be in sync", async (admin) =>
        (await admin.fetchTopicMetadata()).topics.every(({ partitions }) =>
          partitions.every(({ isr }) => isr.length === count),
        ),
      ),
    stop: () => Promise.all([cluster.stop(), ...proxies.map((proxy) => proxy.stop())]),
  };
}

function javaHashCode(text: string): number {
  return [...text].reduce((hash, letter) => (Math.imul(hash, 31) + letter.charCodeAt(0)) | 0, 0);
}
