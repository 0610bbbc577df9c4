import { listAt, UNKNOWN_EPOCH } from "@sketchd/core";
import { type Client, type Leader, leaderOf } from "./client.ts";
import { nameOf } from "./cluster.ts";
import { check, ERRORS } from "./errors.ts";
import type { ListedOffset, PartitionEpoch, Topic } from "./messages.ts";

/** Special timestamps that ask for the high watermark and the log start offset. */
export const END = -1;
export const START = -2;

/** Some partitions of one topic. */
interface Asked {
  readonly topic: Topic;
  readonly partitions: Iterable<number>;
}

/**
 * Finds each partition's first record at or after `timestamp`, with one request for each leader. The result is by
 * topic name and partition. With `isWhole`, it fails if a leader knows a further partition of one of the topics, which
 * detects added partitions without a Metadata request.
 */
export async function listOffsets(
  client: Client,
  topics: ReadonlyMap<string, Asked>,
  timestamp: number,
  { isWhole = false } = {},
): Promise<Map<string, ListedOffset[]>> {
  const byLeader = new Map<string, { leader: Leader; led: Map<string, PartitionEpoch[]> }>();
  for (const [name, { topic, partitions }] of topics) {
    for (const partition of partitions) {
      const leader = leaderOf(topic, partition);
      const led = byLeader.get(nameOf(leader))?.led ?? new Map<string, PartitionEpoch[]>();
      byLeader.set(nameOf(leader), { leader, led });
      if (isWhole && !led.has(name))
        led.set(name, [{ partition: topic.leaders.length, leaderEpoch: UNKNOWN_EPOCH }]);
      listAt(led, name).push({ partition, leaderEpoch: leader.epoch });
    }
  }

  const found = new Map<string, ListedOffset[]>();
  const responses = await Promise.all(
    Array.from(byLeader.values(), ({ leader, led }) =>
      client.send(leader, "ListOffsets", { timestamp, topics: led }),
    ),
  );
  for (const { topic, partition, errorCode, ...listed } of responses.flatMap((each) => each.partitions)) {
    if (partition < topics.get(topic)!.topic.leaders.length) check(errorCode);
    else if (errorCode === ERRORS.UNKNOWN_TOPIC_OR_PARTITION) continue;
    else throw new Error(`topic ${topic} has new partitions`);
    listAt(found, topic)[partition] = listed;
  }
  return found;
}

/** Like `listOffsets`, for partitions of the client's topic. The result is in their order. */
export async function recordsAt(
  client: Client,
  topic: Topic,
  partitions: readonly number[],
  timestamp: number,
): Promise<ListedOffset[]> {
  const asked = new Map([[client.topic, { topic, partitions: new Set(partitions) }]]);
  const found = (await listOffsets(client, asked, timestamp)).get(client.topic);
  return partitions.map((partition) => found![partition]!);
}

export async function recordAt(client: Client, partition: number, timestamp: number): Promise<ListedOffset> {
  const [listed] = await recordsAt(client, await client.describe(), [partition], timestamp);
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
