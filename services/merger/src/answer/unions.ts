// The union of the matching cells, in total and by row.
import { type CellState, SketchdError } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { addTo } from "../cells/group-unions.ts";
import { PagedCells, type Period } from "../cells/paged-cells.ts";
import { TOTAL, type Wanted } from "../cells/stored-cells.ts";
import type { SketchStore } from "../holding.ts";
import { GroupMatcher } from "./group-matcher.ts";
import { inTurn, requireFewEnough, requireRoom } from "./limits.ts";
import { RowBuilder } from "./row-builder.ts";
import { topRows } from "./top.ts";

const SMALL_SCAN_ROWS_MAX = 1000;
const SMALL_SCAN_BYTES_MAX = 32 * 2 ** 20;

interface United {
  readonly total: Uint8Array | undefined;
  readonly rows: pb.Row.$Properties[];
}

export async function unite(
  { type, cells }: SketchStore,
  { from, to }: pb.Selection,
  question: pb.Unions,
): Promise<United> {
  if (!(cells instanceof PagedCells))
    throw new SketchdError("bad_request", `a ${type.name} sketch can't count`);
  const { spans, top } = question;
  const matcher = new GroupMatcher(question);
  const period: Period = {
    from: Math.min(from, spans[0]?.from ?? from),
    to,
    cuts: [from, ...spans.flatMap((span) => [span.from!, span.to!])],
  };

  /** Gives up once it holds over `bytesMax`. */
  const read = async (wanted: Wanted, asked: pb.Unions, bytesMax = Infinity): Promise<United | undefined> => {
    const scan = cells.scan(period, wanted);
    requireFewEnough(scan.rows);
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
      requireRoom(bytes);
    }
    await rows.closeSpansEndingBy(Infinity);
    return { total: total?.encode(), rows: rows.finished };
  };

  const readLeaders = async (): Promise<United | undefined> => {
    if (top === 0 || !question.finish || spans.length !== 1 || !matcher.isEachGroup) return undefined;
    const allRows = cells.scan(period, matcher.wanted).rows;
    requireFewEnough(allRows);
    // Each leader is looked up in every stretch. Where each stretch has its own, that is more than all their rows.
    const topAmong = async (groups: string[]): Promise<United["rows"] | undefined> =>
      cells.scan(period, groups).rows > Math.max(allRows, SMALL_SCAN_ROWS_MAX)
        ? undefined
        : (await read(groups, question))!.rows;
    const rankings = await cells.rank(period);
    const rows = rankings && (await topRows(rankings, top, topAmong));
    return rows && { total: (await read(TOTAL, new pb.Unions()))!.total, rows };
  };

  const wanted = cells.rollups && matcher.isTotal ? TOTAL : matcher.wanted;
  const rowsAtMost =
    spans.length && spans.length * (wanted === TOTAL ? 1 : (matcher.pinned?.length ?? Infinity));
  // Only reading tells how large exact sets are. A scan that turns out large waits empty-handed, and starts again.
  const small =
    rowsAtMost > SMALL_SCAN_ROWS_MAX ? undefined : await read(wanted, question, SMALL_SCAN_BYTES_MAX);
  return small ?? inTurn(async () => (await readLeaders()) ?? (await read(wanted, question))!);
}
