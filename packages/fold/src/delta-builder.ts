import {
  absentFieldsOf,
  absentInBoth,
  CellBatchWriter,
  discard,
  type GroupValues,
  type Layout,
  listAt,
  NO_EVENT_YET,
  NO_GROUP,
  shardOfKey,
  type Sketch,
  type SketchDelta,
} from "@sketchd/core";
import type { Hashes } from "@sketchd/sketch";

/** At 8 bytes per hash, or 9 per id, a cell with this many keys still fits in a delta. */
const CELL_HASHES_MAX = 32_768;

/** Collects one sketch's serialized cells, by shard, during a drain. */
export class DeltaBuilder {
  readonly #sketch: Sketch;
  readonly #layout: Layout;
  /** All the cell batches, by shard. */
  readonly #cells = new Map<number, CellBatchWriter[]>();
  /** For each window, the cell batch that is being filled for each shard. */
  readonly #openBatches = new Map<number, (CellBatchWriter | undefined)[]>();
  /** For a sketch that is sharded by key: the hashes that are not in a cell yet, by window and shard. */
  readonly #pendingHashes = new Map<number, (HashList | undefined)[]>();
  #absentFields = NO_EVENT_YET;

  constructor(sketch: Sketch, layout: Layout) {
    this.#sketch = sketch;
    this.#layout = layout;
  }

  /** Call once for each new group, before its hashes are added. */
  noteGroup(values: GroupValues): void {
    if (this.#absentFields !== 0)
      this.#absentFields = absentInBoth(this.#absentFields, absentFieldsOf(values));
  }

  /** Adds a group's hashes in a window, given the halves of its `hashGroup`. May modify `hashes`, but keeps no view. */
  add(window: number, group: string, groupLow: number, groupHigh: number, hashes: Hashes): void {
    const { type } = this.#sketch;
    if (type.storage.shardBy === "key") return this.#addByKey(window, hashes, groupLow, groupHigh);
    const shard = shardOfKey(groupLow, groupHigh, this.#layout.shards);
    const cellWords = 2 * CELL_HASHES_MAX;
    if (!type.storage.split || hashes.length <= cellWords) return this.#addCell(shard, window, group, hashes);
    for (let at = 0; at < hashes.length; at += cellWords)
      this.#addCell(shard, window, group, hashes.subarray(at, at + cellWords));
  }

  drainTo(deltas: Map<number, SketchDelta[]>): void {
    for (const [window, lists] of this.#pendingHashes) {
      lists.forEach((list, shard) => {
        const hashes = list!.take();
        if (hashes.length > 0) this.#addCell(shard, window, NO_GROUP, hashes);
        discard(hashes);
      });
    }
    for (const [shard, writers] of this.#cells) {
      const cells = writers.map((writer) => writer.finish());
      const absentFields = this.#absentFields || undefined;
      listAt(deltas, shard).push({ id: this.#sketch.id, type: this.#sketch.type.name, cells, absentFields });
    }
    this.#pendingHashes.clear();
    this.#cells.clear();
    this.#openBatches.clear();
  }

  #addCell(shard: number, window: number, group: string, hashes: Hashes): void {
    const batch = this.#batchWithRoom(shard, window);
    const state = this.#sketch.type.fold(this.#sketch, this.#layout, hashes);
    batch.add(group, state);
    // Skip small cells: getting a view's buffer costs more than building such a cell.
    if (state.length > Buffer.poolSize) discard(state);
  }

  #batchWithRoom(shard: number, window: number): CellBatchWriter {
    const open = listAt(this.#openBatches, window);
    let batch = open[shard];
    if (!batch || batch.isFull) {
      batch = open[shard] = new CellBatchWriter(window);
      listAt(this.#cells, shard).push(batch);
    }
    return batch;
  }

  #addByKey(window: number, hashes: Hashes, saltLow: number, saltHigh: number): void {
    const { shards } = this.#layout;
    const lists = listAt(this.#pendingHashes, window);
    const expected = Math.ceil(hashes.length / 2 / shards);
    for (let i = 0; i < hashes.length; i += 2) {
      const low = hashes[i]! ^ saltLow;
      const high = hashes[i + 1]! ^ saltHigh;
      const shard = shardOfKey(low, high, shards);
      const list = (lists[shard] ??= new HashList(expected));
      list.push(low, high);
      if (list.count === CELL_HASHES_MAX) this.#addCell(shard, window, NO_GROUP, list.take());
    }
  }
}

/** A growable list of hashes. */
class HashList {
  count = 0;
  #words: Uint32Array;

  constructor(expected: number) {
    // Leave headroom, since a shard's share of the keys varies.
    this.#words = new Uint32Array(2 * Math.min(Math.ceil(expected * 1.25), CELL_HASHES_MAX));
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

  /** Empties the list, and returns its hashes. They are valid until the next push. */
  take(): Hashes {
    const hashes = this.#words.subarray(0, 2 * this.count);
    this.count = 0;
    return hashes;
  }
}
