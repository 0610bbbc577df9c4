// Gaps as shards report them, and as answers show them.
import {
  type Gap,
  GAP_CAUSES,
  type GapCause,
  horizonAt,
  mergeGaps,
  REDIS_KEYS,
  type Sketch,
} from "@sketchd/core";
import type { pb } from "@sketchd/proto";
import type { Freshness, ShownGap } from "../answers.ts";
import { formatTime } from "./time/instants.ts";
import type { Range } from "./time/range.ts";

/** What one shard says of one sketch. */
type Reported = { readonly gaps?: readonly pb.Gap.$Properties[] | null } | undefined;

/** Shards report the same gaps, though their ends may differ a little. */
export function gapsIn(reports: readonly Reported[]): Gap[] {
  // The generated types call nested fields optional; decoding gives every one its default.
  return mergeGaps(reports.flatMap((report) => (report?.gaps ?? []) as Gap[]));
}

export function unexpired(gaps: readonly Gap[], horizon: number): Gap[] {
  return gaps.filter(({ to }) => to > horizon);
}

/** The unexpired gaps of a sketch, or of the keys of Redis clients, by the shards' status. */
export function gapsInStatus(
  shards: readonly (pb.ShardStatus | undefined)[],
  sketch: Sketch | typeof REDIS_KEYS,
): Gap[] {
  const [id, horizon] =
    sketch === REDIS_KEYS ? [sketch, -Infinity] : [sketch.id, horizonAt(sketch, Date.now())];
  return unexpired(gapsIn(shards.map((shard) => shard?.sketches.find((each) => each.id === id))), horizon);
}

export function touches(gap: Range, { from, to }: Range): boolean {
  return from < to && gap.from < to && gap.to > from;
}

export function showGap({ from, to, cause, region }: Gap): ShownGap {
  const start = from === -Infinity ? null : formatTime(from);
  return { from: start, to: formatTime(to), cause, ...(region && { region }) };
}

/** Names the missing events and the cause, to follow "lacks". */
export function describeGap({ from, to, cause, region }: ShownGap): string {
  const events = region ? `events of region ${region}` : "events";
  const when = from ? `from ${from} to ${to}` : `before ${to}`;
  return `${events} ${when} (${cause}: ${GAP_CAUSES[cause as GapCause]})`;
}

/** The source offsets that Kafka deleted unread, here and in other regions. */
export function deletedOffsetsOf(gaps: readonly Gap[]): Pick<Freshness, "gap"> {
  const counted = gaps.filter(({ offsets }) => offsets > 0);
  if (counted.length === 0) return {};
  const offsets = counted.reduce((sum, gap) => sum + gap.offsets, 0);
  return { gap: { offsets, noticedAt: formatTime(Math.max(...counted.map((gap) => gap.noticedAt))) } };
}
