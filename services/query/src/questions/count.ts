import { decodeGroup, type Sketch } from "@sketchd/core";
import type { CountAnswer } from "../answers.ts";
import type { Cluster } from "../options.ts";
import { planCount, stepsOf } from "./count-plan.ts";
import { fetchCounts } from "./fetch-counts.ts";
import { arrangeRows } from "./rows.ts";
import { fetchRetained, freshnessOf, type Question } from "./shard-results.ts";
import { formatTime } from "./time/instants.ts";
import { describeRange } from "./time/range.ts";
import type { Series } from "./time/steps.ts";
import { type SelectUnions, withinMemory } from "./unions.ts";
import { nameValues } from "./where.ts";

export interface CountQuestion extends Question {
  readonly by: readonly string[];
  readonly top?: number;
  /** Keeps the rows whose count is at least this. */
  readonly min?: number;
  readonly series?: Series;
  /**
   * Asks only about these rows, each given as `encodeGroup` of its values in the order of `by`. One that is empty, or
   * below `min`, has no row. Where a row is one group of the sketch, only its shard is asked, and reads it by key.
   */
  readonly groups?: readonly string[];
  /** By shard: if the shard is asked, it first applies all its deltas before this offset. */
  readonly appliedOffsets?: ReadonlyMap<number, number>;
}

/** Counts the distinct keys that match, in total and for each row. */
export function count(cluster: Cluster, sketch: Sketch, question: CountQuestion): Promise<CountAnswer> {
  return withinMemory(cluster, (selectUnions) => countKeys(cluster, sketch, question, selectUnions));
}

async function countKeys(
  cluster: Cluster,
  sketch: Sketch,
  question: CountQuestion,
  selectUnions: SelectUnions,
): Promise<CountAnswer> {
  const { by, top, min, series } = question;
  const hasRows = by.length > 0 || series !== undefined;

  const fetched = await fetchRetained(cluster, sketch, question, async (floor) => {
    const plan = await planCount(cluster, sketch, question, floor);
    const { results, combine } = await fetchCounts(cluster, plan, selectUnions);
    return { plan, combine, results: [...plan.probes, ...results] };
  });
  const { results, plan, coverage } = fetched;
  const total = await plan.estimate(results.map((result) => result.total));
  const exact = coverage.complete && (sketch.type.exact || total.upper === 0);
  const answer = {
    ...total,
    exact,
    ...describeRange(question, coverage.range),
    ...freshnessOf(cluster.layout, fetched),
  };
  if (!hasRows) return answer;

  const rows = arrangeRows(await fetched.combine(), {
    spans: plan.spans.length,
    grouped: by.length > 0,
    top,
    min,
    trimStart: question.from === undefined,
    trimEnd: question.to === undefined,
  });
  const steps = stepsOf(plan, fetched);
  const starts = steps.map(({ start }) => formatTime(start));
  return {
    ...answer,
    rows: rows.map(({ group, span, ...counts }) => ({
      group: by.length > 0 ? nameValues(by, decodeGroup(group)) : undefined,
      start: starts[span],
      ...counts,
      partial: steps[span]?.partial || undefined,
    })),
  };
}
