import { TimeSlice } from "@sketchd/async";
import { describeChange, type Sketch } from "@sketchd/core";
import type { Estimate } from "@sketchd/sketch";
import type { CompareAnswer, Covered } from "../answers.ts";
import { badRequest } from "../errors.ts";
import type { Cluster } from "../options.ts";
import { ZERO } from "./rows.ts";
import { freshnessOf, type Question } from "./shard-results.ts";
import { formatTime } from "./time/instants.ts";
import { describeRange } from "./time/range.ts";
import { fetchUnion, type SelectUnions, withinMemory } from "./unions.ts";

export const OPERATIONS = ["union", "intersect", "subtract"] as const;
type Operation = (typeof OPERATIONS)[number];

/** The distinct keys in the cells that a question matches. */
interface KeySet extends Question {
  readonly sketch: Sketch;
}

export interface Comparison {
  readonly op: Operation;
  /** Never empty. */
  readonly sets: readonly KeySet[];
}

/** Counts the keys that are in any of the sets, in all of them, or only in the first. */
export function compare(cluster: Cluster, comparison: Comparison): Promise<CompareAnswer> {
  return withinMemory(cluster, (selectUnions) => compareSets(cluster, comparison, selectUnions));
}

async function compareSets(
  cluster: Cluster,
  { op, sets }: Comparison,
  selectUnions: SelectUnions,
): Promise<CompareAnswer> {
  const { type } = requireComparable(op, sets);
  const fetched = [];
  // One set at a time, so that a question that is too large stops at the first set that exceeds the budget.
  for (const set of sets) fetched.push(await fetchUnion(cluster, set.sketch, set, selectUnions));
  const states = fetched.map(({ union }) => union);
  const described = fetched.map(({ union, coverage }, index) => ({
    ...(union ? type.estimate!(union) : ZERO),
    ...describeRange(sets[index]!, coverage.range),
  }));

  const [first, ...rest] = states.filter((state) => state !== undefined);
  const isEmpty =
    !first || (op === "intersect" ? states.includes(undefined) : op === "subtract" && !states[0]);
  let estimate: Estimate = ZERO;
  if (!isEmpty && op !== "union" && rest.length > 0) {
    estimate = type.overlap![op](first, rest);
  } else if (!isEmpty) {
    const slice = new TimeSlice();
    for (const state of rest) {
      first.union(state);
      if (slice.isOver) await slice.next();
    }
    estimate = type.estimate!(first);
  }
  const freshness = freshnessOf(cluster.layout, ...fetched);
  return {
    ...estimate,
    exact: freshness.complete && (type.exact || isEmpty),
    from: outermost(described, "from"),
    to: outermost(described, "to"),
    ...freshness,
    sets: described,
  };
}

/** Returns the first set's sketch, whose type and settings all the others share. */
function requireComparable(op: Operation, sets: readonly KeySet[]): Sketch {
  const first = sets[0]!.sketch;
  const shapeOf = ({ type, settings }: Sketch): string =>
    JSON.stringify({ type: type.name, ...type.signature(settings) });
  for (const { sketch } of sets) {
    const { name, type } = sketch;
    if (!type.overlap) throw badRequest(`sketch "${name}" is of type ${type.name}, which can't be compared`);
    const difference = describeChange(shapeOf(sketch), shapeOf(first));
    if (difference)
      throw badRequest(`sketch "${name}" can't be compared with "${first.name}": it has ${difference}`);
  }
  const { setsMax } = first.type.overlap!;
  if (op === "union" || sets.length <= setsMax) return first;
  throw badRequest(`${op} takes at most ${setsMax} sets of type ${first.type.name}, not ${sets.length}`);
}

/** The earliest `from` or the latest `to` of the ranges. Null if any of them is open at that end. */
function outermost(ranges: readonly Covered[], end: keyof Covered): string | null {
  const times = ranges.map((range) => Date.parse(range[end] ?? ""));
  const time = end === "from" ? Math.min(...times) : Math.max(...times);
  return Number.isNaN(time) ? null : formatTime(time);
}
