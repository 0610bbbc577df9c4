import { type CellState, LIMITS, SketchdError } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { hashesFrom } from "@sketchd/sketch";
import { Semaphore } from "async-mutex";
import { PagedCells, type Scan } from "../cells/paged-cells.ts";
import { type CellPart, TOTAL } from "../cells/stored-cells.ts";
import { copyOf } from "../group-unions.ts";
import type { Holding } from "../holding.ts";
import { GroupMatcher } from "./group-matcher.ts";
import { requireRoom } from "./room.ts";
import { RowBuilder } from "./row-builder.ts";

/** Each large scan may take `LIMITS.rowBytesPerQuestion`, so a process runs only a few at once. */
const largeScans = new Semaphore(2);
const LARGE_SCANS_WAITING_MAX = 1024;
const SMALL_SCAN_ROWS_MAX = 1000;
const SMALL_SCAN_BYTES_MAX = 32 * 2 ** 20;
let largeScansWaiting = 0;

type Answer = pb.Part.$Properties;

/** One shard's part of the answer to a question. */
export async function answer(holding: Holding, selection: pb.Selection): Promise<Answer> {
  const { from, to, unions, lookup } = selection;
  if (lookup) return lookUp(holding, selection, new pb.Lookup(lookup));
  if (unions) {
    const question = new pb.Unions(unions);
    const matcher = new GroupMatcher(question);
    const run = (bytesMax: number): Promise<Answer | undefined> =>
      unite(holding, selection, question, matcher, bytesMax);
    const rowsAtMost = question.spans.length && question.spans.length * (matcher.pinned?.length ?? Infinity);
    // Only reading tells how large exact sets are. A scan that turns out large waits empty-handed, and starts again.
    const small = rowsAtMost > SMALL_SCAN_ROWS_MAX ? undefined : await run(SMALL_SCAN_BYTES_MAX);
    return small ?? (await inTurn(() => run(Infinity)))!;
  }
  const windows = holding.windows.between(from, to);
  return { firstWindow: windows[0], lastWindow: windows.at(-1) };
}

async function inTurn<Result>(scan: () => Promise<Result>): Promise<Result> {
  if (largeScansWaiting >= LARGE_SCANS_WAITING_MAX)
    throw new SketchdError("unavailable", "too many large questions are waiting");
  largeScansWaiting++;
  return largeScans.runExclusive(scan).finally(() => largeScansWaiting--);
}

async function lookUp(holding: Holding, { from, to }: pb.Selection, question: pb.Lookup): Promise<Answer> {
  const { type, cells } = holding;
  if (!type.lookup) throw new SketchdError("bad_request", `a ${type.name} sketch can't look keys up`);
  const keys = hashesFrom(question.hashes);
  const lookup = type.lookup(keys);
  if (cells instanceof PagedCells) {
    const matcher = new GroupMatcher({ filters: question.filters, by: [] });
    const windows = holding.windows.between(from, to);
    for await (const page of scan(cells, { windows, cuts: [from, to], wanted: matcher.wanted, keys })) {
      for (const { state } of page) lookup.visit(ArrayBuffer.isView(state) ? type.decode(state) : state);
    }
  } else {
    for (const cell of cells.between(from, to)) lookup.visit(cell);
  }
  return lookup.finish();
}

function scan(cells: PagedCells, what: Scan): AsyncIterable<CellPart[]> {
  const { rows, pages } = cells.scan(what);
  if (rows <= LIMITS.cellsPerQuestion) return pages;
  const problem = `the question reads over ${LIMITS.cellsPerQuestion} cells of one shard`;
  throw new SketchdError("bad_request", `${problem}; narrow its range, or name its groups with where`);
}

/** Gives up once it holds over `bytesMax`. */
async function unite(
  holding: Holding,
  { from, to }: pb.Selection,
  question: pb.Unions,
  matcher: GroupMatcher,
  bytesMax: number,
): Promise<Answer | undefined> {
  const { type, cells } = holding;
  if (!(cells instanceof PagedCells))
    throw new SketchdError("bad_request", `a ${type.name} sketch can't count`);

  const rows = new RowBuilder(type, question);
  const windows = holding.windows.between(Math.min(from, question.spans[0]?.from ?? from), to);
  let total: CellState | undefined;
  const cuts = [from, to, ...question.spans.flatMap((span) => [span.from!, span.to!])];
  const wanted = cells.rollups && matcher.isTotal ? TOTAL : matcher.wanted;
  for await (const page of scan(cells, { windows, cuts, wanted })) {
    for (const { window, group, state } of page) {
      if (question.spans.length > 0) {
        if (rows.hasSpanEndingBy(window)) await rows.closeSpansEndingBy(window);
        rows.add(window, matcher.rowGroup(group), state);
      }
      if (window < from) continue;
      if (total) total.union(state);
      else total = copyOf(type, state);
    }
    const bytes = rows.byteLength + (total?.byteLength ?? 0);
    if (bytes > bytesMax) return undefined;
    requireRoom(bytes);
  }
  await rows.closeSpansEndingBy(Infinity);
  const selected = windows.filter((window) => window >= from);
  return {
    total: total?.encode(),
    rows: rows.finished,
    firstWindow: selected[0],
    lastWindow: selected.at(-1),
  };
}
