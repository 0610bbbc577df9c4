import { type Sketch, windowOf } from "@sketchd/core";
import type { Covered } from "../../answers.ts";
import { badRequest } from "../../errors.ts";
import { formatTime } from "./instants.ts";

/** [from, to) as a user gave it. */
export interface Bounds {
  readonly from?: number;
  readonly to?: number;
}

/** [from, to), infinite where unbounded. */
export interface Range {
  readonly from: number;
  readonly to: number;
}

export function requireWindow({ name, windowMs }: Sketch, parameter: string): number {
  if (windowMs !== undefined) return windowMs;
  throw badRequest(`sketch "${name}" has no window, so it can't take ${parameter}`);
}

/** Widens the bounds to whole windows, and clamps them to the windows that start at `horizon` or later. */
export function cover(sketch: Sketch, bounds: Bounds, horizon: number): Range {
  const { from = -Infinity, to = Infinity } = bounds;
  if (bounds.from === undefined && bounds.to === undefined) return { from: horizon, to };
  const windowMs = requireWindow(sketch, "from or to");
  if (from > to) throw badRequest(`from (${formatTime(from)}) is after to (${formatTime(to)})`);
  const start = windowOf(sketch, from);
  const end = from === to ? start : windowOf(sketch, to - 1) + windowMs;
  return { from: Math.max(start, horizon), to: Math.max(end, horizon) };
}

export function describeRange(bounds: Bounds, range: Range): Covered {
  return {
    from: bounds.from === undefined ? null : formatTime(range.from),
    to: bounds.to === undefined ? null : formatTime(range.to),
  };
}
