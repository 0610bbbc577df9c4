// Subscriptions and assignments in the standard consumer encoding, so that Kafka's tools can show the group.
import { decodeVersioned, FORMAT_VERSION, listAt, partitionKey, type TopicPartition } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { MemberAssignment, MemberMetadata } from "../client/kafkajs.ts";

export const PROTOCOL = { type: "consumer", name: "sketchd-sticky" };

export type MergerState = Pick<
  pb.MergerState,
  "rack" | "standbyCount" | "isLeaving" | "standbys" | "warm" | "targetOwned" | "targetStandbys"
>;
type MergerPlan = Pick<
  pb.MergerPlan,
  "standbys" | "targetOwned" | "targetStandbys" | "hasSuccessor" | "isFinal"
>;

export interface Assignment {
  /** By `partitionKey`. */
  readonly partitions: ReadonlyMap<string, TopicPartition>;
  readonly plan: MergerPlan | undefined;
}

/** What a member tells its group when it joins. Partitions are named by `partitionKey`. */
export interface MemberInfo extends Pick<pb.GroupMember, "owned" | "former" | "url" | "stalls" | "process"> {
  readonly topics: string[];
  readonly merger: MergerState | undefined;
}

export function encodeMember({ topics, ...member }: MemberInfo): Buffer {
  const userData = Buffer.from(pb.GroupMember.encode({ version: FORMAT_VERSION, ...member }).finish());
  return MemberMetadata.encode({ version: 0, topics, userData });
}

export function decodeMember(bytes: Buffer): MemberInfo {
  const { topics = [], userData = Buffer.alloc(0) } = MemberMetadata.decode(bytes) ?? {};
  const member = decodeVersioned(pb.GroupMember, userData, "A group member's subscription");
  const { owned, former, url, stalls, process } = member;
  const merger = (member.merger ?? undefined) as MergerState | undefined;
  return { topics, owned, former, url, stalls, process, merger };
}

export function encodeAssignment(partitions: readonly TopicPartition[], plan?: MergerPlan): Buffer {
  const byTopic = new Map<string, number[]>();
  for (const { topic, partition } of partitions) listAt(byTopic, topic).push(partition);
  const assignment = Object.fromEntries(byTopic);
  const userData = Buffer.from(
    plan ? pb.MergerPlan.encode({ version: FORMAT_VERSION, ...plan }).finish() : [],
  );
  return MemberAssignment.encode({ version: 0, assignment, userData });
}

export function decodeAssignment(bytes: Buffer): Assignment {
  const { assignment = {}, userData } = MemberAssignment.decode(bytes) ?? {};
  const all = Object.entries(assignment).flatMap(([topic, partitions]) =>
    partitions.map((partition) => ({ topic, partition })),
  );
  return {
    partitions: new Map(all.map((each) => [partitionKey(each), each])),
    plan: userData?.length ? decodeVersioned(pb.MergerPlan, userData, "A merger's assignment") : undefined,
  };
}
