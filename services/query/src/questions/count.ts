import { decodeGroup, type Sketch } from "@sketchd/core";
import type { pb } from "@sketchd/proto";
import type { Estimate } from "@sketchd/sketch";
import type { CountAnswer } from "../answers.ts";
import type { Coverage } from "./coverage.ts";
import { touches } from "./gaps.ts";
import { type Cluster, everyShard } from "../options.ts";
import {
  asOfAll,
  freshnessOf,
  type Gathered,
  gatherRetained,
  type Question,
  select,
  unionOf,
} from "./shard-results.ts";
import { badRequest } from "../refusals.ts";
import { arrangeRows, combineRows, ZERO } from "./rows.ts";
import { formatTime } from "./time/instants.ts";
import { cover, describeRange, type Range, requireWindow } from "./time/range.ts";
import { type Series, type Span, spansOf } from "./time/steps.ts";
import { memoryBudget } from "./totals.ts";
import { fieldIndex, filtersOf, nameValues, pinsOf, shardsOf } from "./where.ts";

export interface CountQuestion extends Question {
  readonly by: readonly string[];
  readonly top?: number;
  readonly series?: Series;
}

interface Counted extends Gathered {
  readonly spans: readonly Span[];
}

/** How many distinct keys match, in total and by row. */
export async function count(cluster: Cluster, sketch: Sketch, question: CountQuestion): Promise<CountAnswer> {
  const { by, top, series } = question;
  const estimate = estimatorOf(sketch);
  if (top !== undefined && by.length === 0) throw badRequest("top ranks groups, so it needs by");

  const gathered = await gatherRetained(cluster, sketch, question, (floor) =>
    gatherCounts(cluster, sketch, question, floor),
  );
  const { parts, spans, coverage } = gathered;
  const total = estimate(parts.map((part) => part.total));
  const exact = coverage.complete && (sketch.type.exact || total.upper === 0);
  const answer = {
    ...total,
    exact,
    ...describeRange(question, coverage.range),
    ...freshnessOf(cluster.layout, gathered),
  };
  if (by.length === 0 && !series) return answer;

  const rows = arrangeRows(await combineRows(parts, estimate, top), {
    spans: spans.length,
    grouped: by.length > 0,
    top,
    trimStart: question.from === undefined,
    trimEnd: question.to === undefined,
  });
  const starts = series ? spans.map(({ start }) => formatTime(start)) : [];
  const asOf = asOfAll(parts);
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

/** Whether the range, a gap or the present cuts the time that a row stands for. */
function isPartial({ rollingMs }: Series, span: Span, { range, gaps }: Coverage, asOf: number): boolean {
  const whole = { from: rollingMs === undefined ? span.start : span.from, to: span.end };
  if (rollingMs === undefined && whole.from < range.from) return true;
  return whole.to > Math.min(range.to, asOf) || gaps.some((gap) => touches(gap, whole));
}

function estimatorOf(sketch: Sketch): (states: readonly Uint8Array[]) => Estimate {
  const { name, type } = sketch;
  const estimate = type.estimate?.bind(type);
  if (!estimate) throw badRequest(`sketch "${name}" is of type ${type.name}, which can't count`);
  return (states) => {
    const union = unionOf(sketch, states);
    return union ? estimate(union) : ZERO;
  };
}

async function gatherCounts(
  cluster: Cluster,
  sketch: Sketch,
  question: CountQuestion,
  floor: number,
): Promise<Counted> {
  const { series } = question;
  const range = cover(sketch, question, floor);
  const pins = pinsOf(sketch, question.where);
  const shards = shardsOf(sketch, pins, cluster.layout);
  const by = question.by.map((field) => fieldIndex(sketch, field));

  let spans: Span[] = by.length > 0 ? [{ start: range.from, end: range.to, ...range }] : [];
  let probes: pb.ShardResult[] = [];
  if (series) {
    const windowMs = requireWindow(sketch, "step");
    if (question.from === undefined || question.to === undefined) {
      // Rolling rows run on past a group's last event, to an end that must not depend on which shard holds it.
      const probed = series.rollingMs === undefined ? shards : everyShard(cluster.layout);
      probes = await Promise.all(probed.map((shard) => select(cluster, shard, sketch, range)));
    }
    spans = spansOf(sketch, series, closeEnds(question, range, probes, windowMs), floor);
  }

  const rowIsOneGroup = pins.every((values, index) => values?.length === 1 || by.includes(index));
  const finish = shards.length === 1 || (sketch.type.storage.shardBy === "group" && rowIsOneGroup);
  const unions = { filters: filtersOf(pins), by, spans, finish, top: finish ? question.top : 0 };
  const admit = memoryBudget();
  const parts = await Promise.all(
    shards.map(async (shard) => admit(await select(cluster, shard, sketch, range, { unions }))),
  );
  // The probes fixed which steps there are, so the answer is no fresher than they are.
  return { parts: [...probes, ...parts], spans };
}

/** Ends that were left out become those of the data. With no data the result is empty. */
function closeEnds(
  question: Question,
  range: Range,
  probes: readonly pb.ShardResult[],
  windowMs: number,
): Range {
  const first = Math.min(...probes.map((part) => part.firstWindow ?? Infinity));
  const last = Math.max(...probes.map((part) => part.lastWindow ?? -Infinity));
  return {
    from: question.from === undefined ? first : range.from,
    to: question.to === undefined ? last + windowMs : range.to,
  };
}
