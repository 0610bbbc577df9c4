import { sharedKafka, uniqueName } from "@sketchd/test/support";
import { Cluster } from "../client/cluster.ts";
import { ensureTopic } from "../topic-setup.ts";
import { internalTopics } from "../topics.ts";

/** The shared broker, with a new log topic of one partition. */
export async function clusterWithTopic() {
  const warnings: string[] = [];
  const log = { debug() {}, info() {}, error() {}, warn: (_: object, line: string) => warnings.push(line) };
  const cluster = new Cluster(sharedKafka().brokers, log);
  const { deltas } = internalTopics(uniqueName("unit"), 1);
  await ensureTopic(cluster, deltas);
  return { cluster, topic: deltas.name, warnings };
}
