// Ranges, and the steps that a sketch's windows can divide them into.
import type { Question, Sketch } from "./api.ts";
import { timeOf } from "./time.ts";
import { type PanelProps, type View, whereOf } from "./view.ts";

export const ALL = "all";
const PRESETS = ["1h", "6h", "24h", "7d", "30d"];
const STEPS = ["1m", "5m", "15m", "1h", "6h", "1d", "1w", "1mo"];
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

/** The steps that consist of whole windows. */
export function stepsOf(window: string): string[] {
  const fits = (step: string): boolean => durationMs(step === "1mo" ? "1d" : step) % durationMs(window) === 0;
  return [...new Set([window, ...STEPS.filter(fits)])];
}

/** Days, weeks and months follow a zone's calendar. Shorter steps align to the epoch. */
export function isCalendarStep(step: string): boolean {
  return /\d(d|w|mo)$/.test(step);
}

/** The range and the groups that the view selects. Its times are absolute, so they hold whatever `tz` is asked for. */
export function questionOf({ sketch, view, zone }: Omit<PanelProps, "change">): Question {
  const [range, where] = [rangeOf(sketch, view), whereOf(view.filters)];
  if (range === ALL) return { where };
  if (range) return { from: `-${range}`, to: "now", where };
  const [from, to] = (["from", "to"] as const).map((bound) => {
    const text = view[bound];
    const time = text && timeOf(bound, text, zone);
    return typeof time === "number" ? new Date(time).toISOString() : text;
  });
  return { from, to, where };
}
