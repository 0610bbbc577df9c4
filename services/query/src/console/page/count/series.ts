// Asks for a count and its lines over time.
import { SketchdError } from "@sketchd/client";
import {
  askCount,
  type CountAnswer,
  type CountQuestion,
  type Dated,
  type Question,
  type Sketch,
} from "../data/api.ts";
import type { Load } from "../data/live.ts";
import { durationMs, durationText, isCalendarStep, stepFor, STEPS_MAX } from "../data/ranges.ts";
import { UTC } from "../data/time.ts";

export interface Point {
  readonly time: number;
  readonly count: number;
  readonly lower: number;
  readonly upper: number;
  /** The range, a gap or the present cuts this step short, so its count may be lower than the whole step's. */
  readonly partial: boolean;
}

/** The points of one group, at the same times as those of the total. */
export interface Line {
  readonly value: string | null;
  readonly points: readonly Point[];
}

export interface Series {
  readonly answer: Dated<CountAnswer>;
  readonly points: readonly Point[];
  /** The top groups' lines, if they were asked for. */
  readonly lines?: readonly Line[];
  /** Unset for a sketch with no window. */
  readonly step?: string;
  /** The zone of the steps. It is UTC if the sketch's windows can't form days in the zone that was asked for. */
  readonly zone: string;
}

export interface SeriesChoices {
  readonly question: Question;
  /** A duration, if the range's length is known. */
  readonly range?: string;
  readonly step?: string;
  readonly zone: string;
  readonly by?: string;
}

type Row = NonNullable<CountAnswer["rows"]>[number];

const LINES_MAX = 5;
const CENTURY_MS = 36_500 * durationMs("1d");
const SAMPLES_MAX = 900;

/** A sketch with no window has no history to ask for, so the points are the totals that this page has seen. */
function sampled(sketch: Sketch, { question, zone }: SeriesChoices): Load<Series> {
  let points: Point[] = [];
  return async (signal) => {
    const answer = await askCount(sketch, question, signal);
    const { count, lower, upper, asOf } = answer;
    const time = Date.parse(asOf);
    const earlier = points.filter((point) => point.time < time).slice(-SAMPLES_MAX);
    points = [...earlier, { time, count, lower, upper, partial: !answer.complete }];
    return { answer, points, zone };
  };
}

function pointOf({ start = "", count, lower, upper, partial }: Row): Point {
  return { time: Date.parse(start), count, lower, upper, partial: partial ?? false };
}

/** The zeros of steps that start after `asOf` are no counts, so they are left out. */
function pointsOf({ rows = [], asOf }: CountAnswer): Point[] {
  const points = rows.map(pointOf);
  return points.slice(
    0,
    points.findLastIndex(({ time, count }) => count > 0 || time <= Date.parse(asOf)) + 1,
  );
}

export function stepQuestion(
  question: Question,
  { step, zone }: Pick<Series, "step" | "zone">,
): CountQuestion {
  return { ...question, step, tz: step && isCalendarStep(step) ? zone : undefined };
}

/** Returns a function that asks for steps in the chosen zone, or in UTC once it has found that only those fit. */
function stepAsker(
  sketch: Sketch,
  { question, zone }: SeriesChoices,
): (step: string, signal: AbortSignal) => Promise<Series> {
  const unfitSteps = new Set<string>();
  const askIn = async (zone: string, step: string, signal: AbortSignal): Promise<Series> => {
    const answer = await askCount(sketch, stepQuestion(question, { step, zone }), signal);
    return { answer, points: pointsOf(answer), step, zone };
  };
  return async (step, signal) => {
    if (unfitSteps.has(step)) return askIn(UTC, step, signal);
    try {
      return await askIn(zone, step, signal);
    } catch (error) {
      const mayFitUtc = isCalendarStep(step) && zone !== UTC;
      if (!mayFitUtc || !(error instanceof SketchdError) || error.code !== "bad_request") throw error;
      const series = await askIn(UTC, step, signal);
      unfitSteps.add(step);
      return series;
    }
  };
}

/**
 * Only the server knows how long an open range is. So the loader starts with a step that suits the longest possible
 * range, shortens it to suit the rows that arrive, and remembers it for the next poll.
 */
function stepped(sketch: Sketch, windowMs: number, choices: SeriesChoices): Load<Series> {
  const { step: chosen, range = "" } = choices;
  const ask = stepAsker(sketch, choices);
  if (chosen) return (signal) => ask(chosen, signal);
  const longestMs = stepFor(
    windowMs,
    durationMs(range) || (sketch.retain ? durationMs(sketch.retain) : CENTURY_MS),
  );
  let knownMs = longestMs;
  return async (signal) => {
    let stepMs = knownMs;
    knownMs = longestMs;
    for (;;) {
      const series = await ask(durationText(stepMs), signal);
      const steps = series.answer.rows?.length ?? 0;
      const fittingMs = stepFor(windowMs, steps * stepMs);
      if (steps === 0 || fittingMs >= stepMs) {
        if (steps <= 2 * STEPS_MAX) knownMs = stepMs;
        return series;
      }
      stepMs = fittingMs;
    }
  };
}

/** The API's `top` ranks each step by itself, so the groups are chosen over the whole range first. */
async function linesOf(
  sketch: Sketch,
  question: Question,
  field: string,
  series: Series,
  signal: AbortSignal,
): Promise<Line[]> {
  const valueOf = ({ group }: Row): string | null => group?.[field] ?? null;
  const top = await askCount(sketch, { ...question, by: [field], top: LINES_MAX }, signal);
  const askLine = async (value: string | null): Promise<Line> => {
    const where = { ...question.where, [field]: [value] };
    const { rows = [] } = await askCount(sketch, stepQuestion({ ...question, where }, series), signal);
    const byTime = new Map(rows.map(pointOf).map((point) => [point.time, point]));
    const points = series.points.map(
      (total) => byTime.get(total.time) ?? { ...total, count: 0, lower: 0, upper: 0 },
    );
    return { value, points };
  };
  // A question for each line keeps both its URL and its rows within the limits of the total's.
  return Promise.all((top.rows ?? []).map(valueOf).map(askLine));
}

export function seriesLoader(sketch: Sketch, choices: SeriesChoices): Load<Series> {
  if (!sketch.window) return sampled(sketch, choices);
  const { question, by } = choices;
  const load = stepped(sketch, durationMs(sketch.window), choices);
  if (!by) return load;
  return async (signal) => {
    const series = await load(signal);
    return { ...series, lines: await linesOf(sketch, question, by, series, signal) };
  };
}
