// Merges the gaps that shards report, and formats them for answers.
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

/** What a shard's result or status says about one sketch. Undefined if the shard is down, or lacks the sketch. */
export type SketchReport = Pick<pb.SketchStatus.$Properties, "gaps" | "peers"> | undefined;

/** Merges the shards' gaps. All shards report the same gaps, though their ends may differ a little. */
export function gapsIn(reports: readonly SketchReport[]): Gap[] {
  // The generated types mark nested fields as optional, but decoding gives every field its default.
  return mergeGaps(reports.flatMap((report) => (report?.gaps ?? []) as Gap[]));
}

export function unexpired(gaps: readonly Gap[], horizon: number): Gap[] {
  return gaps.filter(({ to }) => to > horizon);
}

/** The unexpired gaps of a sketch, or of the Redis keys, according to the shards' statuses. */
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

/** Describes the missing events and the cause, as a phrase that follows "lacks". */
export function describeGap({ from, to, cause, region }: ShownGap): string {
  const events = region ? `events of region ${region}` : "events";
  const when = from ? `from ${from} to ${to}` : `before ${to}`;
  return `${events} ${when} (${cause}: ${GAP_CAUSES[cause as GapCause]})`;
}

/** Sums the source offsets that Kafka deleted before they were read, in this region and in others. */
export function deletedOffsetsOf(gaps: readonly Gap[]): Pick<Freshness, "gap"> {
  const counted = gaps.filter(({ offsets }) => offsets > 0);
  if (counted.length === 0) return {};
  const offsets = counted.reduce((sum, gap) => sum + gap.offsets, 0);
  return { gap: { offsets, noticedAt: formatTime(Math.max(...counted.map((gap) => gap.noticedAt))) } };
}
