import type { Client } from "../client/client.ts";
import { type Assignment, decodeAssignment, decodeMember, type MemberInfo, PROTOCOL } from "./protocol.ts";

export type DescribedMember = MemberInfo & Assignment & { readonly id: string };

interface DescribedGroup {
  readonly memberIds: readonly string[];
  /** Undefined while the group rebalances, since Kafka then shows no subscriptions and no assignments. */
  readonly members: DescribedMember[] | undefined;
}

export async function describeGroup(client: Client, groupId: string): Promise<DescribedGroup> {
  const coordinator = await client.coordinator("group", groupId);
  const { groups } = await client.send(coordinator, "DescribeGroups", { groupIds: [groupId] });
  const [{ state, protocol, members }] = groups;
  const memberIds = members.map(({ memberId }) => memberId);
  if ((state !== "Stable" || protocol !== PROTOCOL.name) && members.length > 0)
    return { memberIds, members: undefined };
  return {
    memberIds,
    members: members.map(({ memberId, memberMetadata, memberAssignment }) => ({
      id: memberId,
      ...decodeMember(memberMetadata),
      ...decodeAssignment(memberAssignment),
    })),
  };
}
