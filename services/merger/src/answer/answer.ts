import { SketchdError } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { hashesFrom } from "@sketchd/sketch";
import type { SketchStore } from "../state/sketch-store.ts";
import { GroupMatcher } from "./group-matcher.ts";
import { checkRowCount } from "./limits.ts";
import type { RowFiles } from "./paged/row-files.ts";
import { sortRows } from "./paged/sorted-rows.ts";
import { unionCells } from "./unions.ts";

type Result = pb.ShardResult.$Properties;

/** One shard's result for a question. The query process combines the results of all shards. */
export async function answer(sketch: SketchStore, selection: pb.Selection, files: RowFiles): Promise<Result> {
  const { from, to, unions, lookup, cursor } = selection;
  if (lookup) return lookUp(sketch, selection, new pb.Lookup(lookup));
  if (cursor) return { page: await files.read(new pb.PageCursor(cursor)) };
  if (unions?.paging) return { page: await sortRows(sketch, new pb.Unions(unions), files) };
  const result = unions && (await unionCells(sketch, selection, new pb.Unions(unions)));
  const windows = sketch.windows.between(from, to);
  return { ...result, firstWindow: windows[0], lastWindow: windows.at(-1) };
}

async function lookUp(
  { type, cells }: SketchStore,
  { from, to }: pb.Selection,
  { hashes, filters }: pb.Lookup,
): Promise<Result> {
  const keys = hashesFrom(hashes);
  if (cells.lookUp) return cells.lookUp({ from, to, cuts: [] }, keys);
  if (!type.lookup) throw new SketchdError("bad_request", `a ${type.name} sketch can't look keys up`);
  const lookup = type.lookup(keys);
  const { rows, pages } = cells.scan(
    { from, to, cuts: [] },
    new GroupMatcher({ filters, by: [] }).groups,
    keys,
  );
  checkRowCount(rows);
  for await (const page of pages)
    for (const { state } of page) lookup.visit(ArrayBuffer.isView(state) ? type.decode(state) : state);
  return lookup.finish();
}
