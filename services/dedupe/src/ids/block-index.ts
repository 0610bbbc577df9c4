import { listAt } from "@sketchd/core";
import { FingerprintTable } from "./fingerprint-table.ts";
import type { IdList } from "./id-list.ts";

const CAPACITY_MIN = 65_536;
/** A new segment has room for this share of the ids held. More wastes memory, and less makes more segments to search. */
const CAPACITY_SHARE = 1 / 2;
/** This leaves a fingerprint at least 12 bits, so a segment gives one new id in about 1,000 a needless read at most. */
const BLOCKS_MAX = 2 ** 19;

/** The index of some consecutive blocks. Its table's values count from `firstBlock`. */
interface Segment {
  readonly table: FingerprintTable;
  readonly capacity: number;
  readonly firstBlock: number;
  lastBlock: number;
}

/**
 * Finds the blocks that may hold an id. A slot has too little of an id's hash to be moved to a larger table, so the
 * index grows by segments, and frees a segment once its last block has expired.
 */
export class BlockIndex {
  readonly #withinMs: number;
  /** Oldest first. */
  #segments: Segment[] = [];
  /** The blocks before this one have expired. */
  #firstBlock = 0;

  constructor(withinMs: number) {
    this.#withinMs = withinMs;
  }

  get byteLength(): number {
    return this.#segments.reduce((sum, { table }) => sum + table.byteLength, 0);
  }

  /** Notes that the entries [from, to) are in `block`. Blocks must be numbered one after the other. */
  add(block: number, ids: IdList, from: number, to: number, idsHeld: number): void {
    for (let index = from; index < to;) {
      const segment = this.#segmentFor(block, idsHeld);
      const { table, capacity, firstBlock } = segment;
      for (; index < to && table.count < capacity; index++) table.add(ids, index, block - firstBlock);
      segment.lastBlock = block;
    }
  }

  /** For each block that some of these entries may be copies from, the indexes of those entries. */
  candidates(ids: IdList): Map<number, number[]> {
    const byBlock = new Map<number, number[]>();
    for (const { table, firstBlock } of this.#segments) {
      table.find(ids, 0, ids.length, (index, value) => {
        if (firstBlock + value >= this.#firstBlock) listAt(byBlock, firstBlock + value).push(index);
      });
    }
    return byBlock;
  }

  expireBefore(block: number): void {
    this.#firstBlock = block;
    this.#segments = this.#segments.filter(({ lastBlock }) => lastBlock >= block);
  }

  #segmentFor(block: number, idsHeld: number): Segment {
    const last = this.#segments.at(-1);
    // A segment that has begun to expire takes no more ids, or a trickle would keep a burst's large segment for ever.
    const isOpen = last && last.firstBlock >= this.#firstBlock && block - last.firstBlock < BLOCKS_MAX;
    if (isOpen && last.table.count < last.capacity) return last;
    // Where blocks have few ids, a segment runs out of block numbers first, and more slots would stay empty.
    const useful = Math.min(idsHeld * CAPACITY_SHARE, 2 * (last?.table.count ?? Infinity));
    const capacity = Math.max(Math.ceil(useful), CAPACITY_MIN);
    const table = new FingerprintTable(capacity, Math.min(capacity, BLOCKS_MAX), this.#withinMs);
    this.#segments.push({ table, capacity, firstBlock: block, lastBlock: block });
    return this.#segments.at(-1)!;
  }
}
