import { Kafka, logLevel } from "kafkajs";
import type { Context } from "./section.ts";

/**
 * Keeps sketchd out of a consumer group until the returned function is called, so that it can warm up before it reads a
 * topic that is already full. Kafka rejects a member whose protocol differs from the group's, and sketchd keeps
 * retrying.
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
