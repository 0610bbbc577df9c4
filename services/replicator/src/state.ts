// Turns a peer's table back into deltas.
import {
  batchOfCell,
  CellBatchWriter,
  type Change,
  decodeVersioned,
  listAt,
  NO_GROUP,
  PIECE_BYTES,
  type Position,
  positionAt,
  RowKeys,
  SHARD_STATE_KEY,
  type Sketch,
  type SketchDelta,
  stateOfRow,
  subjectOf,
  type TableSlice,
} from "@sketchd/core";
import { pb } from "@sketchd/proto";
import type { Pairs } from "./pairing.ts";

/** Reads one shard's changelog. The deltas that it gives carry the peer's ids. */
export class StateReader {
  /** The peer's deltas from here on hold what the table doesn't. */
  position: Position;
  readonly #pairs: Pairs;
  /** The rows of resident cells, which only make sense together, as they stand at the end. */
  readonly #pieces = new Map<string, Uint8Array>();
  #shardState: Uint8Array | undefined;

  constructor(pairs: Pairs, shard: number) {
    this.position = positionAt(shard);
    this.#pairs = pairs;
  }

  /** The cells that can go at once. What an early version of a row holds is still in its cell. */
  take({ changes, position }: TableSlice): SketchDelta[] {
    this.position = position;
    const cells = new Map<string, Change[]>();
    for (const change of changes) {
      const [key, value] = change;
      if (key === SHARD_STATE_KEY) this.#shardState = value;
      const { id = "", kind } = subjectOf(key) ?? {};
      if (!this.#pairs.has(id)) continue;
      if (kind === "cell" || kind === "chunk") listAt(cells, id).push(change);
      // Copied, since a view would keep its whole fetch.
      else if (kind === "piece" && value) this.#pieces.set(key, new Uint8Array(value));
      else this.#pieces.delete(key);
    }
    return Array.from(cells, ([id, rows]) => deltaOf(id, this.#pairs.get(id)!, rows));
  }

  /** What the peer has let go of, and the resident cells, in parts that each fit a delta. */
  *finish(): Generator<SketchDelta> {
    if (!this.#shardState) return;
    const keys = [...this.#pieces.keys()].sort();
    for (const stored of decodeVersioned(pb.ShardState, this.#shardState, "its state").sketches) {
      const { id, horizon } = new pb.SketchState(stored);
      const type = this.#pairs.get(id)?.type;
      if (type && Number.isFinite(horizon)) yield { id, type: type.name, cells: [], peerHorizon: horizon };
      if (!type?.storage.split) continue;
      const rowKeys = new RowKeys(id);
      // Rows behind the horizon may be half deleted.
      const [from, to] = rowKeys.between("piece", horizon, Infinity);
      const windows = new Map<number, Uint8Array[]>();
      for (const key of keys)
        if (key >= from && key < to) listAt(windows, rowKeys.windowOf(key)).push(this.#pieces.get(key)!);
      for (const [window, pieces] of windows) {
        for (const part of type.storage.split(type.decode(Buffer.concat(pieces)), PIECE_BYTES)) {
          yield { id, type: type.name, cells: [batchOfCell(window, NO_GROUP, part)] };
        }
      }
    }
  }
}

function deltaOf(id: string, { type }: Sketch, rows: readonly Change[]): SketchDelta {
  const rowKeys = new RowKeys(id);
  const windows = new Map<number, CellBatchWriter[]>();
  for (const [key, row] of rows) {
    const state = row && stateOfRow(row);
    if (!state) continue;
    const window = rowKeys.windowOf(key);
    const writers = listAt(windows, window);
    if (writers.at(-1)?.isFull !== false) writers.push(new CellBatchWriter(window));
    writers.at(-1)!.add(rowKeys.groupOf(key), state);
  }
  return { id, type: type.name, cells: [...windows.values()].flat().map((writer) => writer.finish()) };
}
