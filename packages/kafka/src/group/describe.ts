import type { TopicPartition } from "@sketchd/core";
import type { Client } from "../client/client.ts";
import { decodeAssignment, decodeMember, type MemberInfo, PROTOCOL } from "./protocol.ts";

type DescribedMember = MemberInfo & { readonly assignment: ReadonlyMap<string, TopicPartition> };

/** Resolves undefined while the group rebalances, since Kafka then shows no subscriptions and no assignments. */
export async function describeGroup(client: Client, groupId: string): Promise<DescribedMember[] | undefined> {
  const coordinator = await client.coordinator("group", groupId);
  const { groups } = await client.send(coordinator, "DescribeGroups", { groupIds: [groupId] });
  const [{ state, protocol, members }] = groups;
  if ((state !== "Stable" || protocol !== PROTOCOL.name) && members.length > 0) return undefined;
  return members.map(({ memberMetadata, memberAssignment }) => ({
    ...decodeMember(memberMetadata),
    assignment: decodeAssignment(memberAssignment),
  }));
}
