import { listAt, UNKNOWN_EPOCH } from "@sketchd/core";
import { type Client, leaderOf } from "./client.ts";
import { nameOf } from "./cluster.ts";
import { check, ERRORS } from "./errors.ts";
import type { ListedOffset, PartitionEpoch, Topic } from "./messages.ts";

/** Special timestamps that ask for the high watermark and the log start offset. */
export const END = -1;
export const START = -2;

/**
 * Finds each partition's first record at or after `timestamp`, with one request for each leader. It fails if a leader
 * knows the partition `absent`, which detects added partitions without a Metadata request.
 */
export async function listOffsets(
  client: Client,
  topic: Topic,
  partitions: readonly number[],
  timestamp: number,
  absent?: number,
): Promise<ListedOffset[]> {
  const probe = absent === undefined ? [] : [{ partition: absent, leaderEpoch: UNKNOWN_EPOCH }];
  const byLeader = new Map<string, PartitionEpoch[]>();
  for (const partition of new Set(partitions)) {
    const leader = leaderOf(topic, partition);
    listAt(byLeader, nameOf(leader)).push({ partition, leaderEpoch: leader.epoch });
  }

  const found = new Map<number, ListedOffset>();
  const ask = async (led: PartitionEpoch[]): Promise<void> => {
    const request = { topic: client.topic, timestamp, partitions: [...probe, ...led] };
    const response = await client.send(leaderOf(topic, led[0]!.partition), "ListOffsets", request);
    for (const { partition, errorCode, ...listed } of response.partitions) {
      if (partition !== absent) check(errorCode);
      else if (errorCode !== ERRORS.UNKNOWN_TOPIC_OR_PARTITION)
        throw new Error("the topic has new partitions");
      found.set(partition, listed);
    }
  };
  await Promise.all(Array.from(byLeader.values(), ask));
  return partitions.map((partition) => found.get(partition)!);
}

export async function recordAt(client: Client, partition: number, timestamp: number): Promise<ListedOffset> {
  const [listed] = await listOffsets(client, await client.describe(), [partition], timestamp);
  return listed!;
}

export async function offsetAt(client: Client, partition: number, timestamp: number): Promise<number> {
  return (await recordAt(client, partition, timestamp)).offset;
}

/** ListOffsets takes a topic's name and not its id, so its results are valid only if the id is unchanged afterwards. */
export async function confirmTopic(client: Client, { id }: Pick<Topic, "id">): Promise<void> {
  const { topic } = await client.metadata();
  if (topic?.id !== id) throw new Error("the topic was deleted meanwhile");
}
