// The watermarks of other regions: up to what time the shards hold each peer's events.
import type { Layout } from "@sketchd/core";
import type { Freshness } from "../answers.ts";
import type { SketchReport } from "./gaps.ts";
import { formatTime } from "./time/instants.ts";

/** The lowest of the shards' watermarks for a peer. It is -Infinity until every shard has one. */
export function peerWatermark(peer: string, shards: readonly SketchReport[]): number {
  return Math.min(...shards.map((shard) => shard?.peers?.[peer]?.asOf ?? -Infinity));
}

export function asOfPeer(peer: string, shards: readonly SketchReport[]): string | null {
  const asOf = peerWatermark(peer, shards);
  return Number.isFinite(asOf) ? formatTime(asOf) : null;
}

export function peersOf({ peers }: Layout, shards: readonly SketchReport[]): Pick<Freshness, "peers"> {
  if (peers.length === 0) return {};
  return { peers: Object.fromEntries(peers.map((peer) => [peer, asOfPeer(peer, shards)])) };
}
