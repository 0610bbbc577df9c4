// Answers a count: the union of the matching cells, in total and by row.
import { type Meter, TimeSlice } from "@sketchd/async";
import { type CellState, LIMITS, SketchdError } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { type GroupSelector, type Period, TOTAL } from "../state/cells.ts";
import type { SketchStore } from "../state/sketch-store.ts";
import { addTo } from "../state/unions.ts";
import { GroupMatcher } from "./group-matcher.ts";
import { checkRowCount, scans, SMALL_SCAN_ROWS_MAX, tooManyRows } from "./limits.ts";
import { RowBuilder } from "./row-builder.ts";
import { topRows } from "./top.ts";

/** Looking up this many rows for a top question is quick, whatever a full scan would take. */
const LEADER_ROWS_MIN = 1000;
/** Sorting packs its unions, so with more groups than this it is faster than holding an object for each. */
const UNPAGED_GROUPS_MAX = 100_000;
/** What a row takes in the query process, besides its group and its state. */
const ROW_OBJECT_BYTES = 200;

class NeedsPaging extends Error {}

interface UnionResult {
  readonly total: Uint8Array | undefined;
  readonly rows: pb.Row.$Properties[];
}

export async function unionCells(
  sketch: SketchStore,
  selection: pb.Selection,
  question: pb.Unions,
): Promise<pb.ShardResult.$Properties> {
  const result = await scans
    .run((meter) => scanCells(sketch, selection, question, meter))
    .catch((error: unknown) => {
      if (!(error instanceof NeedsPaging)) throw error;
    });
  if (!result) return { needsPaging: true };
  const { resultBytesMax, refusal, unpagedBytesMax } = question;
  const bytes = result.rows.reduce((sum, { state }) => sum + (state?.length ?? 0), result.total?.length ?? 0);
  if (unpagedBytesMax > 0) {
    const rowBytes = result.rows.reduce((sum, { group }) => sum + ROW_OBJECT_BYTES + group!.length, 0);
    if (bytes + rowBytes > unpagedBytesMax) return { needsPaging: true };
  }
  if (resultBytesMax > 0 && bytes > resultBytesMax) throw new SketchdError("bad_request", refusal);
  return result;
}

async function scanCells(
  sketch: SketchStore,
  { from, to }: pb.Selection,
  question: pb.Unions,
  meter: Meter,
): Promise<UnionResult> {
  const { type, cells } = sketch;
  if (!type.estimate) throw new SketchdError("bad_request", `a ${type.name} sketch can't count`);
  const { spans, top, skipTotal } = question;
  const matcher = new GroupMatcher(question);
  const period: Period = {
    from: Math.min(from, spans[0]?.from ?? from),
    to,
    cuts: [from, ...spans.flatMap((span) => [span.from!, span.to!])],
  };

  const slice = new TimeSlice();
  const beforeReading = (rows: number): void => {
    if (rows > SMALL_SCAN_ROWS_MAX) meter.markLarge();
  };

  const read = async (groups: GroupSelector, asked: pb.Unions): Promise<UnionResult> => {
    const scan = cells.scan(period, groups);
    checkRowCount(scan.rows);
    beforeReading(scan.rows + (scan.unsavedCells ?? 0));
    let total: CellState | undefined;
    const pause = async (): Promise<void> => {
      const bytes = rows.byteLength + (total?.byteLength ?? 0);
      if (asked.unpagedBytesMax > 0) {
        if (bytes > scans.bytesMax || rows.groupCount > UNPAGED_GROUPS_MAX) throw new NeedsPaging();
      } else if (asked.top === 0 && asked.min === 0 && rows.groupCount > LIMITS.rowsPerAnswer) {
        throw tooManyRows();
      }
      meter.hold(bytes);
      if (slice.isOver) await slice.next();
    };
    const rows: RowBuilder = new RowBuilder(type, asked, pause);
    for await (const page of scan.pages) {
      for (const { window, group, state } of page) {
        if (asked.spans.length > 0) {
          if (rows.isBehind(window)) await rows.advanceTo(window);
          rows.add(matcher.rowGroup(group), state);
        }
        if (window >= from && !skipTotal) total = addTo(type, total, state);
      }
      await pause();
    }
    await rows.closeSpansEndingBy(Infinity);
    return { total: total?.encode(), rows: rows.finished };
  };

  /** Answers a `top` question from the groups that lead the cached rankings. Resolves undefined if it can't. */
  const readLeaders = async (): Promise<UnionResult | undefined> => {
    if (top === 0 || !question.finish || spans.length !== 1 || !matcher.isEachGroup) return undefined;
    const allRows = cells.scan(period, matcher.groups).rows;
    checkRowCount(allRows);
    // Each leader is looked up in every segment of the period, which is a rollup or a run of windows. If the segments
    // have different leaders, a full scan reads less.
    const topAmong = async (groups: string[]): Promise<UnionResult["rows"] | undefined> =>
      cells.scan(period, groups).rows > Math.max(allRows, LEADER_ROWS_MIN)
        ? undefined
        : (await read(groups, question)).rows;
    const rankings = await cells.rank?.(period, beforeReading);
    const rows = rankings && (await topRows(rankings, question, topAmong));
    return rows && { total: skipTotal ? undefined : (await read(TOTAL, new pb.Unions())).total, rows };
  };

  return (await readLeaders()) ?? read(matcher.selectorIn(sketch, period), question);
}
