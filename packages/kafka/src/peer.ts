import {
  type ConsumerGroup,
  type Installation,
  type Peer,
  positionAt,
  SketchdError,
  type TableSlice,
} from "@sketchd/core";
import { requireAcls, toReplicate } from "./acls.ts";
import { BRIEFLY, Client } from "./client/client.ts";
import type { Cluster } from "./client/cluster.ts";
import type { Topic } from "./client/messages.ts";
import { END, offsetAt } from "./client/offsets.ts";
import { KafkaLog } from "./log.ts";
import { readHistory } from "./table/history.ts";
import { topicNames } from "./topics.ts";

/** The installation under `prefix` in another region's cluster. Nothing connects until it is asked. */
export function kafkaPeer(cluster: Cluster, prefix: string, replicators: ConsumerGroup): Peer {
  const names = topicNames(prefix);
  const client = new Client(cluster, names.deltas);
  let known: Installation | undefined;

  const installationOf = ({ id, leaders }: Topic): Installation => ({
    id,
    shards: leaders.length,
    catalog: new KafkaLog(cluster, names.catalog),
    deltas: new KafkaLog(cluster, names.deltas, { topicId: id }),
    changelog: (shard, signal) => replay(new Client(cluster, names.state, signal), shard),
  });

  async function find(): Promise<Installation> {
    if (!known) await requireAcls(cluster, toReplicate(prefix), BRIEFLY);
    const { topic } = await client.retry(`look up topic ${names.deltas}`, client.metadata, BRIEFLY);
    if (!topic) {
      throw new SketchdError(
        "not_found",
        `it has no topic ${names.deltas}; start sketchd there, or check the prefix`,
      );
    }
    if (known?.id !== topic.id) known = installationOf(topic);
    return known;
  }

  return { find, replicators };
}

/**
 * The owner goes on committing, and Kafka may compact away a row that a later commit replaces. So this stops
 * only where the partition ends at that very moment, which is also between two transactions.
 */
async function* replay(client: Client, partition: number): AsyncGenerator<TableSlice> {
  const findEnd = (): Promise<number> =>
    client.retry(`find the end of topic ${client.topic}`, () => offsetAt(client, partition, END), BRIEFLY);
  try {
    let end = await findEnd();
    if (end === 0) return;
    for await (const slice of readHistory(client, {
      state: positionAt(partition),
      input: positionAt(partition),
    })) {
      yield slice;
      const { offset } = slice.next;
      if (offset >= end && offset >= (end = await findEnd())) return;
    }
  } finally {
    client.close();
  }
}
