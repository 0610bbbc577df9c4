import { singleFlight } from "@sketchd/async";
import { hasCode, type Owners, type ShardLocation } from "@sketchd/core";
import { Client, SHORT_RETRY } from "../client/client.ts";
import type { Cluster } from "../client/cluster.ts";
import { describeGroup } from "./describe.ts";

/** When the last known owners can be used instead, a question shouldn't wait for a new coordinator. */
const FALLBACK_RETRY = { withinMs: 200 };

export function groupOwners(cluster: Cluster, groupId: string): Owners {
  const client = new Client(cluster, "");
  let known = new Map<number, ShardLocation>();

  async function refresh(): Promise<void> {
    const owners = (await describeGroup(client, groupId))?.flatMap(({ url, assignment }) =>
      Array.from(assignment.values(), ({ partition }) => [partition, { owner: url, standbys: [] }] as const),
    );
    if (owners) known = new Map(owners);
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
