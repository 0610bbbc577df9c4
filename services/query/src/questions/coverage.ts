// What a question's range covers, and whether its answer is complete. Every kind of question is judged here.
//
//                  horizon   floor
//   ──── gone ────────┼─ ─ ─ ─ ┼────────────▒▒▒▒▒▒──────────────▶ time
//                      this region's         any other
//                      `expired` gap         gap
//
// A range shrinks to the floor, and its answer is then incomplete. A range that touches any other gap is refused.
import { type Gap, horizonAt, mergeGaps, type Sketch, SketchdError } from "@sketchd/core";
import { describeGap, showGap, touches, unexpired } from "./gaps.ts";
import { formatTime } from "./time/instants.ts";
import { type Bounds, cover, type Range } from "./time/range.ts";
import { firstFromClearOf, lookBackOf, type Series } from "./time/steps.ts";

/** The time that a question asks about. */
export interface Scope extends Bounds {
  readonly series?: Series;
}

/** What the shards said of a sketch. */
export interface Known {
  /** Windows that start before this are gone: by `retain` when the question came, or on some shard. */
  readonly horizon: number;
  readonly gaps: readonly Gap[];
  readonly hasHeardAllPeers: boolean;
  /** When the shards had all answered. */
  readonly now: number;
}

export interface Coverage {
  /** The earliest time that the answer may draw on. */
  readonly floor: number;
  /** The earliest time that the question asks about. Rolling rows look back before `from`. */
  readonly reach: number;
  readonly range: Range;
  readonly complete: boolean;
  /** The times asked about whose events are missing. */
  readonly gaps: readonly Gap[];
  /** Set unless the answer may be given to a caller who didn't ask for a partial one. */
  readonly refusal?: IncompleteError;
}

export class IncompleteError extends SketchdError {
  /** The message without its ways on, which are in the terms of HTTP. */
  readonly problem: string;

  constructor(problem: string, waysOn: string) {
    super("incomplete", `${problem}; ${waysOn}`);
    this.problem = problem;
  }
}

export function coverageOf(sketch: Sketch, scope: Scope, known: Known): Coverage {
  const { horizon, now } = known;
  const isOpen = scope.from === undefined;
  const asked = cover(sketch, scope, -Infinity);
  const isEmpty = asked.from === asked.to;
  const reach = isOpen || isEmpty || !scope.series ? asked.from : lookBackOf(scope.series, asked.from);

  const stored = unexpired(known.gaps, horizon);
  // With no `from` nothing is cut off, so a filter still finds every key that it holds.
  const cuts = isOpen ? [] : stored.filter(isOwnExpired).map(({ to }) => windowFrom(sketch, to));
  const floor = Math.max(horizon, ...cuts);
  const read = { from: Math.max(reach, floor), to: asked.to };
  const isGone = !isEmpty && asked.to <= floor;

  // With no `from` the question is about what `retain` keeps, and a shard's horizon is later if that was raised.
  const isCut = isGone || (!isEmpty && floor > (isOpen ? horizonAt(sketch, now) : reach));
  const cut = { from: reach, to: Math.min(floor, asked.to), region: "", offsets: 0, noticedAt: now };
  const touched = stored.filter((gap) => touches(gap, read));
  const gaps = mergeGaps(isCut ? [{ ...cut, cause: "expired" }, ...touched] : touched);

  const refusing = touched.filter(
    (gap) => !(isOpen && (gap.cause === "before_start" || gap.cause === "expired")),
  );
  const coverage = {
    floor,
    reach,
    range: cover(sketch, scope, floor),
    complete: gaps.length === 0 && known.hasHeardAllPeers,
    gaps,
  };
  if (!isGone && refusing.length === 0) return coverage;

  const ways = [...otherRange(sketch, scope, read, stored), "with partial=true for what there is"];
  const ask = `ask ${ways.join(", or ")}`;
  return {
    ...coverage,
    refusal: isGone ? nothingRetained(sketch, floor, ask) : lacking(sketch, refusing, ask),
  };
}

function isOwnExpired({ cause, region }: Gap): boolean {
  return cause === "expired" && region === "";
}

/** The start of the first window that is wholly at or after `time`. A sketch with no window has none. */
function windowFrom({ windowMs }: Sketch, time: number): number {
  return windowMs === undefined ? Infinity : Math.ceil(time / windowMs) * windowMs;
}

function nothingRetained({ name }: Sketch, floor: number, ask: string): IncompleteError {
  const cause = `its events before ${formatTime(floor)} have expired`;
  return new IncompleteError(`sketch "${name}" retains nothing of that range, since ${cause}`, ask);
}

function lacking({ name }: Sketch, gaps: readonly Gap[], ask: string): IncompleteError {
  const others = gaps.length - 1;
  const more = others > 0 ? `, and has ${others} more ${others === 1 ? "gap" : "gaps"} in that range` : "";
  return new IncompleteError(
    `sketch "${name}" lacks ${describeGap(showGap(gaps.at(-1)!))}${more}`,
    `${ask}; once the events are sent again or written off, use DELETE /v1/sketches/${name}/gaps`,
  );
}

/** Names the earliest `from` that is answered: within the range if that can be, and otherwise after every gap. */
function otherRange(sketch: Sketch, { series }: Scope, read: Range, gaps: readonly Gap[]): string[] {
  if (sketch.windowMs === undefined) return [];
  const clearOf = (some: readonly Gap[]): number => {
    const time = windowFrom(sketch, Math.max(read.from, ...some.map(({ to }) => to)));
    return series ? firstFromClearOf(series, time) : time;
  };
  const from = clearOf(gaps.filter((gap) => touches(gap, read)));
  if (from < read.to) return [`with from=${formatTime(from)}`];
  return [`about a later range, with from=${formatTime(clearOf(gaps))}`];
}
