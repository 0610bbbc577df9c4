// How much the shards hold of other regions.
import type { Layout } from "@sketchd/core";
import type { pb } from "@sketchd/proto";
import type { Freshness } from "./answers.ts";
import { formatTime } from "./time/instants.ts";

/** What one shard says of one sketch. */
type Heard = { readonly peers?: Record<string, pb.Mark.$Properties> | null } | undefined;

/** Null where any of the shards has yet to hear from the peer. */
export function asOfPeer(peer: string, shards: readonly Heard[]): string | null {
  const asOf = Math.min(...shards.map((shard) => shard?.peers?.[peer]?.asOf ?? -Infinity));
  return Number.isFinite(asOf) ? formatTime(asOf) : null;
}

export function peersOf({ peers }: Layout, shards: readonly Heard[]): Pick<Freshness, "peers"> {
  if (peers.length === 0) return {};
  return { peers: Object.fromEntries(peers.map((peer) => [peer, asOfPeer(peer, shards)])) };
}

/** Source offsets that were deleted unread, here and in other regions. */
export function gapOf(
  { peers }: Layout,
  own: readonly Pick<pb.Mark.$Properties, "lost" | "lostAt">[],
  shards: readonly Heard[],
): Pick<Freshness, "gap"> {
  const regions = [own, ...peers.map((peer) => shards.map((shard) => shard?.peers?.[peer]))];
  const largest = (field: "lost" | "lostAt"): number[] =>
    regions.map((marks) => Math.max(0, ...marks.map((mark) => mark?.[field] ?? 0)));
  const offsets = largest("lost").reduce((sum, lost) => sum + lost);
  return offsets > 0 ? { gap: { offsets, noticedAt: formatTime(Math.max(...largest("lostAt"))) } } : {};
}
