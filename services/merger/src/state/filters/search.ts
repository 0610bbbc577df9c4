import { TimeSlice } from "@sketchd/async";
import type { Membership } from "@sketchd/core";
import { type Hashes, HashSet, sameHashRate, sumOfRates } from "@sketchd/sketch";
import type { FilterReader } from "./filter-reader.ts";
import type { HashList } from "./hash-list.ts";
import type { FilterHead } from "./head.ts";

/** An index of fewer hashes would take more memory than it saves time. */
const INDEXED_KEYS_MIN = 32;

/** One lookup of some keys, through any number of filters. */
export class Search {
  readonly #hashes: Hashes;
  readonly #present: Uint8Array;
  readonly #reader: FilterReader;
  readonly #slice = new TimeSlice();
  #errorRate = 0;
  #inverted: { readonly wanted: HashSet; readonly found: HashSet } | undefined;

  constructor(reader: FilterReader, hashes: Hashes) {
    this.#reader = reader;
    this.#hashes = hashes;
    this.#present = new Uint8Array(hashes.length / 2);
  }

  /** Resolves with how many hashes it had to walk because there was no memory to index them. */
  async visitUnsaved(lists: readonly HashList[]): Promise<number> {
    let unindexed = 0;
    for (const list of lists) list.hold();
    for (const list of lists) {
      const { length } = list;
      this.#errorRate = sumOfRates(this.#errorRate, sameHashRate(length));
      const index =
        length < Math.max(this.#present.length, INDEXED_KEYS_MIN)
          ? undefined
          : await list.indexed(this.#slice);
      index?.set.markPresent(this.#hashes, this.#present);
      if (index) unindexed += Math.max(length - index.length, 0);
      for (const part of list.parts(index?.length ?? 0, length)) {
        this.#walk(part);
        if (this.#slice.isOver) await this.#slice.next();
      }
      list.release();
    }
    return unindexed;
  }

  async visitStored(heads: readonly (FilterHead | undefined)[]): Promise<void> {
    const now = performance.now();
    for (const head of heads) {
      if (!head) continue;
      this.#markSparse(head.sparse);
      for (const layer of head.layers) {
        this.#errorRate = sumOfRates(this.#errorRate, layer.errorRate);
        if (!this.#reader.markCached(layer, this.#hashes, this.#present, now))
          await this.#reader.markPresent(layer, this.#hashes, this.#present);
        if (this.#slice.isOver) await this.#slice.next();
      }
      if (head.sparse.size > 0 && this.#slice.isOver) await this.#slice.next();
    }
  }

  finish(): Membership {
    this.#inverted?.found.markPresent(this.#hashes, this.#present);
    return { present: this.#present, errorRate: this.#errorRate };
  }

  #markSparse(set: HashSet): void {
    if (set.size === 0) return;
    this.#errorRate = sumOfRates(this.#errorRate, sameHashRate(set.size));
    if (4 * set.size < this.#present.length) this.#walk(set.toHashes());
    else set.markPresent(this.#hashes, this.#present);
  }

  /** Searches the wanted keys for each of a window's few hashes, so that many small windows don't each cost all the keys. */
  #walk(hashes: Hashes): void {
    const { wanted, found } = (this.#inverted ??= { wanted: HashSet.of(this.#hashes), found: new HashSet() });
    for (let at = 0; at < hashes.length; at += 2)
      if (wanted.has(hashes[at]!, hashes[at + 1]!)) found.add(hashes[at]!, hashes[at + 1]!);
  }
}
