import { formatDuration, LIMITS, parseDuration, type Sketch } from "@sketchd/core";
import { badRequest } from "../../errors.ts";
import { type Range, requireWindow } from "./range.ts";
import { DAY_MS, dayOf, startOfDay } from "./zones.ts";

/** Days, weeks and months follow a zone's calendar. Steps in milliseconds align to the epoch, as windows do. */
export interface Step {
  readonly unit: "ms" | "d" | "w" | "mo";
  readonly size: number;
}

export interface Series {
  readonly step: Step;
  readonly zone: string;
  readonly rollingMs: number | undefined;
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

function lookBack({ step, zone }: Series, end: number, rollingMs: number): number {
  if (step.unit === "ms" || rollingMs % DAY_MS !== 0) return end - rollingMs;
  return startOfDay(zone, dayOf(zone, end) - rollingMs / DAY_MS);
}

/** The earliest time that a series beginning at `from` reads. Rolling rows look back before `from`. */
export function lookBackOf(series: Series, from: number): number {
  if (series.rollingMs === undefined) return from;
  const grid = gridOf(series);
  return min(from, lookBack(series, grid.startOf(grid.indexOf(from) + 1), series.rollingMs));
}

/** The earliest `from` whose series reads nothing before `time`. */
export function firstFromClearOf(series: Series, time: number): number {
  if (series.rollingMs === undefined) return time;
  const grid = gridOf(series);
  // Start two steps early, since calendar days differ in length.
  for (let index = grid.indexOf(time + series.rollingMs) - 2; ; index++) {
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

function requireWholeWindows(sketch: Sketch, { step, zone, rollingMs }: Series, edges: number[]): void {
  const windowMs = requireWindow(sketch, "step");
  const lengths = step.unit === "ms" ? [step.size, rollingMs ?? 0] : [];
  const fittingMs = [...lengths, ...edges].reduce(greatestDivisor, windowMs);
  if (fittingMs === windowMs) return;
  const steps = step.unit === "ms" ? formatDuration(step.size) : `${step.size}${step.unit} in ${zone}`;
  const rolling = rollingMs === undefined ? "" : ` with rolling=${formatDuration(rollingMs)}`;
  throw badRequest(
    `the ${formatDuration(windowMs)} windows of sketch "${sketch.name}" can't form steps of ${steps}${rolling}; ` +
      `a sketch with window: ${formatDuration(fittingMs)} can`,
  );
}

/**
 * Returns a span for each step that overlaps `range`, which must be finite or empty. A rolling row that would look back
 * past `horizon` is left out, since its count would be low.
 */
export function spansOf(sketch: Sketch, series: Series, range: Range, horizon: number): Span[] {
  const grid = gridOf(series);
  const [first, last] =
    range.from < range.to ? [grid.indexOf(range.from), grid.indexOf(range.to - 1)] : [0, -1];
  if (last - first >= LIMITS.rowsPerAnswer) {
    const problem = `the range has ${last - first + 1} steps, and an answer at most ${LIMITS.rowsPerAnswer} rows`;
    const start = new Date(range.from).toJSON();
    throw badRequest(`${problem}; it starts at ${start}; narrow from and to, or lengthen step`);
  }

  const spans: Span[] = [];
  const edges: number[] = [];
  for (let index = first; index <= last; index++) {
    const start = grid.startOf(index);
    const end = grid.startOf(index + 1);
    // A zone that crossed the date line skipped a day.
    if (start === end) continue;
    const to = min(end, range.to);
    const { rollingMs } = series;
    const from = rollingMs === undefined ? max(start, range.from) : min(lookBack(series, end, rollingMs), to);
    edges.push(start, end, from);
    if (from >= horizon) spans.push({ start, end, from, to });
  }
  requireWholeWindows(sketch, series, edges);
  return spans;
}
