import {
  batchOfCell,
  CellBatchWriter,
  type Change,
  decodeVersioned,
  type DeltaSlice,
  listAt,
  NO_GROUP,
  PIECE_BYTES,
  type Position,
  type SketchDelta,
  type SketchType,
  type TableSlice,
} from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { readBloom, shareOfLevel, writePieces } from "@sketchd/sketch";
import { cellOfHead } from "./filters/head.ts";
import { forEachStoredCell } from "./paged/packs.ts";
import { deletionRows, RowKeys, SHARD_STATE_KEY, stateOfRow, subjectOf } from "./rows.ts";

type TypesById = ReadonlyMap<string, SketchType>;

/** Turns the changelog of a shard's table into deltas that hold all its cells of the given sketches. */
export async function* deltasOfChangelog(
  changelog: AsyncIterable<TableSlice>,
  types: TypesById,
): AsyncGenerator<DeltaSlice> {
  // The pieces of a filter of format 1 make sense only together, so they wait for the end of the changelog.
  const pieces = new Map<string, Uint8Array>();
  let shardState: Uint8Array | undefined;
  let position: Position | undefined;
  let lastDeletion = 0;
  for await (const slice of changelog) {
    // Between two deletions, cells and pages only grow, so every version of their rows can be sent as it comes.
    const rows = new Map<string, Change[]>();
    const take = (): DeltaSlice => {
      const sketches = Array.from(rows, ([id, changes]) => deltaOfRows(id, types.get(id)!, changes));
      rows.clear();
      return { sketches, lastDeletion, position: slice.position };
    };
    for (const [key, value] of slice.changes) {
      if (key === SHARD_STATE_KEY) shardState = value;
      const deletion = deletionRows.numberOf(key);
      if (deletion !== undefined) {
        if (rows.size > 0) yield take();
        lastDeletion = deletion;
      }
      const { id = "", kind } = subjectOf(key) ?? {};
      if (!types.has(id)) continue;
      if (kind === "cell" || kind === "chunk" || kind === "page") listAt(rows, id).push([key, value]);
      else if (kind === "filter") listAt(rows, id).push([key, value && cellOfHead(value)]);
      // A view would keep its whole fetch in memory.
      else if (kind === "piece" && value) pieces.set(key, new Uint8Array(value));
      else pieces.delete(key);
    }
    position = slice.position;
    yield take();
  }

  if (!shardState || !position) return;
  const { sketches, format1Lineage } = decodeVersioned(pb.ShardState, shardState, "its state");
  for (const fields of sketches) {
    const { id, horizon } = new pb.SketchState(fields);
    const type = types.get(id);
    if (!type) continue;
    if (Number.isFinite(horizon))
      yield { sketches: [{ id, type: type.name, cells: [], peerHorizon: horizon }], lastDeletion, position };
    for (const delta of deltasOfPieces(id, type, pieces, horizon, format1Lineage))
      yield { sketches: [delta], lastDeletion, position };
  }
}

function deltaOfRows(id: string, type: SketchType, rows: readonly Change[]): SketchDelta {
  const keys = new RowKeys(id);
  const windows = new Map<number, CellBatchWriter[]>();
  for (const [key, row] of rows) {
    if (!row) continue;
    const window = keys.windowOf(key);
    const writers = listAt(windows, window);
    forEachStoredCell(keys, key, row, (group, stored) => {
      const state = stateOfRow(stored);
      if (!state) return;
      if (writers.at(-1)?.isFull !== false) writers.push(new CellBatchWriter(window));
      writers.at(-1)!.add(type.storage.form === "filter" ? NO_GROUP : group, state);
    });
  }
  return { id, type: type.name, cells: [...windows.values()].flat().map((writer) => writer.finish()) };
}

/** Leaves out the windows before `horizon`, whose rows may be half deleted. */
function* deltasOfPieces(
  id: string,
  type: SketchType,
  pieces: ReadonlyMap<string, Uint8Array>,
  horizon: number,
  ownLineage: string,
): Generator<SketchDelta> {
  const keys = new RowKeys(id);
  const [from, to] = keys.between("piece", horizon, Infinity);
  const windows = new Map<number, Uint8Array[]>();
  for (const key of [...pieces.keys()].sort())
    if (key >= from && key < to) listAt(windows, keys.windowOf(key)).push(pieces.get(key)!);
  for (const [window, bytes] of windows) {
    const filter = readBloom(Buffer.concat(bytes));
    const layers = filter.layers.map((layer) =>
      layer.lineage === ownLineage ? { ...layer, share: shareOfLevel(layer.level) } : layer,
    );
    for (const state of writePieces({ ...filter, layers }, PIECE_BYTES))
      yield { id, type: type.name, cells: [batchOfCell(window, NO_GROUP, state)] };
  }
}
