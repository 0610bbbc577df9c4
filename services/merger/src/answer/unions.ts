// Answers a count: the union of the matching cells, in total and by row.
import { type CellState, SketchdError } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { type GroupSelector, type Period, TOTAL } from "../state/cells.ts";
import type { SketchStore } from "../state/sketch-store.ts";
import { addTo } from "../state/unions.ts";
import { GroupMatcher } from "./group-matcher.ts";
import { asLargeScan, checkMemory, checkRowCount } from "./limits.ts";
import { RowBuilder } from "./row-builder.ts";
import { topRows } from "./top.ts";

const SMALL_SCAN_ROWS_MAX = 1000;
const SMALL_SCAN_BYTES_MAX = 32 * 2 ** 20;

interface UnionResult {
  readonly total: Uint8Array | undefined;
  readonly rows: pb.Row.$Properties[];
}

export async function unionCells(
  { type, cells }: SketchStore,
  { from, to }: pb.Selection,
  question: pb.Unions,
): Promise<UnionResult> {
  if (!type.estimate) throw new SketchdError("bad_request", `a ${type.name} sketch can't count`);
  const { spans, top } = question;
  const matcher = new GroupMatcher(question);
  const period: Period = {
    from: Math.min(from, spans[0]?.from ?? from),
    to,
    cuts: [from, ...spans.flatMap((span) => [span.from!, span.to!])],
  };

  /** Resolves undefined if its unions grow past `bytesMax`. */
  const read = async (
    groups: GroupSelector,
    asked: pb.Unions,
    bytesMax = Infinity,
  ): Promise<UnionResult | undefined> => {
    const scan = cells.scan(period, groups);
    checkRowCount(scan.rows);
    const rows = new RowBuilder(type, asked);
    let total: CellState | undefined;
    for await (const page of scan.pages) {
      for (const { window, group, state } of page) {
        if (asked.spans.length > 0) {
          if (rows.hasSpanEndingBy(window)) await rows.closeSpansEndingBy(window);
          rows.add(window, matcher.rowGroup(group), state);
        }
        if (window >= from) total = addTo(type, total, state);
      }
      const bytes = rows.byteLength + (total?.byteLength ?? 0);
      if (bytes > bytesMax) return undefined;
      checkMemory(bytes);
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
      cells.scan(period, groups).rows > Math.max(allRows, SMALL_SCAN_ROWS_MAX)
        ? undefined
        : (await read(groups, question))!.rows;
    const rankings = await cells.rank?.(period);
    const rows = rankings && (await topRows(rankings, top, topAmong));
    return rows && { total: (await read(TOTAL, new pb.Unions()))!.total, rows };
  };

  const groups = type.storage.hasRollups && matcher.isTotal ? TOTAL : matcher.groups;
  const rowsAtMost =
    spans.length && spans.length * (groups === TOTAL ? 1 : (matcher.pinned?.length ?? Infinity));
  // A bitmap's size is known only once it is read. A scan that turns out large frees its memory, queues and restarts.
  const small =
    rowsAtMost > SMALL_SCAN_ROWS_MAX ? undefined : await read(groups, question, SMALL_SCAN_BYTES_MAX);
  return small ?? asLargeScan(async () => (await readLeaders()) ?? (await read(groups, question))!);
}
