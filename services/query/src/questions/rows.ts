// From the shards' rows to the answer's: unioned, ranked and padded with zeros.
import { setImmediate } from "node:timers/promises";
import { LIMITS, NO_GROUP } from "@sketchd/core";
import type { pb } from "@sketchd/proto";
import type { Estimate } from "@sketchd/sketch";
import { badRequest } from "../refusals.ts";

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
const ROWS_PER_TURN = 500;

function requireRoom(rows: number): void {
  if (rows <= LIMITS.rowsPerAnswer) return;
  const problem = `the answer would have more than ${LIMITS.rowsPerAnswer} rows`;
  throw badRequest(`${problem}; keep fewer with top, where, a shorter range or a longer step`);
}

/** One row for each group and span. Rows that came as states are unioned across shards by `estimate`. */
export async function combineRows(
  parts: readonly pb.ShardResult[],
  estimate: (states: readonly Uint8Array[]) => Estimate,
  top: number | undefined,
): Promise<Row[]> {
  const rows: Row[] = [];
  const unfinished = new Map<string, { group: string; span: number; states: Uint8Array[] }>();
  for (const part of parts) {
    for (const row of part.rows as pb.Row[]) {
      const { group, span, state } = row;
      if (row.estimate) {
        const { count, lower, upper } = row.estimate as pb.Estimate;
        rows.push({ group, span, count, lower, upper });
      } else if (state) {
        const key = `${span}${group}`;
        const known = unfinished.get(key);
        if (known) known.states.push(state);
        else unfinished.set(key, { group, span, states: [state] });
      }
    }
  }
  if (top === undefined) requireRoom(rows.length + unfinished.size);
  for (const { group, span, states } of unfinished.values()) {
    rows.push({ group, span, ...estimate(states) });
    // Other requests are waiting for this thread.
    if (rows.length % ROWS_PER_TURN === 0) await setImmediate();
  }
  return rows;
}

function byRank(a: Row, b: Row): number {
  return b.count - a.count || (a.group < b.group ? -1 : 1);
}

/** Orders rows by span and rank, keeps each span's top, and gives the groups left a zero where they lack a row. */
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
  requireRoom((last - first + 1) * width);

  return ranked.slice(first, last + 1).flatMap((each, index) => {
    const present = new Set(each.map((row) => row.group));
    const zeros = groups.slice(0, width).filter((group) => !present.has(group));
    return [...each, ...zeros.map((group) => ({ group, span: first + index, ...ZERO }))].slice(0, width);
  });
}
