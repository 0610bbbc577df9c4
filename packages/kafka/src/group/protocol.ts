// Subscriptions and assignments in the standard consumer encoding, so that Kafka's tools can show the group.
import { decodeVersioned, FORMAT_VERSION, listAt, partitionKey, type TopicPartition } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { MemberAssignment, MemberMetadata } from "../client/kafkajs.ts";

export const PROTOCOL = { type: "consumer", name: "sketchd-sticky" };

/** What a member tells its group when it joins. Partitions are named by `partitionKey`. */
export interface MemberInfo extends Pick<pb.GroupMember, "owned" | "former" | "url" | "stalls" | "process"> {
  readonly topics: string[];
}

export function encodeMember({ topics, ...member }: MemberInfo): Buffer {
  const userData = Buffer.from(pb.GroupMember.encode({ version: FORMAT_VERSION, ...member }).finish());
  return MemberMetadata.encode({ version: 0, topics, userData });
}

export function decodeMember(bytes: Buffer): MemberInfo {
  const { topics = [], userData = Buffer.alloc(0) } = MemberMetadata.decode(bytes) ?? {};
  const member = decodeVersioned(pb.GroupMember, userData, "A group member's subscription");
  const { owned, former, url, stalls, process } = member;
  return { topics, owned, former, url, stalls, process };
}

export function encodeAssignment(partitions: readonly TopicPartition[]): Buffer {
  const byTopic = new Map<string, number[]>();
  for (const { topic, partition } of partitions) listAt(byTopic, topic).push(partition);
  const assignment = Object.fromEntries(byTopic);
  return MemberAssignment.encode({ version: 0, assignment, userData: Buffer.alloc(0) });
}

/** The partitions, by `partitionKey`. */
export function decodeAssignment(bytes: Buffer): Map<string, TopicPartition> {
  const all = Object.entries(MemberAssignment.decode(bytes)?.assignment ?? {}).flatMap(
    ([topic, partitions]) => partitions.map((partition) => ({ topic, partition })),
  );
  return new Map(all.map((each) => [partitionKey(each), each]));
}
