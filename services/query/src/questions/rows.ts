// Turns the shards' rows into an answer's rows: unions them, ranks them and pads them with zeros.
import { TimeSlice } from "@sketchd/async";
import { LIMITS, listAt, NO_GROUP, TOO_MANY_ROWS_FIX } from "@sketchd/core";
import type { pb } from "@sketchd/proto";
import type { Estimate } from "@sketchd/sketch";
import { badRequest } from "../errors.ts";

export interface Row extends Estimate {
  readonly group: string;
  readonly span: number;
}

export interface Arrangement {
  readonly spans: number;
  readonly grouped: boolean;
  readonly top: number | undefined;
  /** With it there are no rows of zeros. */
  readonly min?: number;
  /** Whether to leave out the empty spans at the start, and at the end. */
  readonly trimStart: boolean;
  readonly trimEnd: boolean;
}

/** Estimates the union of serialized states. */
export type Estimator = (states: readonly Uint8Array[]) => Promise<Estimate>;

export const ZERO: Estimate = { count: 0, lower: 0, upper: 0 };
/** With `top`, a span's rows are cut back to the top ones before it has this many more. */
const UNRANKED_ROWS_MAX = 4096;

function requireRowLimit(rows: number): void {
  if (rows <= LIMITS.rowsPerAnswer) return;
  const problem = `the answer would have more than ${LIMITS.rowsPerAnswer} rows`;
  throw badRequest(`${problem}; ${TOO_MANY_ROWS_FIX}`);
}

/** Collects an answer's rows, and drops those that are below `min` or not among the `top` of their span. */
export class KeptRows {
  readonly #bySpan = new Map<number, Row[]>();
  #count = 0;
  readonly #top: number;
  readonly #min: number;

  constructor(top = Infinity, min = 0) {
    this.#top = top;
    this.#min = min;
  }

  add(row: Row): void {
    if (row.count < this.#min) return;
    const rows = listAt(this.#bySpan, row.span);
    if (rows.push(row) <= this.#top) requireRowLimit(++this.#count);
    else if (rows.length > this.#top + Math.min(UNRANKED_ROWS_MAX, 16 * this.#top))
      rows.sort(byRank).splice(this.#top);
  }

  /** It may have more than the `top` of a span. */
  get rows(): Row[] {
    return [...this.#bySpan.values()].flat();
  }
}

/**
 * Returns one row for each group and span, less some that `top` and all that `min` leave out.
 * `estimate` unions the rows that came as states from several shards.
 */
export async function combineRows(
  results: readonly pb.ShardResult[],
  estimate: Estimator,
  top?: number,
  min?: number,
): Promise<Row[]> {
  const kept = new KeptRows(top, min);
  const slice = new TimeSlice();
  const unfinished = new Map<string, { group: string; span: number; states: Uint8Array[] }>();
  for (const result of results) {
    for (const row of result.rows as pb.Row[]) {
      const { group, span, state } = row;
      if (row.estimate) {
        const { count, lower, upper } = row.estimate as pb.Estimate;
        kept.add({ group, span, count, lower, upper });
      } else if (state) {
        const key = `${span}${group}`;
        const known = unfinished.get(key);
        if (known) known.states.push(state);
        else unfinished.set(key, { group, span, states: [state] });
      }
      if (slice.isOver) await slice.next();
    }
  }
  if (top === undefined && min === undefined) requireRowLimit(unfinished.size);
  for (const { group, span, states } of unfinished.values()) {
    kept.add({ group, span, ...(await estimate(states)) });
    if (slice.isOver) await slice.next();
  }
  return kept.rows;
}

function byRank(a: Row, b: Row): number {
  return b.count - a.count || (a.group < b.group ? -1 : 1);
}

/** The rows of each span, largest first, and cut at `top`. */
export function rankRows(rows: readonly Row[], spans: number, top: number | undefined): Row[][] {
  const bySpan = Array.from({ length: spans }, (): Row[] => []);
  for (const row of rows) bySpan[row.span]?.push(row);
  return bySpan.map((each) => each.sort(byRank).slice(0, top));
}

/** Fills a span's rows with zeros for those of `groups` that it lacks, until it has as many rows. */
export function padSpan(rows: readonly Row[], span: number, groups: readonly string[]): Row[] {
  const present = new Set(rows.map((row) => row.group));
  const zeros = groups.filter((group) => !present.has(group)).map((group) => ({ group, span, ...ZERO }));
  return [...rows, ...zeros].slice(0, groups.length);
}

/** Orders rows by span and rank, keeps the top rows of each span, and adds zero rows for the groups that it lacks. */
export function arrangeRows(rows: readonly Row[], arrangement: Arrangement): Row[] {
  const { spans, grouped, top, min, trimStart, trimEnd } = arrangement;
  const ranked = rankRows(rows, spans, top);
  if (min !== undefined) return ranked.flat();

  const groups = grouped
    ? [...new Set(ranked.flat().map((row) => row.group))].sort().slice(0, top)
    : [NO_GROUP];
  const filled = (each: Row[]): boolean => each.length > 0;
  const first = trimStart ? ranked.findIndex(filled) : 0;
  const last = trimEnd ? ranked.findLastIndex(filled) : spans - 1;
  if (first < 0) return [];
  requireRowLimit((last - first + 1) * groups.length);
  return ranked.slice(first, last + 1).flatMap((each, index) => padSpan(each, first + index, groups));
}
