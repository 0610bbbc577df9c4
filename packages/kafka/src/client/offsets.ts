import { UNKNOWN_EPOCH } from "@sketchd/core";
import { type Client, type Leader, leaderOf } from "./client.ts";
import { nameOf } from "./cluster.ts";
import { check, UNKNOWN_TOPIC_OR_PARTITION } from "./errors.ts";
import type { Led, Listed, Topic } from "./messages.ts";

/** In place of a timestamp: the high watermark, and the first offset that is kept. */
export const END = -1;
export const START = -2;

/**
 * For each partition, the first record at or after `timestamp`. It takes one request for each leader.
 * It fails if any of them knows the partition `absent`, which shows that the topic grew without a request more.
 */
export async function listOffsets(
  client: Client,
  topic: Topic,
  partitions: readonly number[],
  timestamp: number,
  absent?: number,
): Promise<Listed[]> {
  const probe = absent === undefined ? [] : [{ partition: absent, leaderEpoch: UNKNOWN_EPOCH }];
  const byLeader = new Map<string, { leader: Leader; led: Led[] }>();
  for (const partition of new Set(partitions)) {
    const leader = leaderOf(topic, partition);
    const share = byLeader.get(nameOf(leader)) ?? { leader, led: [...probe] };
    share.led.push({ partition, leaderEpoch: leader.epoch });
    byLeader.set(nameOf(leader), share);
  }

  const found = new Map<number, Listed>();
  const ask = async ({ leader, led }: { leader: Leader; led: Led[] }): Promise<void> => {
    const answer = await client.send(leader, "ListOffsets", {
      topic: client.topic,
      timestamp,
      partitions: led,
    });
    for (const { partition, errorCode, ...listed } of answer.partitions) {
      if (partition !== absent) check(errorCode);
      else if (errorCode !== UNKNOWN_TOPIC_OR_PARTITION) throw new Error("the topic has new partitions");
      found.set(partition, listed);
    }
  };
  await Promise.all(Array.from(byLeader.values(), ask));
  return partitions.map((partition) => found.get(partition)!);
}

export async function recordAt(client: Client, partition: number, timestamp: number): Promise<Listed> {
  const [listed] = await listOffsets(client, await client.describe(), [partition], timestamp);
  return listed!;
}

export async function offsetAt(client: Client, partition: number, timestamp: number): Promise<number> {
  return (await recordAt(client, partition, timestamp)).offset;
}

/** ListOffsets names a topic and not its id, so its answers count only if the id is the same afterwards. */
export async function confirmTopic(client: Client, { id }: Pick<Topic, "id">): Promise<void> {
  const { topic } = await client.metadata();
  if (topic?.id !== id) throw new Error("the topic was deleted meanwhile");
}
