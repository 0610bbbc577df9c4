import { TimeSlice } from "@sketchd/async";
import { decodeGroup, everyShard, type Sketch } from "@sketchd/core";
import type { pb } from "@sketchd/proto";
import type { Estimate } from "@sketchd/sketch";
import type { CountAnswer } from "../answers.ts";
import { badRequest } from "../errors.ts";
import type { Cluster } from "../options.ts";
import type { Coverage } from "./coverage.ts";
import { touches } from "./gaps.ts";
import { arrangeRows, combineRows, ZERO } from "./rows.ts";
import { earliestAsOf, fetchRetained, freshnessOf, type Question, select } from "./shard-results.ts";
import { formatTime } from "./time/instants.ts";
import { cover, describeRange, type Range, requireWindow } from "./time/range.ts";
import { type Series, type Span, spansOf } from "./time/steps.ts";
import { type SelectUnions, unionOf, withinMemory } from "./unions.ts";
import { fieldIndex, GroupSelector, nameValues } from "./where.ts";

export interface CountQuestion extends Question {
  readonly by: readonly string[];
  readonly top?: number;
  readonly series?: Series;
}

/** Counts the distinct keys that match, in total and for each row. */
export function count(cluster: Cluster, sketch: Sketch, question: CountQuestion): Promise<CountAnswer> {
  return withinMemory(cluster, (selectUnions) => countKeys(cluster, sketch, question, selectUnions));
}

/** Throws if the sketch could not answer the question, whatever its range and its data. */
export function checkCount(sketch: Sketch, { where, by, top, series }: CountQuestion): void {
  estimatorOf(sketch);
  if (top !== undefined && by.length === 0) throw badRequest("top ranks groups, so it needs by");
  for (const field of [...where.keys(), ...by]) fieldIndex(sketch, field);
  if (series) requireWindow(sketch, "step");
}

async function countKeys(
  cluster: Cluster,
  sketch: Sketch,
  question: CountQuestion,
  selectUnions: SelectUnions,
): Promise<CountAnswer> {
  const { by, top, series } = question;
  const estimate = estimatorOf(sketch);
  checkCount(sketch, question);

  const fetched = await fetchRetained(cluster, sketch, question, (floor) =>
    fetchCounts(cluster, sketch, question, floor, selectUnions),
  );
  const { results, spans, coverage } = fetched;
  const total = await estimate(results.map((result) => result.total));
  const exact = coverage.complete && (sketch.type.exact || total.upper === 0);
  const answer = {
    ...total,
    exact,
    ...describeRange(question, coverage.range),
    ...freshnessOf(cluster.layout, fetched),
  };
  if (by.length === 0 && !series) return answer;

  const rows = arrangeRows(await combineRows(results, estimate, top), {
    spans: spans.length,
    grouped: by.length > 0,
    top,
    trimStart: question.from === undefined,
    trimEnd: question.to === undefined,
  });
  const starts = series ? spans.map(({ start }) => formatTime(start)) : [];
  const asOf = earliestAsOf(results);
  const partials = series ? spans.map((span) => isPartial(series, span, coverage, asOf)) : [];
  return {
    ...answer,
    rows: rows.map(({ group, span, ...counts }) => ({
      group: by.length > 0 ? nameValues(by, decodeGroup(group)) : undefined,
      start: starts[span],
      ...counts,
      partial: partials[span] || undefined,
    })),
  };
}

/** Whether the range, a gap or `asOf` cuts off some of the time that a row covers. */
function isPartial({ rollingMs }: Series, span: Span, { range, gaps }: Coverage, asOf: number): boolean {
  const whole = { from: rollingMs === undefined ? span.start : span.from, to: span.end };
  if (rollingMs === undefined && whole.from < range.from) return true;
  return whole.to > Math.min(range.to, asOf) || gaps.some((gap) => touches(gap, whole));
}

function estimatorOf(sketch: Sketch): (states: readonly Uint8Array[]) => Promise<Estimate> {
  const { name, type } = sketch;
  const estimate = type.estimate?.bind(type);
  if (!estimate) throw badRequest(`sketch "${name}" is of type ${type.name}, which can't count`);
  const slice = new TimeSlice();
  return async (states) => {
    const union = await unionOf(sketch, states, slice);
    return union ? estimate(union) : ZERO;
  };
}

async function fetchCounts(
  cluster: Cluster,
  sketch: Sketch,
  question: CountQuestion,
  floor: number,
  selectUnions: SelectUnions,
): Promise<{ results: pb.ShardResult[]; spans: Span[] }> {
  const { series } = question;
  const range = cover(sketch, question, floor);
  const selector = new GroupSelector(sketch, question.where);
  const shards = selector.shards(cluster.layout);
  const by = question.by.map((field) => fieldIndex(sketch, field));

  let spans: Span[] = by.length > 0 ? [{ start: range.from, end: range.to, ...range }] : [];
  let probes: pb.ShardResult[] = [];
  if (series) {
    const windowMs = requireWindow(sketch, "step");
    if (question.from === undefined || question.to === undefined) {
      // Probe the shards for their first and last windows. Rolling rows continue past a group's last event, so all
      // shards are probed: where the rows end must not depend on which shard holds the group.
      const probed = series.rollingMs === undefined ? shards : everyShard(cluster.layout);
      probes = await Promise.all(probed.map((shard) => select(cluster, shard, sketch, range)));
    }
    spans = spansOf(sketch, series, closeEnds(question, range, probes, windowMs), floor);
  }

  // A shard can estimate and rank its own rows (`finish`) if no row needs cells from another shard.
  const rowIsOneGroup = selector.allowed.every((values, index) => values?.length === 1 || by.includes(index));
  const finish = shards.length === 1 || (sketch.type.storage.shardBy === "group" && rowIsOneGroup);
  const unions = { filters: selector.filters(), by, spans, finish, top: finish ? question.top : 0 };
  const results = await Promise.all(shards.map((shard) => selectUnions(shard, sketch, range, unions)));
  // The probes decided which steps exist, so the answer's `asOf` must take them into account.
  return { results: [...probes, ...results], spans };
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
