import { pb } from "@sketchd/proto";
import type { Scan } from "../state/cells.ts";
import type { SketchStore } from "../state/sketch-store.ts";
import { GroupMatcher } from "./group-matcher.ts";

const SHORT_ROWS_MAX = 2000;
const SHORT_UNSAVED_CELLS_MAX = 20_000;
/** Keys times windows. */
const SHORT_PROBES_MAX = 100_000;
const HASH_BYTES = 8;

/** Estimates, without reading any cell, whether a selection is a long scan. */
export function isLong(sketch: SketchStore, selection: pb.Selection): boolean {
  const { type, cells, windows } = sketch;
  const { from, to, unions, lookup } = selection;
  if (lookup) {
    const { hashes, filters } = new pb.Lookup(lookup);
    if ((hashes.length / HASH_BYTES) * windows.between(from, to).length > SHORT_PROBES_MAX) return true;
    const { groups } = new GroupMatcher({ filters, by: [] });
    return type.storage.shardBy === "group" && isLongScan(cells.scan({ from, to, cuts: [] }, groups));
  }
  if (!unions) return false;
  const question = new pb.Unions(unions);
  const { spans } = question;
  if (spans.length > SHORT_ROWS_MAX) return true;
  const period = {
    from: Math.min(from, spans[0]?.from ?? from),
    to,
    cuts: spans.flatMap((span) => [span.from!, span.to!]),
  };
  return isLongScan(cells.scan(period, new GroupMatcher(question).selectorIn(sketch, period)));
}

function isLongScan({ rows, unsavedCells = 0 }: Scan): boolean {
  return rows > SHORT_ROWS_MAX || unsavedCells > SHORT_UNSAVED_CELLS_MAX;
}
