// A rolling restart, as an operator does it.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import kafkajs, { type Admin } from "kafkajs";
import { kafkaClasspath, until } from "../support/index.ts";
import type { KafkaCluster } from "../support/kafka/cluster.ts";

/** Asks until the answer is truthy. Each attempt has a new client, which has no stale metadata. */
export function ask<Answer>(brokers: string[], what: string, question: (admin: Admin) => Promise<Answer>) {
  const kafka = new kafkajs.Kafka({ brokers, logLevel: kafkajs.logLevel.NOTHING, retry: { retries: 0 } });
  return until(async () => {
    const admin = kafka.admin();
    await admin.connect();
    return question(admin).finally(() => admin.disconnect());
  }, what);
}

/** Restarts each broker in turn, and then elects the preferred leaders. Returns how many leaders the election moved. */
export async function roll({ brokers, nodes }: KafkaCluster): Promise<number> {
  const untilEach = (broker: string, what: string, holds: (partition) => boolean) =>
    ask([broker], what, async (admin) => {
      const partitions = (await admin.fetchTopicMetadata()).topics.flatMap((topic) => topic.partitions);
      assert.deepEqual(
        partitions.filter((each) => !holds(each)),
        [],
      );
      return partitions.length > 0 && partitions;
    });
  const isInSync = ({ isr }) => isr.length === nodes.length;
  const isPreferred = ({ leader, replicas }) => leader === replicas[0];

  let partitions = await untilEach(brokers[0], "all replicas", isInSync);
  for (const [at, node] of nodes.entries()) {
    const other = brokers[(at + 1) % brokers.length];
    await node.stop();
    await untilEach(other, `broker ${node.id} to lead nothing`, ({ leader }) => leader !== node.id);
    await node.restart();
    partitions = await untilEach(other, `broker ${node.id} to catch up`, isInSync);
  }
  const moving = partitions.filter((partition) => !isPreferred(partition)).length;
  assert.ok(moving > 0, "the election has no leader to move");

  await promisify(execFile)("java", [
    ...["-XX:TieredStopAtLevel=1", "-cp", kafkaClasspath(), "org.apache.kafka.tools.LeaderElectionCommand"],
    ...["--bootstrap-server", brokers.join(), "--election-type", "preferred", "--all-topic-partitions"],
  ]);
  await untilEach(brokers[0], "the preferred leaders", isPreferred);
  return moving;
}
