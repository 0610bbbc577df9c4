import type { Client } from "../../../packages/kafka/src/client/client.ts";

/** One Fetch request, with its batches as the broker stores them. */
export async function fetchOnce(
  client: Client,
  partition: number,
  offset: number,
  limits: { maxWaitMs: number; maxBytes: number },
) {
  const leader = await client.leader(partition);
  const { topicId, epoch: leaderEpoch } = leader;
  return client.send(leader, "Fetch", { topicId, partition, leaderEpoch, offset, ...limits });
}
