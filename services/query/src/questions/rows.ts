// Turns the shards' rows into an answer's rows: unions them, ranks them and pads them with zeros.
import { TimeSlice } from "@sketchd/async";
import { LIMITS, listAt, NO_GROUP } from "@sketchd/core";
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
  /** Whether to leave out the empty spans at the start, and at the end. */
  readonly trimStart: boolean;
  readonly trimEnd: boolean;
}

export const ZERO: Estimate = { count: 0, lower: 0, upper: 0 };
/** With `top`, a span's rows are cut back to the top ones whenever it has this many more. */
const UNRANKED_ROWS_MAX = 4096;

function requireRowLimit(rows: number): void {
  if (rows <= LIMITS.rowsPerAnswer) return;
  const problem = `the answer would have more than ${LIMITS.rowsPerAnswer} rows`;
  throw badRequest(`${problem}; keep fewer with top, where, a shorter range or a longer step`);
}

/**
 * Returns one row for each group and span, but may leave out those that are not among the `top` of their span.
 * `estimate` unions the rows that came as states from several shards.
 */
export async function combineRows(
  results: readonly pb.ShardResult[],
  estimate: (states: readonly Uint8Array[]) => Promise<Estimate>,
  top: number | undefined,
): Promise<Row[]> {
  const bySpan = new Map<number, Row[]>();
  let rowCount = 0;
  const add = (row: Row): void => {
    const rows = listAt(bySpan, row.span);
    rowCount++;
    if (rows.push(row) > (top ?? Infinity) + UNRANKED_ROWS_MAX) rows.sort(byRank).splice(top!);
  };
  const slice = new TimeSlice();
  const unfinished = new Map<string, { group: string; span: number; states: Uint8Array[] }>();
  for (const result of results) {
    for (const row of result.rows as pb.Row[]) {
      const { group, span, state } = row;
      if (row.estimate) {
        const { count, lower, upper } = row.estimate as pb.Estimate;
        add({ group, span, count, lower, upper });
      } else if (state) {
        const key = `${span}${group}`;
        const known = unfinished.get(key);
        if (known) known.states.push(state);
        else unfinished.set(key, { group, span, states: [state] });
      }
      if (slice.isOver) await slice.next();
    }
  }
  if (top === undefined) requireRowLimit(rowCount + unfinished.size);
  for (const { group, span, states } of unfinished.values()) {
    add({ group, span, ...(await estimate(states)) });
    if (slice.isOver) await slice.next();
  }
  return [...bySpan.values()].flat();
}

function byRank(a: Row, b: Row): number {
  return b.count - a.count || (a.group < b.group ? -1 : 1);
}

/** Orders rows by span and rank, keeps the top rows of each span, and adds zero rows for the groups that it lacks. */
export function arrangeRows(rows: readonly Row[], arrangement: Arrangement): Row[] {
  const { spans, grouped, top, trimStart, trimEnd } = arrangement;
  const bySpan = Array.from({ length: spans }, (): Row[] => []);
  for (const row of rows) bySpan[row.span]?.push(row);
  const ranked = bySpan.map((each) => each.sort(byRank).slice(0, top));

  const groups = grouped ? [...new Set(ranked.flat().map((row) => row.group))].sort() : [NO_GROUP];
  const width = Math.min(groups.length, top ?? Infinity);
  const filled = (each: Row[]): boolean => each.length > 0;
  const first = trimStart ? ranked.findIndex(filled) : 0;
  const last = trimEnd ? ranked.findLastIndex(filled) : spans - 1;
  if (first < 0) return [];
  requireRowLimit((last - first + 1) * width);

  return ranked.slice(first, last + 1).flatMap((each, index) => {
    const present = new Set(each.map((row) => row.group));
    const zeros = groups.slice(0, width).filter((group) => !present.has(group));
    return [...each, ...zeros.map((group) => ({ group, span: first + index, ...ZERO }))].slice(0, width);
  });
}
