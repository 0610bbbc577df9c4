import { formatDuration, LIMITS, parseDuration, type Sketch } from "@sketchd/core";
import { badRequest } from "../../errors.ts";
import { type Range, requireWindow } from "./range.ts";
import { DAY_MS, dayOf, startOfDay } from "./zones.ts";

/** Days, weeks and months follow a zone's calendar. Steps in milliseconds align to the epoch, as windows do. */
export interface Step {
  readonly unit: "ms" | "d" | "w" | "mo";
  readonly size: number;
}

/** How far a row looks back from the end of its step. Months need a step of the calendar. */
export interface Rolling {
  readonly unit: "ms" | "mo";
  readonly size: number;
}

export interface Series {
  readonly step: Step;
  readonly zone: string;
  readonly rolling: Rolling | undefined;
}

/** The time that one row covers (`from`, `to`), and the step that labels the row (`start`, `end`). */
export interface Span extends Range {
  readonly start: number;
  readonly end: number;
}

/** Converts between times and step numbers. */
interface Grid {
  indexOf(time: number): number;
  startOf(index: number): number;
}

const { floor, max, min } = Math;
const FIRST_MONDAY = 4;
const STEP_MS_MAX = 10_000 * DAY_MS;

export function parseStep(text: string): Step | undefined {
  const [, size, unit] = /^([1-9]\d{0,3})(d|w|mo)$/.exec(text) ?? [];
  if (unit) return { unit: unit as Step["unit"], size: Number(size) };
  const ms = parseDuration(text);
  return ms !== undefined && ms < STEP_MS_MAX ? { unit: "ms", size: ms } : undefined;
}

export function parseRolling(text: string): Rolling | undefined {
  const [, months] = /^([1-9]\d{0,11})mo$/.exec(text) ?? [];
  if (months) return { unit: "mo", size: Number(months) };
  const ms = parseDuration(text);
  return ms === undefined ? undefined : { unit: "ms", size: ms };
}

/** The most time that a rolling row covers, apart from a change of the clocks. */
export function longestMsOf({ unit, size }: Rolling): number {
  return unit === "mo" ? size * 31 * DAY_MS : size;
}

function gridOf({ step: { unit, size }, zone }: Series): Grid {
  if (unit === "ms") return { indexOf: (time) => floor(time / size), startOf: (index) => index * size };
  if (unit === "mo") {
    return {
      indexOf(time) {
        const date = new Date(dayOf(zone, time) * DAY_MS);
        return floor(((date.getUTCFullYear() - 1970) * 12 + date.getUTCMonth()) / size);
      },
      startOf: (index) => startOfDay(zone, Date.UTC(1970, index * size) / DAY_MS),
    };
  }
  const [days, origin] = unit === "w" ? [7 * size, FIRST_MONDAY] : [size, 0];
  return {
    indexOf: (time) => floor((dayOf(zone, time) - origin) / days),
    startOf: (index) => startOfDay(zone, origin + index * days),
  };
}

/** The step that holds `time`. */
export function stepAt(series: Series, time: number): Range {
  const grid = gridOf(series);
  const index = grid.indexOf(time);
  return { from: grid.startOf(index), to: grid.startOf(index + 1) };
}

/** The whole row of the step that holds `time`. */
export function spanAt(series: Series, time: number): Span {
  const { from: start, to: end } = stepAt(series, time);
  return { start, end, from: series.rolling ? lookBack(series, end, series.rolling) : start, to: end };
}

function lookBack({ step, zone }: Series, end: number, { unit, size }: Rolling): number {
  if (unit === "mo") {
    const date = new Date(dayOf(zone, end) * DAY_MS);
    const [months, day] = [
      (date.getUTCFullYear() - 1970) * 12 + date.getUTCMonth() - size,
      date.getUTCDate(),
    ];
    // February has no 30th, so the month that ends before 30 March starts on 1 March.
    return startOfDay(zone, min(Date.UTC(1970, months, day), Date.UTC(1970, months + 1)) / DAY_MS);
  }
  if (step.unit === "ms" || size % DAY_MS !== 0) return end - size;
  return startOfDay(zone, dayOf(zone, end) - size / DAY_MS);
}

/** The earliest time that a series beginning at `from` reads. Rolling rows look back before `from`. */
export function lookBackOf(series: Series, from: number): number {
  if (!series.rolling) return from;
  const grid = gridOf(series);
  return min(from, lookBack(series, grid.startOf(grid.indexOf(from) + 1), series.rolling));
}

/** The earliest `from` whose series reads nothing before `time`. */
export function firstFromClearOf(series: Series, time: number): number {
  if (!series.rolling) return time;
  const grid = gridOf(series);
  const { unit, size } = series.rolling;
  const shortestMs = unit === "mo" ? size * 28 * DAY_MS : size;
  // Start two steps early, since calendar days differ in length.
  for (let index = grid.indexOf(time + shortestMs) - 2; ; index++) {
    const from = max(time, grid.startOf(index));
    if (lookBackOf(series, from) >= time) return from;
  }
}

function greatestDivisor(a: number, b: number): number {
  return b === 0 ? Math.abs(a) : greatestDivisor(b, a % b);
}

/** A window length that divides these steps on any date since 1980, when all zones had quarter-hour offsets. */
export function windowFor({ step, zone }: Series): number {
  if (step.unit === "ms") return step.size;
  const months = Array.from({ length: 4 * 60 }, (_, quarter) => Date.UTC(1980, 3 * quarter) / DAY_MS);
  return months.map((day) => startOfDay(zone, day)).reduce(greatestDivisor, DAY_MS);
}

function requireWholeWindows(sketch: Sketch, { step, zone, rolling }: Series, edges: number[]): void {
  const windowMs = requireWindow(sketch, "step");
  const lengths = step.unit === "ms" ? [step.size, rolling?.size ?? 0] : [];
  const fittingMs = [...lengths, ...edges].reduce(greatestDivisor, windowMs);
  if (fittingMs === windowMs) return;
  const steps = step.unit === "ms" ? formatDuration(step.size) : `${step.size}${step.unit} in ${zone}`;
  const back = rolling && (rolling.unit === "ms" ? formatDuration(rolling.size) : `${rolling.size}mo`);
  const rows = back ? `${steps} with rolling=${back}` : steps;
  throw badRequest(
    `the ${formatDuration(windowMs)} windows of sketch "${sketch.name}" can't form steps of ${rows}; ` +
      `a sketch with window: ${formatDuration(fittingMs)} can`,
  );
}

/**
 * Returns a span for each step that overlaps `range`, which must be finite or empty. A rolling row that would look back
 * past `horizon` is left out, since its count would be low.
 */
export function spansOf(
  sketch: Sketch,
  series: Series,
  range: Range,
  horizon: number,
  isStream = false,
): Span[] {
  const grid = gridOf(series);
  const [first, last] =
    range.from < range.to ? [grid.indexOf(range.from), grid.indexOf(range.to - 1)] : [0, -1];
  const steps = last - first + 1;
  if (steps > (isStream ? LIMITS.stepsPerStream : LIMITS.rowsPerAnswer)) {
    const limit = isStream
      ? `a stream at most ${LIMITS.stepsPerStream}`
      : `an answer at most ${LIMITS.rowsPerAnswer} rows`;
    const problem = `the range has ${steps} steps, and ${limit}; it starts at ${new Date(range.from).toJSON()}`;
    const stream = steps <= LIMITS.stepsPerStream ? ", or stream them with Accept: text/csv" : "";
    throw badRequest(`${problem}; narrow from and to, or lengthen step${stream}`);
  }

  const spans: Span[] = [];
  const edges: number[] = [];
  for (let index = first; index <= last; index++) {
    const start = grid.startOf(index);
    const end = grid.startOf(index + 1);
    // A zone that crossed the date line skipped a day.
    if (start === end) continue;
    const to = min(end, range.to);
    const { rolling } = series;
    const from = rolling ? min(lookBack(series, end, rolling), to) : max(start, range.from);
    edges.push(start, end, from);
    if (from >= horizon) spans.push({ start, end, from, to });
  }
  requireWholeWindows(sketch, series, edges);
  return spans;
}
