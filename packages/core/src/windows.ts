import type { SketchDefinition } from "./definitions.ts";

type Windowed = Pick<SketchDefinition, "windowMs" | "retainMs">;

const UNITS = [
  ["w", 7 * 86_400_000],
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["m", 60_000],
  ["s", 1000],
  ["ms", 1],
] as const;

/** Reads `250ms`, `30s`, `5m`, `1h`, `7d` or `2w` as milliseconds. */
export function parseDuration(text: string): number | undefined {
  const [, digits, unit] = /^(\d{1,12})([a-z]+)$/.exec(text) ?? [];
  const ms = Number(digits) * (UNITS.find(([name]) => name === unit)?.[1] ?? NaN);
  return ms > 0 && Number.isSafeInteger(ms) ? ms : undefined;
}

/** In the largest unit that divides it, days at most. */
export function formatDuration(ms: number): string {
  const [unit, unitMs] = UNITS.slice(1).find(([, each]) => ms % each === 0) ?? ["ms", 1];
  return `${ms / unitMs}${unit}`;
}

/** The start of the window that holds `time`. Windows align to the UTC epoch; a sketch with none has one, at 0. */
export function windowOf({ windowMs }: Windowed, time: number): number {
  return windowMs === undefined ? 0 : Math.floor(time / windowMs) * windowMs;
}

/** The start of the oldest window still kept at `now`: a window goes once its end is older than `retain`. */
export function horizonAt(sketch: Windowed, now: number): number {
  return sketch.retainMs === undefined ? -Infinity : windowOf(sketch, now - sketch.retainMs);
}
