import { type CellState, describeChange, type Sketch } from "@sketchd/core";
import type { Estimate } from "@sketchd/sketch";
import type { CompareAnswer } from "../answers.ts";
import type { Cluster } from "../options.ts";
import { freshnessOf, type Judged, type Question, unionOf } from "./shard-results.ts";
import { badRequest } from "../refusals.ts";
import { ZERO } from "./rows.ts";
import { formatTime } from "./time/instants.ts";
import { describeRange } from "./time/range.ts";
import { gatherTotals, memoryBudget } from "./totals.ts";

export const OPERATIONS = ["union", "intersect", "subtract"] as const;
type Operation = (typeof OPERATIONS)[number];

/** The keys of the cells that a question matches. */
interface KeySet extends Question {
  readonly sketch: Sketch;
}

export interface Comparison {
  readonly op: Operation;
  /** At least one. */
  readonly sets: readonly KeySet[];
}

/** How many keys are in any of the sets, in all of them, or in the first alone. */
export async function compare(cluster: Cluster, { op, sets }: Comparison): Promise<CompareAnswer> {
  const { type } = requireComparable(
    op,
    sets.map((set) => set.sketch),
  );
  const admit = memoryBudget();
  const judged: Judged[] = [];
  const states: (CellState | undefined)[] = [];
  const described: CompareAnswer["sets"] = [];
  // In turn, so that a question that is too large stops at the set that makes it so.
  for (const set of sets) {
    const gathered = await gatherTotals(cluster, set.sketch, set, admit);
    const totals = gathered.parts.map((part) => part.total);
    const state = unionOf(set.sketch, totals);
    judged.push(gathered);
    states.push(state);
    described.push({
      ...(state ? type.estimate!(state) : ZERO),
      ...describeRange(set, gathered.coverage.range),
    });
  }

  const [first, ...rest] = states.filter((state) => state !== undefined);
  const isEmpty =
    !first || (op === "intersect" ? states.includes(undefined) : op === "subtract" && !states[0]);
  let estimate: Estimate = ZERO;
  if (!isEmpty && op !== "union" && rest.length > 0) {
    estimate = type.overlap![op](first, rest);
  } else if (!isEmpty) {
    for (const state of rest) first.union(state);
    estimate = type.estimate!(first);
  }
  const freshness = freshnessOf(cluster.layout, ...judged);
  return {
    ...estimate,
    exact: freshness.complete && (type.exact || isEmpty),
    from: outermost(
      described.map((set) => set.from),
      Math.min,
    ),
    to: outermost(
      described.map((set) => set.to),
      Math.max,
    ),
    ...freshness,
    sets: described,
  };
}

/** Returns the first, which stands for all. */
function requireComparable(op: Operation, sketches: readonly Sketch[]): Sketch {
  const first = sketches[0]!;
  const shapeOf = ({ type, settings }: Sketch): string =>
    JSON.stringify({ type: type.name, ...type.signature(settings) });
  for (const sketch of sketches) {
    const { name, type } = sketch;
    if (!type.overlap) throw badRequest(`sketch "${name}" is of type ${type.name}, which can't be compared`);
    const difference = describeChange(shapeOf(sketch), shapeOf(first));
    if (difference)
      throw badRequest(`sketch "${name}" can't be compared with "${first.name}": it has ${difference}`);
  }
  const { setsMax } = first.type.overlap!;
  if (op === "union" || sketches.length <= setsMax) return first;
  throw badRequest(`${op} takes at most ${setsMax} sets of type ${first.type.name}, not ${sketches.length}`);
}

/** Null if any is unbounded. */
function outermost(times: readonly (string | null)[], pick: (...times: number[]) => number): string | null {
  const bounds = times.filter((time) => time !== null);
  return bounds.length < times.length ? null : formatTime(pick(...bounds.map((time) => Date.parse(time))));
}
