// A row costs far more to write, copy and read than a small cell's bytes do. So the cells of a window, or of a rollup,
// share rows, which are called packs. The packs are the leaves of a tree that branches on hashes of the groups:
//
//   STEM#        branched
//   STEM#0       a pack:  ["/a"] 12 bytes | ["/b"] 8 bytes | ["/home"] no bytes
//   STEM#1       branched
//   STEM#10      a pack
//   STEM["/home"]    the own row of a cell that is too large for its pack
//
// A pack is a CellBatch message. One that overflows is replaced by its branches in one commit, and a branched row stays
// so, which lets a reader walk down while a checkpoint writes. Where there is no root, as in format 1 and for bitmaps,
// every cell has its own row.
import { type CellBatch, CellBatchWriter, forEachCell, forEachSpan, type Rows } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import type { CacheScope } from "../cache.ts";
import { hasBranches, isPackKey, packKey, type RowKeys } from "../rows.ts";

/** Stored rows depend on it. */
export const BRANCHES = 8;
/** In a pack, it stands for a state that is in the cell's own row. */
export const IN_OWN_ROW = new Uint8Array();

export type PackedCell = readonly [group: string, state: Uint8Array];

/** A cell of a window or of a rollup. `stem` is the start of their rows' keys. */
export interface CellName {
  readonly stem: string;
  readonly group: string;
}

/** Each depth has a hash of its own, so any two groups part at some depth. Stored rows depend on it. */
export function branchOf(group: string, depth: number): number {
  let hash = Math.imul(depth + 1, 0x9e3779b9);
  for (let at = 0; at < group.length; at++) {
    hash = Math.imul(hash ^ group.charCodeAt(at), 0x85ebca6b);
    hash ^= hash >>> 15;
  }
  return Math.imul(hash, 0xc2b2ae35) >>> 29;
}

export function encodePack(cells: Iterable<PackedCell>): Uint8Array {
  const writer = new CellBatchWriter(0);
  for (const [group, state] of cells) writer.add(group, state);
  return pb.CellBatch.encode(writer.finish()).finish();
}

/** A row that is branched or absent has no cells. The states are views of the row. */
export function cellsOfPack(row: Uint8Array | undefined): PackedCell[] {
  const cells: PackedCell[] = [];
  if (row && !hasBranches(row)) forEachCell(decodePack(row), (group, state) => cells.push([group, state]));
  return cells;
}

/** Visits the states in a pack, or the one in any other row. */
export function forEachStoredCell(
  keys: RowKeys,
  key: string,
  row: Uint8Array,
  visit: (group: string, state: Uint8Array) => void,
): void {
  if (!isPackKey(key)) visit(keys.groupOf(key), row);
  else if (!hasBranches(row))
    forEachCell(decodePack(row), (group, state) => state.length > 0 && visit(group, state));
}

/** Finds one cell, without an object for each of the others. */
export function stateInPack(row: Uint8Array, group: string): Uint8Array | undefined {
  const pack = decodePack(row);
  let state: Uint8Array | undefined;
  forEachSpan(pack, (groupStart, groupEnd, start, end) => {
    if (groupEnd - groupStart === group.length && pack.groups.startsWith(group, groupStart))
      state = pack.states.subarray(start, end);
  });
  return state;
}

function decodePack(row: Uint8Array): CellBatch {
  return pb.CellBatch.decode(row);
}

/** Where the walk to a cell's pack has ended. No row at depth 0 means that there is no root. */
export interface FoundPack {
  key: string;
  depth: number;
  row?: Uint8Array;
}

/** Finds the pack of each cell, with one read for each level. `branched` remembers rows that need no second read. */
export async function findPacks(
  table: Rows,
  cells: readonly CellName[],
  branched?: CacheScope<object>,
): Promise<FoundPack[]> {
  const found = cells.map(({ stem }): FoundPack => ({ key: packKey(stem), depth: 0 }));
  const stepDown = (index: number): void => {
    found[index]!.key += branchOf(cells[index]!.group, found[index]!.depth++);
  };
  for (let walking = [...cells.keys()]; walking.length > 0;) {
    for (const index of walking) while (branched?.get(found[index]!.key)) stepDown(index);
    const keys = [...new Set(walking.map((index) => found[index]!.key))];
    const rows = new Map((await table.get(keys)).map((row, at) => [keys[at]!, row]));
    for (const [key, row] of rows) if (hasBranches(row)) branched?.set(key, {}, 0);
    walking = walking.filter((index) => hasBranches((found[index]!.row = rows.get(found[index]!.key))));
    walking.forEach(stepDown);
  }
  return found;
}
