// Asking shards for their parts of an answer, and the checks that keep the whole from being silently low.
import {
  type CellState,
  FORMAT_VERSION,
  formatDuration,
  type Gap,
  horizonAt,
  type Layout,
  mergeGaps,
  type Sketch,
  SketchdError,
} from "@sketchd/core";
import { pb } from "@sketchd/proto";
import type { Freshness } from "../answers.ts";
import { type Coverage, coverageOf, type Scope } from "./coverage.ts";
import { deletedOffsetsOf, gapsIn, showGap, unexpired } from "./gaps.ts";
import type { Cluster } from "../options.ts";
import { asOfPeer, heardUpTo, peersOf } from "./peers.ts";
import { formatTime } from "./time/instants.ts";
import type { Bounds, Range } from "./time/range.ts";
import type { Where } from "./where.ts";

/** What a caller will take as an answer. */
export interface Tolerance {
  /** A staler answer is refused. */
  readonly maxLagMs?: number;
  /** The same for peers, and `maxLagMs` unless it is set. */
  readonly maxPeerLagMs?: number;
  /** Whether an incomplete answer is given where it would be refused. */
  readonly partial?: boolean;
}

/** What every question has. */
export interface Question extends Bounds, Tolerance {
  readonly where: Where;
}

export interface Gathered {
  readonly parts: readonly pb.ShardResult[];
}

/** Parts, and what is known of the whole that they make. */
export interface Judged extends Gathered {
  readonly coverage: Coverage;
  /** All of the sketch's gaps that have not expired, whatever the range. */
  readonly allGaps: readonly Gap[];
}

/** A horizon rises once a window, so a second plan all but always holds. */
const PLANS_MAX = 4;

export async function select(
  { shards }: Cluster,
  shard: number,
  sketch: Sketch,
  { from, to }: Range,
  question?: Pick<pb.Selection.$Properties, "unions" | "lookup">,
): Promise<pb.ShardResult> {
  const selection = new pb.Selection({ version: FORMAT_VERSION, sketchId: sketch.id, from, to, ...question });
  const unions = question?.unions;
  // Only rows and exact sets can be large.
  return shards.select(shard, selection, !unions || (sketch.type.storage.isBounded && !unions.spans?.length));
}

/**
 * Runs `gather` from the sketch's horizon, and refuses what the question doesn't tolerate. Only the parts tell
 * whether windows that were asked for are gone, as when `retain` was once shorter: then it runs again without them.
 */
export async function gatherRetained<Result extends Gathered>(
  { layout }: Cluster,
  sketch: Sketch,
  question: Question & Scope,
  gather: (floor: number) => Promise<Result>,
): Promise<Result & Judged> {
  const askedAt = Date.now();
  const retainedFrom = horizonAt(sketch, askedAt);
  let planned = retainedFrom;
  for (let plan = 0; plan < PLANS_MAX; plan++) {
    const result = await gather(planned);
    const { parts } = result;
    requireFresh(layout, sketch, parts, askedAt, question);
    const horizon = Math.max(retainedFrom, ...parts.map((part) => part.horizon));
    const gaps = unexpired(gapsIn(parts), horizon);
    const hasHeardAllPeers = layout.peers.every((peer) => heardUpTo(peer, parts) > -Infinity);
    const coverage = coverageOf(sketch, question, { horizon, gaps, hasHeardAllPeers, now: Date.now() });
    if (coverage.refusal && !question.partial) throw coverage.refusal;
    const { floor, reach } = coverage;
    if (floor === planned || reach >= Math.max(floor, planned)) return { ...result, coverage, allGaps: gaps };
    planned = floor;
  }
  const problem = `windows of sketch "${sketch.name}" kept expiring while they were read`;
  throw new SketchdError("unavailable", `${problem}; ask from a later time`);
}

function requireFresh(
  { peers }: Layout,
  { name }: Sketch,
  parts: readonly pb.ShardResult[],
  now: number,
  { maxLagMs = Infinity, maxPeerLagMs }: Tolerance,
): void {
  const asOf = asOfAll(parts);
  if (asOf === -Infinity) {
    const lag = Math.max(...parts.map((part) => part.lag));
    const problem = `sketch "${name}" has not yet caught up with its topic`;
    throw new SketchdError("catching_up", `${problem}: ${lag} offsets to go when last sampled`);
  }
  if (now - asOf > maxLagMs) {
    const problem = `sketch "${name}" is complete only up to ${formatTime(asOf)}`;
    throw new SketchdError("stale", `${problem}, which is more than maxLag=${formatDuration(maxLagMs)} ago`);
  }
  const peerLagMs = maxPeerLagMs ?? maxLagMs;
  const late = peers.find((peer) => now - heardUpTo(peer, parts) > peerLagMs);
  if (late === undefined) return;
  const bound = `${maxPeerLagMs === undefined ? "maxLag" : "maxPeerLag"}=${formatDuration(peerLagMs)}`;
  const heard = asOfPeer(late, parts);
  const problem = heard
    ? `has the events of region ${late} only up to ${heard}, which is more than ${bound} ago`
    : `has not yet heard from region ${late}, so it can't meet ${bound}`;
  throw new SketchdError(
    "stale",
    `sketch "${name}" ${problem}; maxPeerLag=any answers without waiting for peers`,
  );
}

/** -Infinity if any part has not caught up. */
export function asOfAll(parts: readonly pb.ShardResult[]): number {
  return Math.min(...parts.map((part) => part.asOf ?? -Infinity));
}

/** What an answer that is made of these says of itself. */
export function freshnessOf(layout: Layout, ...all: readonly Judged[]): Freshness {
  const parts = all.flatMap((each) => each.parts);
  const complete = all.every(({ coverage }) => coverage.complete);
  // Sets of one sketch, or of one source, have lost the same offsets.
  const [mostDeleted] = all
    .map(({ allGaps }) => deletedOffsetsOf(allGaps))
    .sort((a, b) => (b.gap?.offsets ?? 0) - (a.gap?.offsets ?? 0));
  return {
    complete,
    ...(!complete && { gaps: mergeGaps(all.flatMap(({ coverage }) => coverage.gaps)).map(showGap) }),
    asOf: formatTime(asOfAll(parts)),
    ...peersOf(layout, parts),
    ...mostDeleted,
  };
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
