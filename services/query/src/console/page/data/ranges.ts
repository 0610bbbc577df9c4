// Ranges, and the steps that a sketch's windows can divide them into.
import type { Parameter, Sketch } from "./api.ts";
import type { View } from "./view.ts";

export const ALL = "all";
const PRESETS = ["1h", "6h", "24h", "7d", "30d"];
export const STEPS_MAX = 200;

const UNITS_MS = { w: 604_800_000, d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 };
const ROUND_STEPS_MS = "1s 5s 15s 30s 1m 5m 15m 30m 1h 3h 6h 12h 1d 7d".split(" ").map(durationMs);
/** A range with fewer windows makes a poor first chart. */
const DEFAULT_WINDOWS_MIN = 30;

/** Returns NaN if the text is not a duration. */
export function durationMs(text: string): number {
  const [, digits, unit] = /^(\d+)(ms|[smhdw])$/.exec(text) ?? [];
  return Number(digits) * UNITS_MS[unit as keyof typeof UNITS_MS];
}

/** Formats in the largest unit that divides `ms`, but never in weeks, which the API would align to Mondays. */
export function durationText(ms: number): string {
  const units = Object.entries(UNITS_MS).slice(1);
  const [unit, unitMs] = units.find(([, each]) => ms % each === 0) ?? ["ms", 1];
  return `${ms / unitMs}${unit}`;
}

/** The shortest step of whole windows, a round one if possible, that gives at most `STEPS_MAX` steps. */
export function stepFor(windowMs: number, spanMs: number): number {
  const leastMs = Math.max(1, Math.ceil(spanMs / STEPS_MAX / windowMs)) * windowMs;
  return ROUND_STEPS_MS.find((ms) => ms >= leastMs && ms <= 5 * leastMs && ms % windowMs === 0) ?? leastMs;
}

/** The preset ranges that are no shorter than a window and no longer than `retain`. */
export function presetsOf({ window, retain }: Sketch): string[] {
  const [leastMs, mostMs] = [window ? durationMs(window) : Infinity, retain ? durationMs(retain) : Infinity];
  return PRESETS.filter((preset) => durationMs(preset) >= leastMs && durationMs(preset) <= mostMs);
}

/** The chosen or default preset. Undefined if the view has its own `from` or `to`. */
export function rangeOf(sketch: Sketch, { range, from, to }: View): string | undefined {
  if (!sketch.window) return ALL;
  if (from ?? to) return undefined;
  if (range) return range;
  // "Seen before" means ever, unless the user says otherwise.
  if (!sketch.questions.includes("count")) return ALL;
  const leastMs = DEFAULT_WINDOWS_MIN * durationMs(sketch.window);
  return presetsOf(sketch).find((preset) => durationMs(preset) >= leastMs) ?? ALL;
}

export function rangeParameters(sketch: Sketch, view: View): Parameter[] {
  const range = rangeOf(sketch, view);
  if (range === ALL) return [];
  const bounds = range ? { from: `-${range}`, to: "now" } : { from: view.from, to: view.to };
  return Object.entries(bounds).flatMap(([name, time]): Parameter[] => (time ? [[name, time]] : []));
}
