// Asks for a count and its points over time.
import { ask, type CountAnswer, type Dated, type Parameter, type Sketch } from "../data/api.ts";
import type { Load } from "../data/live.ts";
import { durationMs, durationText, stepFor, STEPS_MAX } from "../data/ranges.ts";

export interface Point {
  readonly time: number;
  readonly count: number;
  readonly lower: number;
  readonly upper: number;
  /** The range, a gap or the present cuts this step short, so its count may be lower than the whole step's. */
  readonly partial: boolean;
}

export interface Series {
  readonly answer: Dated<CountAnswer>;
  readonly points: readonly Point[];
  /** Unset for a sketch with no window. */
  readonly step?: string;
}

const CENTURY_MS = 36_500 * durationMs("1d");
const SAMPLES_MAX = 900;

/** A sketch with no window has no history to ask for, so the points are the totals that this page has seen. */
function sampled(sketch: Sketch, parameters: readonly Parameter[]): Load<Series> {
  let points: Point[] = [];
  return async (signal) => {
    const answer = await ask<CountAnswer>(sketch, "count", parameters, signal);
    const { count, lower, upper, asOf } = answer;
    const time = Date.parse(asOf);
    const earlier = points.filter((point) => point.time < time).slice(-SAMPLES_MAX);
    points = [...earlier, { time, count, lower, upper, partial: !answer.complete }];
    return { answer, points };
  };
}

function pointsOf({ rows = [] }: CountAnswer): Point[] {
  return rows.map(({ start = "", count, lower, upper, partial = false }) => {
    return { time: Date.parse(start), count, lower, upper, partial };
  });
}

/**
 * Only the server knows how long an open range is. So the loader starts with a step that suits the longest possible
 * range, shortens it to suit the rows that arrive, and remembers it for the next poll.
 */
function stepped(
  sketch: Sketch,
  windowMs: number,
  parameters: readonly Parameter[],
  spanMs: number,
): Load<Series> {
  const longestMs = stepFor(windowMs, spanMs || (sketch.retain ? durationMs(sketch.retain) : CENTURY_MS));
  let knownMs = longestMs;
  return async (signal) => {
    let stepMs = knownMs;
    knownMs = longestMs;
    for (;;) {
      const step = durationText(stepMs);
      const answer = await ask<CountAnswer>(sketch, "count", [...parameters, ["step", step]], signal);
      const points = pointsOf(answer);
      const fittingMs = stepFor(windowMs, points.length * stepMs);
      if (points.length === 0 || fittingMs >= stepMs) {
        if (points.length <= 2 * STEPS_MAX) knownMs = stepMs;
        return { answer, points, step };
      }
      stepMs = fittingMs;
    }
  };
}

/** `range` is a duration, if the range's length is known. */
export function seriesLoader(sketch: Sketch, parameters: readonly Parameter[], range = ""): Load<Series> {
  if (!sketch.window) return sampled(sketch, parameters);
  return stepped(sketch, durationMs(sketch.window), parameters, durationMs(range));
}
