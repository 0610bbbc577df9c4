// Two separate clusters. sketchd runs in "eu" and reads "us" over its link; the suite goes round the link.
import { connectTopics } from "../../support/index.ts";
import { startLinkedKafka } from "../../support/kafka/linked.ts";

export type Regions = Awaited<ReturnType<typeof startRegions>>;

async function startRegion() {
  const cluster = await startLinkedKafka();
  return { ...cluster, topics: await connectTopics(cluster.brokers) };
}

export async function startRegions() {
  const [eu, us] = await Promise.all([startRegion(), startRegion()]);
  return {
    eu,
    us,
    stop: () => Promise.all([eu, us].map(({ topics, stop }) => topics.close().finally(stop))),
  };
}
