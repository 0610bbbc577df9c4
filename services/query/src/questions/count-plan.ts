// Decides a count's steps, which shards are asked, and what each is asked for.
import { TimeSlice } from "@sketchd/async";
import { everyShard, type Layout, listAt, shardsOfGroups, type Sketch } from "@sketchd/core";
import type { pb } from "@sketchd/proto";
import { badRequest } from "../errors.ts";
import type { Cluster } from "../options.ts";
import type { CountQuestion } from "./count.ts";
import { touches } from "./gaps.ts";
import { type Estimator, ZERO } from "./rows.ts";
import { type CheckedResults, earliestAsOf, type Question, select } from "./shard-results.ts";
import { cover, type Range, requireWindow } from "./time/range.ts";
import { type Span, spansOf } from "./time/steps.ts";
import { unionOf } from "./unions.ts";
import { fieldIndex, GroupSelector } from "./where.ts";

export interface CountPlan {
  readonly sketch: Sketch;
  readonly question: CountQuestion;
  readonly range: Range;
  readonly spans: readonly Span[];
  /** The results that decided which steps exist. The answer's `asOf` must take them into account. */
  readonly probes: readonly pb.ShardResult[];
  /** What each shard is asked, apart from the spans. */
  readonly requests: readonly (readonly [shard: number, unions: pb.Unions.$Properties])[];
  readonly estimate: Estimator;
}

export interface RowStep {
  readonly start: number;
  readonly end: number;
  /** Whether the range, a gap or `asOf` cuts off some of the time that its rows cover. */
  readonly partial: boolean;
}

/** Throws if the sketch could not answer the question, whatever its range and its data. */
export function checkCount(sketch: Sketch, { where, by, top, series }: CountQuestion): void {
  estimatorOf(sketch);
  if (top !== undefined && by.length === 0) throw badRequest("top ranks groups, so it needs by");
  for (const field of [...where.keys(), ...by]) fieldIndex(sketch, field);
  if (series) requireWindow(sketch, "step");
}

/** A stream has a row even with neither `by` nor steps, and may have more steps. */
export async function planCount(
  cluster: Cluster,
  sketch: Sketch,
  question: CountQuestion,
  floor: number,
  isStream = false,
): Promise<CountPlan> {
  const { series, top, min, groups, appliedOffsets } = question;
  checkCount(sketch, question);
  const range = cover(sketch, question, floor);
  const selector = new GroupSelector(sketch, question.where);
  const by = question.by.map((field) => fieldIndex(sketch, field));
  const isRowInOneShard = sketch.type.storage.shardBy === "group" && selector.isRowOneGroup(by);
  const listsByShard: (readonly [number, pb.GroupList.$Properties | undefined])[] =
    groups && isRowInOneShard
      ? routeGroups(cluster.layout, sketch, selector.groupsOfRows(by, groups))
      : selector
          .shards(cluster.layout)
          .map((shard) => [shard, groups && { groups: [...groups], areRows: true }]);

  let spans: Span[] = by.length > 0 || isStream ? [{ start: range.from, end: range.to, ...range }] : [];
  let probes: pb.ShardResult[] = [];
  if (series) {
    const windowMs = requireWindow(sketch, "step");
    if (question.from === undefined || question.to === undefined) {
      // Probe the shards for their first and last windows. Rolling rows continue past a group's last event, so all
      // shards are probed: where the rows end must not depend on which shard holds the group.
      const probed = series.rolling ? everyShard(cluster.layout) : listsByShard.map(([shard]) => shard);
      probes = await Promise.all(
        probed.map((shard) =>
          select(cluster, shard, sketch, range, { appliedOffset: appliedOffsets?.get(shard) }),
        ),
      );
    }
    spans = spansOf(sketch, series, closeEnds(question, range, probes, windowMs), floor, isStream);
  }

  // A shard can estimate, filter and rank its own rows (`finish`) if no row needs cells from another shard.
  const finish = listsByShard.length === 1 || isRowInOneShard;
  const unions = { filters: selector.filters(), by, finish, ...(finish && { top, min }) };
  const requests = listsByShard.map(([shard, groups]) => [shard, { ...unions, groups }] as const);
  return { sketch, question, range, spans, probes, requests, estimate: estimatorOf(sketch) };
}

function routeGroups(
  layout: Layout,
  { name }: Sketch,
  groups: readonly string[],
): (readonly [number, pb.GroupList.$Properties])[] {
  // Even with no groups, one shard is asked, since an answer needs an `asOf`.
  if (groups.length === 0) return [[0, {}]];
  const byShard = new Map<number, string[]>();
  for (const [index, shard] of shardsOfGroups(name, groups, layout.shards).entries())
    listAt(byShard, shard).push(groups[index]!);
  return Array.from(byShard, ([shard, groups]) => [shard, { groups }]);
}

function estimatorOf(sketch: Sketch): Estimator {
  const { name, type } = sketch;
  const estimate = type.estimate?.bind(type);
  if (!estimate) throw badRequest(`sketch "${name}" is of type ${type.name}, which can't count`);
  const slice = new TimeSlice();
  return async (states) => {
    const union = await unionOf(sketch, states, slice);
    return union ? estimate(union) : ZERO;
  };
}

/** Replaces a missing `from` or `to` with the start or end of the data. With no data, the range is empty. */
function closeEnds(
  question: Question,
  range: Range,
  probes: readonly pb.ShardResult[],
  windowMs: number,
): Range {
  const first = Math.min(...probes.map((result) => result.firstWindow ?? Infinity));
  const last = Math.max(...probes.map((result) => result.lastWindow ?? -Infinity));
  return {
    from: question.from === undefined ? first : range.from,
    to: question.to === undefined ? last + windowMs : range.to,
  };
}

/** The step of each span. A question with no `step` has none. */
export function stepsOf(
  { question: { series }, spans }: CountPlan,
  { results, coverage }: CheckedResults,
): RowStep[] {
  if (!series) return [];
  const [{ range, gaps }, asOf] = [coverage, earliestAsOf(results)];
  return spans.map(({ start, end, from }) => {
    const whole = { from: series.rolling ? from : start, to: end };
    const isCut = (!series.rolling && start < range.from) || end > Math.min(range.to, asOf);
    return { start, end, partial: isCut || gaps.some((gap) => touches(gap, whole)) };
  });
}
