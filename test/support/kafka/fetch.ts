import type { Client } from "../../../packages/kafka/src/client/client.ts";
import { check } from "../../../packages/kafka/src/client/errors.ts";

/** One Fetch request, with its batches as the broker stores them. */
export async function fetchOnce(
  client: Client,
  partition: number,
  offset: number,
  limits: { maxWaitMs: number; maxBytes: number },
) {
  const leader = await client.leader(partition);
  const { topicId, epoch: leaderEpoch } = leader;
  const partitions = [{ topicId, partition, leaderEpoch, offset }];
  const request = { ...limits, partitionBytesMax: limits.maxBytes, rack: "", partitions };
  const [fetched] = (await client.send(leader, "Fetch", request)).partitions;
  check(fetched.errorCode);
  return fetched;
}
