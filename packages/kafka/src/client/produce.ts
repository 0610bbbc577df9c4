// Every Produce request goes through this file: log appends, transactions and dead letters.
import type { Client } from "./client.ts";
import { errorFor } from "./errors.ts";
import type { Address, PartitionData } from "./messages.ts";

/** Sends one request, and resolves with each batch's base offset or error, in order. It does not retry. */
export async function produce(
  client: Client,
  leader: Address,
  batches: readonly PartitionData[],
  transactionalId: string | null = null,
): Promise<(number | Error)[]> {
  const { topics } = await client.send(leader, "Produce", { transactionalId, topic: client.topic, batches });
  return batches.map(({ partition }) => {
    const result = topics[0]?.partitions.find((each) => each.partition === partition);
    if (!result) return new Error("the broker left the partition out of its answer");
    return result.errorCode === 0 ? Number(result.baseOffset) : errorFor(result.errorCode);
  });
}

/** Sends one batch to its partition's leader, and resolves with its base offset. */
export async function produceOne(
  client: Client,
  batch: PartitionData,
  transactionalId?: string,
): Promise<number> {
  const [result] = await produce(client, await client.leader(batch.partition), [batch], transactionalId);
  if (result instanceof Error) throw result;
  return result!;
}
