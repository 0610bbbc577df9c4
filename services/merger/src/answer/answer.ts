import { SketchdError } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { hashesFrom } from "@sketchd/sketch";
import { PagedCells } from "../cells/paged-cells.ts";
import type { SketchStore } from "../holding.ts";
import { GroupMatcher } from "./group-matcher.ts";
import { requireFewEnough } from "./limits.ts";
import { unite } from "./unions.ts";

type Answer = pb.ShardResult.$Properties;

/** One shard's part of the answer to a question. */
export async function answer(holding: SketchStore, selection: pb.Selection): Promise<Answer> {
  const { from, to, unions, lookup } = selection;
  if (lookup) return lookUp(holding, selection, new pb.Lookup(lookup));
  const united = unions && (await unite(holding, selection, new pb.Unions(unions)));
  const windows = holding.windows.between(from, to);
  return { total: united?.total, rows: united?.rows, firstWindow: windows[0], lastWindow: windows.at(-1) };
}

async function lookUp(
  holding: SketchStore,
  { from, to }: pb.Selection,
  question: pb.Lookup,
): Promise<Answer> {
  const { type, cells } = holding;
  if (!type.lookup) throw new SketchdError("bad_request", `a ${type.name} sketch can't look keys up`);
  const keys = hashesFrom(question.hashes);
  const lookup = type.lookup(keys);
  if (cells instanceof PagedCells) {
    const { wanted } = new GroupMatcher({ filters: question.filters, by: [] });
    const { rows, pages } = cells.scan({ from, to, cuts: [] }, wanted, keys);
    requireFewEnough(rows);
    for await (const page of pages) {
      for (const { state } of page) lookup.visit(ArrayBuffer.isView(state) ? type.decode(state) : state);
    }
  } else {
    for (const cell of cells.between(from, to)) lookup.visit(cell);
  }
  return lookup.finish();
}
