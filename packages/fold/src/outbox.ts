import {
  CellBatchWriter,
  discard,
  type Layout,
  listAt,
  NO_GROUP,
  shardOfKey,
  type Sketch,
  type SketchDelta,
} from "@sketchd/core";
import type { Hashes } from "@sketchd/sketch";

/** At 8 bytes a hash, or 9 an id, a cell of this many still fits a delta. */
const PIECE_HASHES_MAX = 32_768;
/** Roughly what V8 spends on a run's objects. */
const RUN_OVERHEAD_BYTES = 600;

/** One sketch's encoded cells, by shard, until they are taken. */
export class Outbox {
  byteLength = 0;
  readonly #sketch: Sketch;
  readonly #layout: Layout;
  /** By shard. */
  readonly #cells = new Map<number, CellBatchWriter[]>();
  /** Each window's latest runs, by shard. */
  readonly #openRuns = new Map<number, (CellBatchWriter | undefined)[]>();
  /** For a sketch that is spread by key: each window's unfinished pieces, by shard. */
  readonly #pieces = new Map<number, (Piece | undefined)[]>();

  constructor(sketch: Sketch, layout: Layout) {
    this.#sketch = sketch;
    this.#layout = layout;
  }

  /** Takes a window's hashes for one group, with the halves of its `hashGroup`. It may change them, and keeps no view. */
  add(window: number, group: string, groupLow: number, groupHigh: number, hashes: Hashes): void {
    const { type } = this.#sketch;
    if (type.storage.shardBy === "key") return this.#scatter(window, hashes, groupLow, groupHigh);
    const shard = shardOfKey(groupLow, groupHigh, this.#layout.shards);
    const pieceWords = 2 * PIECE_HASHES_MAX;
    if (!type.storage.split || hashes.length <= pieceWords)
      return this.#addCell(shard, window, group, hashes);
    for (let at = 0; at < hashes.length; at += pieceWords)
      this.#addCell(shard, window, group, hashes.subarray(at, at + pieceWords));
  }

  moveTo(deltas: Map<number, SketchDelta[]>): void {
    for (const [window, pieces] of this.#pieces) {
      pieces.forEach((piece, shard) => {
        const hashes = piece!.take();
        if (hashes.length > 0) this.#addCell(shard, window, NO_GROUP, hashes);
        discard(hashes);
      });
    }
    for (const [shard, writers] of this.#cells) {
      const cells = writers.map((writer) => writer.finish());
      listAt(deltas, shard).push({ id: this.#sketch.id, type: this.#sketch.type.name, cells });
    }
    this.#pieces.clear();
    this.#cells.clear();
    this.#openRuns.clear();
    this.byteLength = 0;
  }

  #addCell(shard: number, window: number, group: string, hashes: Hashes): void {
    const run = this.#runWithRoom(shard, window);
    const before = run.byteLength;
    const state = this.#sketch.type.fold(this.#sketch, this.#layout, hashes);
    run.add(group, state);
    // Asking a view for its buffer costs more than a small cell does.
    if (state.length > Buffer.poolSize) discard(state);
    this.byteLength += run.byteLength - before;
  }

  #runWithRoom(shard: number, window: number): CellBatchWriter {
    const open = listAt(this.#openRuns, window);
    let run = open[shard];
    if (!run || run.isFull) {
      run = open[shard] = new CellBatchWriter(window);
      listAt(this.#cells, shard).push(run);
      this.byteLength += RUN_OVERHEAD_BYTES;
    }
    return run;
  }

  #scatter(window: number, hashes: Hashes, saltLow: number, saltHigh: number): void {
    const { shards } = this.#layout;
    const pieces = listAt(this.#pieces, window);
    const expected = Math.ceil(hashes.length / 2 / shards);
    this.byteLength += hashes.byteLength;
    for (let i = 0; i < hashes.length; i += 2) {
      const low = hashes[i]! ^ saltLow;
      const high = hashes[i + 1]! ^ saltHigh;
      const shard = shardOfKey(low, high, shards);
      const piece = (pieces[shard] ??= new Piece(expected));
      piece.push(low, high);
      if (piece.count === PIECE_HASHES_MAX) {
        this.byteLength -= PIECE_HASHES_MAX * 8;
        this.#addCell(shard, window, NO_GROUP, piece.take());
      }
    }
  }
}

/** A list of hashes that grows. */
class Piece {
  count = 0;
  #words: Uint32Array;

  constructor(expected: number) {
    // With headroom, since a shard's share of the keys varies.
    this.#words = new Uint32Array(2 * Math.min(Math.ceil(expected * 1.25), PIECE_HASHES_MAX));
  }

  push(low: number, high: number): void {
    const at = 2 * this.count++;
    if (at === this.#words.length) {
      const larger = new Uint32Array(2 * at);
      larger.set(this.#words);
      this.#words = larger;
    }
    this.#words[at] = low;
    this.#words[at + 1] = high;
  }

  /** Empties the list. The result is good until the next push. */
  take(): Hashes {
    const hashes = this.#words.subarray(0, 2 * this.count);
    this.count = 0;
    return hashes;
  }
}
