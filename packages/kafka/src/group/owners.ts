import { singleFlight } from "@sketchd/async";
import { hasCode, type Owners, type ShardLocation } from "@sketchd/core";
import { Client, SHORT_RETRY } from "../client/client.ts";
import type { Cluster } from "../client/cluster.ts";
import { type DescribedMember, describeGroup } from "./describe.ts";

/** When the last known owners can be used instead, a question shouldn't wait for a new coordinator. */
const FALLBACK_RETRY = { withinMs: 200 };

export function groupOwners(cluster: Cluster, groupId: string): Owners {
  const client = new Client(cluster, "");
  let members: readonly DescribedMember[] = [];
  let known: ReadonlyMap<number, ShardLocation> = new Map();

  async function refresh(): Promise<void> {
    const group = await describeGroup(client, groupId);
    // A rebalance hides the assignments, but the members that are still listed keep theirs until it ends.
    members = group.members ?? members.filter(({ id }) => group.memberIds.includes(id));
    known = locationsOf(members);
  }

  async function locate(): Promise<ReadonlyMap<number, ShardLocation>> {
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

function locationsOf(members: readonly DescribedMember[]): Map<number, ShardLocation> {
  const locations = new Map<number, { owner: string | undefined; standbys: string[] }>();
  const at = (shard: number): { owner: string | undefined; standbys: string[] } => {
    if (!locations.has(shard)) locations.set(shard, { owner: undefined, standbys: [] });
    return locations.get(shard)!;
  };
  for (const { url, partitions, plan, merger } of members) {
    for (const { partition } of partitions.values()) at(partition).owner = url;
    for (const shard of plan?.standbys ?? []) {
      if (merger?.warm.includes(shard)) at(shard).standbys.unshift(url);
      else at(shard).standbys.push(url);
    }
  }
  return locations;
}
