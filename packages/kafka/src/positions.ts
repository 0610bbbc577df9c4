// Checks that a position is still valid in its partition (KIP-320). Every reader of Kafka relies on this check.
import { type Beginning, type Discontinuity, type Position, UNKNOWN_EPOCH } from "@sketchd/core";
import type { Client } from "./client/client.ts";
import { confirmTopic, END, offsetAt, recordAt, START } from "./client/offsets.ts";

export async function findBeginning(client: Client, partition: number): Promise<Beginning> {
  const { topicId, epoch: leaderEpoch } = await client.leader(partition);
  const offset = await offsetAt(client, partition, START);
  const now = Date.now();
  const first = await recordAt(client, partition, 0);
  await confirmTopic(client, { id: topicId });
  const { epoch, timestamp } = first.offset < 0 ? { epoch: leaderEpoch, timestamp: now } : first;
  return { position: { topicId, partition, offset, epoch }, timestamp };
}

export async function findDiscontinuity(client: Client, from: Position): Promise<Discontinuity | undefined> {
  const { partition, offset } = from;
  const toBeginning = async (cause: Discontinuity["cause"]): Promise<Discontinuity> => {
    const beginning = await findBeginning(client, partition);
    if (beginning.position.topicId !== topicId) throw new Error("the topic was deleted meanwhile");
    return { cause, from, to: beginning.position, beginning };
  };

  const { topicId } = await client.leader(partition);
  if (from.topicId !== "" && from.topicId !== topicId) return toBeginning("recreated");

  const divergence = await findDivergence(client, from);
  const start = await offsetAt(client, partition, START);
  // Kafka reports no divergence below the log start offset, though the true one may lie there.
  if (divergence && divergence.offset <= start) return toBeginning("truncated");
  if (divergence) {
    await confirmTopic(client, { id: topicId });
    return { cause: "truncated", from, to: divergence, beginning: undefined };
  }
  if (offset < start) return toBeginning("trimmed");
  // Without an epoch, a truncation shows only while the partition is still shorter.
  if (offset > (await offsetAt(client, partition, END))) return toBeginning("truncated");
  return undefined;
}

/** Returns where the leader's log diverges from the log that was read, if that is before `position`. */
async function findDivergence(client: Client, position: Position): Promise<Position | undefined> {
  const { partition, epoch } = position;
  const leader = await client.leader(partition);
  if (epoch === UNKNOWN_EPOCH || epoch === leader.epoch) return undefined;
  const request = { topic: client.topic, partition, leaderEpoch: leader.epoch, epoch };
  const end = await client.send(leader, "OffsetForLeaderEpoch", request);
  // A leader also returns no end offset for an epoch after its own, as after a restore from a backup. That case is a
  // truncation.
  if (end.offset < 0 && epoch < leader.epoch) return undefined;
  return end.offset < position.offset ? { topicId: leader.topicId, partition, ...end } : undefined;
}
