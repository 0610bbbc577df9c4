import { type CellState, LIMITS, SketchdError } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { Semaphore } from "async-mutex";
import { copyOf } from "../group-unions.ts";
import type { Holding } from "../holding.ts";
import { PagedCells } from "../paged-cells.ts";
import { ResidentCells } from "../resident-cells.ts";
import { GroupMatcher } from "./group-matcher.ts";
import { RowBuilder } from "./row-builder.ts";

/** Each large scan for rows may take `LIMITS.rowBytesPerQuestion`, so a process runs only a few at once. */
const largeScans = new Semaphore(2);
const LARGE_SCANS_WAITING_MAX = 1024;
const SMALL_SCAN_ROWS_MAX = 1000;
let largeScansWaiting = 0;

type Answer = pb.Part.$Properties;

/** One shard's part of the answer to a question. */
export async function answer(holding: Holding, selection: pb.Selection): Promise<Answer> {
  const { from, to, unions, lookup } = selection;
  if (lookup) return lookUp(holding, selection, new pb.Lookup(lookup));
  if (unions) {
    const question = new pb.Unions(unions);
    const matcher = new GroupMatcher(question);
    const run = (): Promise<Answer> => unite(holding, selection, question, matcher);
    const rowsAtMost = question.spans.length && question.spans.length * (matcher.pinned?.length ?? Infinity);
    return rowsAtMost > SMALL_SCAN_ROWS_MAX ? inTurn(run) : run();
  }
  const windows = holding.windowsBetween(from, to);
  return { firstWindow: windows[0], lastWindow: windows.at(-1) };
}

async function inTurn(scan: () => Promise<Answer>): Promise<Answer> {
  if (largeScansWaiting >= LARGE_SCANS_WAITING_MAX)
    throw new SketchdError("unavailable", "too many large questions are waiting");
  largeScansWaiting++;
  return largeScans.runExclusive(scan).finally(() => largeScansWaiting--);
}

function lookUp({ type, cells }: Holding, { from, to }: pb.Selection, { hashes }: pb.Lookup): Answer {
  if (!type.lookup || !(cells instanceof ResidentCells)) {
    throw new SketchdError("bad_request", `a ${type.name} sketch can't look keys up`);
  }
  // Copied, because protobuf's bytes need not be aligned.
  return type.lookup(cells.between(from, to), new Uint32Array(new Uint8Array(hashes).buffer));
}

async function unite(
  holding: Holding,
  { from, to }: pb.Selection,
  question: pb.Unions,
  matcher: GroupMatcher,
): Promise<Answer> {
  const { type, cells } = holding;
  if (!(cells instanceof PagedCells))
    throw new SketchdError("bad_request", `a ${type.name} sketch can't count`);

  const rows = new RowBuilder(type, question);
  const windows = holding.windowsBetween(Math.min(from, question.spans[0]?.from ?? from), to);
  const { pinned } = matcher;
  if ((pinned ? pinned.length * windows.length : holding.storedCellsIn(windows)) > LIMITS.cellsPerQuestion) {
    const problem = `the question reads over ${LIMITS.cellsPerQuestion} cells of one shard`;
    throw new SketchdError("bad_request", `${problem}; narrow its range, or name its groups with where`);
  }

  let total: CellState | undefined;
  for await (const page of cells.scan(windows, pinned ?? ((group) => matcher.matches(group)))) {
    for (const { window, group, state } of page) {
      if (question.spans.length > 0) {
        if (rows.hasSpanEndingBy(window)) await rows.closeSpansEndingBy(window);
        rows.add(window, matcher.rowGroup(group), state);
      }
      if (window < from) continue;
      if (total) total.union(state);
      else total = copyOf(type, state);
    }
    rows.requireRoom();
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
