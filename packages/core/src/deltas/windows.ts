import type { SketchDefinition } from "../catalog/definitions.ts";

type Windowed = Pick<SketchDefinition, "windowMs" | "retainMs">;

type Unit = readonly [symbol: string, ms: number, word: string];

const DAY_MS = 86_400_000;
const UNITS: readonly Unit[] = [
  ["w", 7 * DAY_MS, "week"],
  ["d", DAY_MS, "day"],
  ["h", 3_600_000, "hour"],
  ["m", 60_000, "minute"],
  ["s", 1000, "second"],
  ["ms", 1, "millisecond"],
];
/** A month and a year have their longest lengths, so that a calendar month or year is always retained whole. */
const RETAIN_UNITS: readonly Unit[] = [["y", 366 * DAY_MS, "year"], ["mo", 31 * DAY_MS, "month"], ...UNITS];

function parse(text: string, units: readonly Unit[]): number | undefined {
  const [, digits, unit] = /^(\d{1,12})([a-z]+)$/.exec(text) ?? [];
  const ms = Number(digits) * (units.find(([symbol]) => symbol === unit)?.[1] ?? NaN);
  return ms > 0 && Number.isSafeInteger(ms) ? ms : undefined;
}

/** The largest unit that divides `ms`, other than weeks. */
function unitOf(ms: number, units: readonly Unit[]): Unit {
  return units.find(([symbol, unitMs]) => symbol !== "w" && ms % unitMs === 0) ?? units.at(-1)!;
}

/** Reads `250ms`, `30s`, `5m`, `1h`, `7d` or `2w` as milliseconds. */
export function parseDuration(text: string): number | undefined {
  return parse(text, UNITS);
}

/** Reads a duration, or `6mo` or `2y`, as milliseconds. */
export function parseRetain(text: string): number | undefined {
  return parse(text, RETAIN_UNITS);
}

/** Formats a duration in the largest unit that divides it, up to days. */
export function formatDuration(ms: number): string {
  const [symbol, unitMs] = unitOf(ms, UNITS);
  return `${ms / unitMs}${symbol}`;
}

/** Formats a retention as the `retainWas` setting takes it. */
export function formatRetain(ms: number): string {
  if (ms === Infinity) return "forever";
  const [symbol, unitMs] = unitOf(ms, RETAIN_UNITS);
  return `${ms / unitMs}${symbol}`;
}

/** Spells the unit out, as in `24m (24 minutes)`, so that nobody mistakes it for months. */
export function describeRetain(ms: number): string {
  if (ms === Infinity) return formatRetain(ms);
  const [, unitMs, word] = unitOf(ms, RETAIN_UNITS);
  return `${formatRetain(ms)} (${ms / unitMs} ${word}${ms === unitMs ? "" : "s"})`;
}

/** The start of the window that holds `time`. Windows align to the UTC epoch; a sketch with none has one, at 0. */
export function windowOf({ windowMs }: Windowed, time: number): number {
  return windowMs === undefined ? 0 : Math.floor(time / windowMs) * windowMs;
}

/** The retention horizon: the start of the oldest window kept. A window expires once its end is older than `retain`. */
export function horizonAt(sketch: Windowed, now: number): number {
  return sketch.retainMs === undefined ? -Infinity : windowOf(sketch, now - sketch.retainMs);
}
