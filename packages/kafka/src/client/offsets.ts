import type { Client } from "./client.ts";
import { check, UNKNOWN_TOPIC_OR_PARTITION } from "./kafkajs.ts";
import type { Address } from "./messages.ts";

/** In place of a timestamp: the high watermark, and the first offset that is kept. */
export const END = -1;
export const START = -2;

const READ_UNCOMMITTED = 0;

/**
 * For each partition, the first offset at or after `timestamp`, or -1. It takes one request for each leader.
 * It fails if any of them knows the partition `absent`, which shows that the topic grew without a request more.
 */
export async function listOffsets(
  client: Client,
  partitions: readonly number[],
  timestamp: number,
  absent?: number,
): Promise<number[]> {
  const byLeader = new Map<Address, Set<number>>();
  for (const partition of partitions) {
    const leader = await client.leader(partition);
    const led = byLeader.get(leader) ?? new Set(absent === undefined ? [] : [absent]);
    byLeader.set(leader, led.add(partition));
  }

  const offsets = new Map<number, number>();
  const ask = async ([leader, led]: [Address, Set<number>]): Promise<void> => {
    const { responses } = await client.send(leader, "ListOffsets", {
      isolationLevel: READ_UNCOMMITTED,
      topics: [{ topic: client.topic, partitions: [...led].map((partition) => ({ partition, timestamp })) }],
    });
    for (const { partition, errorCode, offset } of responses.flatMap((topic) => topic.partitions)) {
      if (partition !== absent) check(errorCode);
      else if (errorCode !== UNKNOWN_TOPIC_OR_PARTITION) throw new Error("the topic has new partitions");
      offsets.set(partition, Number(offset));
    }
  };
  await Promise.all([...byLeader].map(ask));
  return partitions.map((partition) => offsets.get(partition) as number);
}

export async function offsetAt(client: Client, partition: number, timestamp: number): Promise<number> {
  const [offset] = await listOffsets(client, [partition], timestamp);
  return offset as number;
}
