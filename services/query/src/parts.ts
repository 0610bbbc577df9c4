// Asking shards for their parts of an answer, and the checks that keep the whole from being silently low.
import {
  type CellState,
  FORMAT_VERSION,
  formatDuration,
  horizonAt,
  type Layout,
  type Sketch,
  SketchdError,
} from "@sketchd/core";
import { pb } from "@sketchd/proto";
import type { Freshness } from "./answers.ts";
import type { Cluster } from "./options.ts";
import { gapOf, peersOf } from "./peers.ts";
import { formatTime } from "./time/instants.ts";
import type { Bounds, Range } from "./time/range.ts";
import type { Where } from "./where.ts";

/** What every question has. */
export interface Question extends Bounds {
  readonly where: Where;
  /** A staler answer is refused. */
  readonly maxLagMs?: number;
}

export interface Gathered {
  readonly parts: readonly pb.Part[];
  /** The earliest time that the parts were asked about. */
  readonly earliest: number;
}

/** A horizon rises once a window, so a second plan all but always holds. */
const PLANS_MAX = 4;

export async function select(
  { shards }: Cluster,
  shard: number,
  sketch: Sketch,
  { from, to }: Range,
  question?: Pick<pb.Selection.$Properties, "unions" | "lookup">,
): Promise<pb.Part> {
  const selection = new pb.Selection({ version: FORMAT_VERSION, sketchId: sketch.id, from, to, ...question });
  const unions = question?.unions;
  // Only rows and exact sets can be large.
  return shards.select(shard, selection, !unions || !(sketch.type.exact || unions.spans?.length));
}

/**
 * Runs `gather` from the sketch's horizon. A shard whose clock is ahead, or that once had a shorter `retain`,
 * may have dropped windows that were asked for: then it runs again from that shard's horizon.
 */
export async function gatherRetained<Result extends Gathered>(
  { layout }: Cluster,
  sketch: Sketch,
  { maxLagMs }: Question,
  gather: (horizon: number) => Promise<Result>,
): Promise<Result & { freshness: Freshness }> {
  const now = Date.now();
  let horizon = horizonAt(sketch, now);
  for (let plan = 0; plan < PLANS_MAX; plan++) {
    const result = await gather(horizon);
    const freshness = freshnessOf(layout, sketch, result.parts, now, maxLagMs);
    horizon = Math.max(...result.parts.map((part) => part.horizon));
    if (horizon <= result.earliest) return { ...result, freshness };
  }
  const problem = `windows of sketch "${sketch.name}" kept expiring while they were read`;
  throw new SketchdError("unavailable", `${problem}; ask from a later time`);
}

function freshnessOf(
  layout: Layout,
  { name }: Sketch,
  parts: readonly pb.Part[],
  now: number,
  maxLagMs = Infinity,
): Freshness {
  const asOf = Math.min(...parts.map((part) => part.asOf ?? -Infinity));
  if (asOf === -Infinity) {
    const lag = Math.max(...parts.map((part) => part.lag));
    const problem = `sketch "${name}" has not yet caught up with its topic`;
    throw new SketchdError("catching_up", `${problem}: ${lag} offsets to go when last sampled`);
  }
  if (now - asOf > maxLagMs) {
    const problem = `sketch "${name}" is complete only up to ${formatTime(asOf)}`;
    throw new SketchdError("stale", `${problem}, which is more than maxLag=${formatDuration(maxLagMs)} ago`);
  }
  return freshnessOfAll(layout, parts);
}

/** Of parts that have each caught up. */
export function freshnessOfAll(layout: Layout, parts: readonly pb.Part[]): Freshness {
  const asOf = Math.min(...parts.map((part) => part.asOf!));
  return { asOf: formatTime(asOf), ...peersOf(layout, parts), ...gapOf(layout, parts, parts) };
}

/** Nothing if all are empty, as a part's total is where no cell matched. */
export function unionOf({ type }: Sketch, encoded: readonly Uint8Array[]): CellState | undefined {
  let union: CellState | undefined;
  for (const bytes of encoded) {
    if (bytes.length === 0) continue;
    if (union) union.union(bytes);
    else union = type.decode(bytes);
  }
  return union;
}
