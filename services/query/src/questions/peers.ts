// How much the shards hold of other regions.
import type { Layout } from "@sketchd/core";
import type { pb } from "@sketchd/proto";
import type { Freshness } from "../answers.ts";
import { formatTime } from "./time/instants.ts";

/** What one shard says of one sketch. */
type Heard = { readonly peers?: Record<string, pb.RegionWatermark.$Properties> | null } | undefined;

/** -Infinity where any of the shards has yet to hear from the peer. */
export function heardUpTo(peer: string, shards: readonly Heard[]): number {
  return Math.min(...shards.map((shard) => shard?.peers?.[peer]?.asOf ?? -Infinity));
}

export function asOfPeer(peer: string, shards: readonly Heard[]): string | null {
  const asOf = heardUpTo(peer, shards);
  return Number.isFinite(asOf) ? formatTime(asOf) : null;
}

export function peersOf({ peers }: Layout, shards: readonly Heard[]): Pick<Freshness, "peers"> {
  if (peers.length === 0) return {};
  return { peers: Object.fromEntries(peers.map((peer) => [peer, asOfPeer(peer, shards)])) };
}
