// Fetches the shards' results for a question, and makes the checks that keep an answer from being silently low.
import {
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
import type { Cluster } from "../options.ts";
import { type Coverage, coverageOf, type Scope } from "./coverage.ts";
import { deletedOffsetsOf, gapsIn, showGap, unexpired } from "./gaps.ts";
import { asOfPeer, peersOf, peerWatermark } from "./peers.ts";
import { formatTime } from "./time/instants.ts";
import type { Bounds, Range } from "./time/range.ts";
import type { Where } from "./where.ts";

/** How stale or incomplete an answer the caller accepts. */
export interface Tolerance {
  /** An answer whose `asOf` is older than this is refused. */
  readonly maxLagMs?: number;
  /** The same limit for the peers' watermarks. Defaults to `maxLagMs`. */
  readonly maxPeerLagMs?: number;
  /** Whether to give an incomplete answer in place of an `incomplete` error. */
  readonly partial?: boolean;
}

export interface Question extends Bounds, Tolerance {
  readonly where: Where;
}

/** Results that have passed the checks, with their coverage of the question's range. */
export interface CheckedResults {
  readonly results: readonly pb.ShardResult[];
  readonly coverage: Coverage;
  /** All of the sketch's gaps that have not expired, whatever the range. */
  readonly allGaps: readonly Gap[];
}

/** The most fetches for one question. A horizon advances only once per window, so the second almost always holds. */
const PLANS_MAX = 4;

export async function select(
  { shards }: Cluster,
  shard: number,
  sketch: Sketch,
  { from, to }: Range,
  question?: Pick<pb.Selection.$Properties, "unions" | "lookup" | "cursor" | "appliedOffset">,
): Promise<pb.ShardResult> {
  const selection = new pb.Selection({ version: FORMAT_VERSION, sketchId: sketch.id, from, to, ...question });
  // Results that can't be large are batched.
  const isLarge = question?.unions ? mayBeLarge(sketch, question.unions) : Boolean(question?.cursor);
  return shards.select(shard, selection, !isLarge);
}

/** Only rows and exact sets can be large. */
export function mayBeLarge({ type }: Sketch, { spans }: pb.Unions.$Properties): boolean {
  return !type.storage.isBounded || Boolean(spans?.length);
}

/**
 * Calls `fetch` from the sketch's horizon, and throws if the results are staler or less complete than the question
 * allows. If they show that some windows are gone, as when `retain` was once shorter, fetches again without those.
 */
export async function fetchRetained<Result extends Pick<CheckedResults, "results">>(
  { layout }: Cluster,
  sketch: Sketch,
  question: Question & Scope,
  fetch: (floor: number) => Promise<Result>,
): Promise<Result & CheckedResults> {
  const askedAt = Date.now();
  const retainedFrom = horizonAt(sketch, askedAt);
  let planned = retainedFrom;
  for (let plan = 0; plan < PLANS_MAX; plan++) {
    const fetched = await fetch(planned);
    const { results } = fetched;
    requireFresh(layout, sketch, results, askedAt, question);
    const horizon = Math.max(retainedFrom, ...results.map((result) => result.horizon));
    const gaps = unexpired(gapsIn(results), horizon);
    const hasAllPeerWatermarks = layout.peers.every((peer) => peerWatermark(peer, results) > -Infinity);
    const coverage = coverageOf(sketch, question, { horizon, gaps, hasAllPeerWatermarks, now: Date.now() });
    if (coverage.error && !question.partial) throw coverage.error;
    const { floor, reach } = coverage;
    if (floor === planned || reach >= Math.max(floor, planned))
      return { ...fetched, coverage, allGaps: gaps };
    planned = floor;
  }
  const problem = `windows of sketch "${sketch.name}" kept expiring while they were read`;
  throw new SketchdError("unavailable", `${problem}; ask from a later time`);
}

function requireFresh(
  { peers }: Layout,
  { name }: Sketch,
  results: readonly pb.ShardResult[],
  now: number,
  { maxLagMs = Infinity, maxPeerLagMs }: Tolerance,
): void {
  const asOf = earliestAsOf(results);
  if (asOf === -Infinity) {
    const lag = Math.max(...results.map((result) => result.lag));
    const problem = `sketch "${name}" has not yet caught up with its topic`;
    throw new SketchdError("catching_up", `${problem}: ${lag} offsets to go when last sampled`);
  }
  if (now - asOf > maxLagMs) {
    const problem = `sketch "${name}" is complete only up to ${formatTime(asOf)}`;
    throw new SketchdError("stale", `${problem}, which is more than maxLag=${formatDuration(maxLagMs)} ago`);
  }
  const peerLagMs = maxPeerLagMs ?? maxLagMs;
  const late = peers.find((peer) => now - peerWatermark(peer, results) > peerLagMs);
  if (late === undefined) return;
  const bound = `${maxPeerLagMs === undefined ? "maxLag" : "maxPeerLag"}=${formatDuration(peerLagMs)}`;
  const peerAsOf = asOfPeer(late, results);
  const problem = peerAsOf
    ? `has the events of region ${late} only up to ${peerAsOf}, which is more than ${bound} ago`
    : `has not yet heard from region ${late}, so it can't meet ${bound}`;
  throw new SketchdError(
    "stale",
    `sketch "${name}" ${problem}; maxPeerLag=any answers without waiting for peers`,
  );
}

/** Returns -Infinity if any shard has not yet caught up with its topic. */
export function earliestAsOf(results: readonly pb.ShardResult[]): number {
  return Math.min(...results.map((result) => result.asOf ?? -Infinity));
}

/** The fields in which an answer says how fresh and how complete it is. */
export function freshnessOf(layout: Layout, ...all: readonly CheckedResults[]): Freshness {
  const results = all.flatMap((each) => each.results);
  const complete = all.every(({ coverage }) => coverage.complete);
  // Not a sum, since compared sets of one sketch or one source have lost the same offsets.
  const [mostDeleted] = all
    .map(({ allGaps }) => deletedOffsetsOf(allGaps))
    .sort((a, b) => (b.gap?.offsets ?? 0) - (a.gap?.offsets ?? 0));
  return {
    complete,
    ...(!complete && { gaps: mergeGaps(all.flatMap(({ coverage }) => coverage.gaps)).map(showGap) }),
    asOf: formatTime(earliestAsOf(results)),
    ...peersOf(layout, results),
    ...mostDeleted,
  };
}
