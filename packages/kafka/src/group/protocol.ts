// Subscriptions and assignments in the standard consumer encoding, so that Kafka's tools can show the group.
import { decodeVersioned, FORMAT_VERSION } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { MemberAssignment, MemberMetadata } from "../client/kafkajs.ts";
import type { MemberPartitions } from "./assignor.ts";

export const PROTOCOL = { type: "consumer", name: "sketchd-sticky" };

export interface Group {
  readonly groupId: string;
  readonly topic: string;
}

interface Subscription extends MemberPartitions {
  readonly url: string;
}

export function encodeSubscription(topic: string, { owned, former, url }: Subscription): Buffer {
  const member = { version: FORMAT_VERSION, owned: [...owned], former: [...former], url };
  const userData = Buffer.from(pb.GroupMember.encode(member).finish());
  return MemberMetadata.encode({ version: 0, topics: [topic], userData });
}

export function decodeSubscription(bytes: Buffer): Subscription {
  const userData = MemberMetadata.decode(bytes)?.userData ?? Buffer.alloc(0);
  return decodeVersioned(pb.GroupMember, userData, "A group member's subscription");
}

export function encodeAssignment(topic: string, partitions: number[]): Buffer {
  return MemberAssignment.encode({
    version: 0,
    assignment: { [topic]: partitions },
    userData: Buffer.alloc(0),
  });
}

export function decodeAssignment(topic: string, bytes: Buffer): number[] {
  return new Map(Object.entries(MemberAssignment.decode(bytes)?.assignment ?? {})).get(topic) ?? [];
}
