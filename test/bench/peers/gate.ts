import { Kafka, logLevel } from "kafkajs";
import type { Context } from "./section.ts";

/**
 * Keeps sketchd out of a consumer group until the result is called, so that it can start and warm up before it
 * reads a topic that is already full. Kafka admits nobody whose protocol differs from the members', and sketchd
 * keeps trying.
 */
export async function holdGroup({ brokers }: Context, groupId: string): Promise<() => Promise<void>> {
  const holder = new Kafka({ brokers, logLevel: logLevel.NOTHING }).consumer({
    groupId,
    maxWaitTimeInMs: 200,
  });
  await holder.connect();
  await holder.run({ eachBatch: async () => {} });
  return () => holder.disconnect();
}
