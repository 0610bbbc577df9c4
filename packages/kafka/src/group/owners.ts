import { singleFlight } from "@sketchd/async";
import { hasCode, type Owners } from "@sketchd/core";
import { Client, SHORT_RETRY } from "../client/client.ts";
import type { Cluster } from "../client/cluster.ts";
import { decodeAssignment, decodeSubscription, type Group } from "./protocol.ts";

/** When the last known owners can be used instead, a question shouldn't wait for a new coordinator. */
const FALLBACK_RETRY = { withinMs: 200 };

export function groupOwners(cluster: Cluster, { groupId, topic }: Group): Owners {
  const client = new Client(cluster, topic);
  let known = new Map<number, string>();

  async function refresh(): Promise<void> {
    const coordinator = await client.coordinator("group", groupId);
    const { groups } = await client.send(coordinator, "DescribeGroups", { groupIds: [groupId] });
    const [{ state, members }] = groups;
    // A group that is rebalancing shows its members without their subscriptions and assignments.
    if (state !== "Stable" && members.length > 0) return;
    known = new Map(
      members.flatMap(({ memberMetadata, memberAssignment }) => {
        const { url } = decodeSubscription(memberMetadata);
        return decodeAssignment(topic, memberAssignment).map((shard) => [shard, url] as const);
      }),
    );
  }

  async function locate(): Promise<ReadonlyMap<number, string>> {
    try {
      const policy = known.size > 0 ? FALLBACK_RETRY : SHORT_RETRY;
      await client.retry(`find the members of group ${groupId}`, refresh, policy);
    } catch (error) {
      // A stale map is safe: a merger refuses the shards that it doesn't hold.
      if (known.size === 0 || client.closed.aborted || !hasCode(error, "unavailable")) throw error;
      cluster.warn("Using the mergers last known", error.message);
    }
    return known;
  }

  return { locate: singleFlight(locate) };
}
