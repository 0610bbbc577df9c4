// Counts an output's rows for a scrape. A count that may be low is withheld, since a graph could not show the doubt.
import { formatDuration, type OutputDefinition, type Sketch, windowOf } from "@sketchd/core";
import type { CountAnswer } from "../../answers.ts";
import type { Cluster } from "../../options.ts";
import { count, type CountQuestion } from "../../questions/count.ts";
import { describeGap } from "../../questions/gaps.ts";
import { formatTime } from "../../questions/time/instants.ts";
import type { Bounds } from "../../questions/time/range.ts";
import { stepAt } from "../../questions/time/steps.ts";
import { questionOfOutput } from "../question.ts";

/** An older count is not shown as the present one. The alert SketchdAnswersStale has the same bound. */
const LAG_MS_MAX = 120_000;

export interface Reading {
  /** Empty if there is a problem. */
  readonly rows: readonly { values: readonly (string | null)[]; count: number }[];
  /** The earliest of the regions' `asOf`. Unset if there is no answer, or a peer has not been heard from. */
  readonly asOf?: number;
  /** Why the output can't be answered whole. */
  readonly problem?: string;
}

/** Rejects if count does. */
export async function readOutput(
  cluster: Cluster,
  sketch: Sketch,
  output: OutputDefinition,
): Promise<Reading> {
  const question = { ...questionOfOutput(output), partial: true };
  const boundsAt = (time: number): Bounds => shownAt(sketch, output, question, time);
  const now = Date.now();
  const present = boundsAt(now);
  let answer = await count(cluster, sketch, { ...question, ...present });

  const asOfs = [answer.asOf, ...Object.values(answer.peers ?? {})];
  if (asOfs.includes(null)) return { rows: [], problem: "a peer has not yet been heard from" };
  const asOf = Math.min(...asOfs.map((time) => Date.parse(time!)));
  const hasStepEnded = question.series && asOf >= present.to!;
  if (!hasStepEnded && now - asOf > LAG_MS_MAX) {
    const lag = `which is more than ${formatDuration(LAG_MS_MAX)} ago`;
    return { rows: [], asOf, problem: `the sketch is complete only up to ${formatTime(asOf)}, ${lag}` };
  }
  // If the range followed the clock while events are late, the count would sink as its windows pass.
  const known = boundsAt(Math.min(asOf, now));
  if (known.from !== present.from) answer = await count(cluster, sketch, { ...question, ...known });

  if (answer.complete) return { rows: rowsOf(output, answer), asOf };
  const gaps = (answer.gaps ?? []).map(describeGap).join(", and ");
  return { rows: [], asOf, problem: `the sketch lacks ${gaps || "the events of a peer"}` };
}

/** The range that a gauge shows at `time`: the last step that has ended, the last stretch, or all that is retained. */
function shownAt(
  sketch: Sketch,
  { overMs }: OutputDefinition,
  { series }: CountQuestion,
  time: number,
): Bounds {
  if (series) return stepAt(series, stepAt(series, time).from - 1);
  return overMs === undefined ? {} : { from: windowOf(sketch, time - overMs) };
}

function rowsOf({ by, min = 0 }: OutputDefinition, answer: CountAnswer): Reading["rows"] {
  const rows = answer.rows ?? [{ group: undefined, count: answer.count }];
  return rows
    .filter(({ count }) => count >= min)
    .map(({ group, count }) => ({ values: by.map((field) => group?.[field] ?? null), count }));
}
