// Two separate clusters. sketchd runs in "eu" and reads "us" over its link; the suite goes round the link.
import { connectTopics, startKafka } from "../../support/index.ts";
import { startLinkedKafka } from "../../support/kafka/linked.ts";

export type Regions = Awaited<ReturnType<typeof startRegions>>;

async function connected<Cluster extends { brokers: string[] }>(starting: Promise<Cluster>) {
  const cluster = await starting;
  return { ...cluster, topics: await connectTopics(cluster.brokers) };
}

export async function startRegions() {
  // Two brokers, so that leaders can move.
  const [eu, us] = await Promise.all([connected(startKafka({ brokers: 2 })), connected(startLinkedKafka())]);
  return {
    eu,
    us,
    stop: () => Promise.all([eu, us].map(({ topics, stop }) => topics.close().finally(stop))),
  };
}
