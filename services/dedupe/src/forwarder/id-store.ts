import { type Entry, type Rows, SketchdError, START_ANOTHER_STAGE } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { BlockIndex } from "../ids/block-index.ts";
import { FingerprintTable } from "../ids/fingerprint-table.ts";
import { IdList, viewOf } from "../ids/id-list.ts";
import { blockKey } from "./row-keys.ts";

/** A generation spans this share of the time that ids are kept, so they outlive `within` by about as much. */
const SPAN_SHARE = 1 / 8;
/** The blocks for a fetch of small copies are many times its size, so they are read only so many at a time. */
const BLOCKS_PER_READ = 512;

/** Ids expire by two clocks. By record time alone, one current record in a replay of old ones would expire them all. */
interface Clocks {
  readonly recordTime: number;
  /** Wall-clock time as the routed topic stamped it, so that replaying a shard's partition gives the same result. */
  readonly appendTime: number;
}

interface Generation {
  readonly stored: pb.Generation;
  /** The index numbers the blocks of all generations together. This is its number for the generation's first. */
  readonly firstBlock: number;
}

/**
 * The ids that one shard has forwarded. They are stored whole, in blocks that never change, and the blocks in
 * generations that expire oldest first. The index in memory only says which blocks to read: they decide what is a copy.
 */
export class IdStore {
  readonly #table: Rows;
  readonly #withinMs: number;
  readonly #index: BlockIndex;
  /** Oldest first. The last takes new ids. */
  readonly #generations: Generation[] = [];
  #nextBlock = 0;

  private constructor(table: Rows, withinMs: number) {
    this.#table = table;
    this.#withinMs = withinMs;
    this.#index = new BlockIndex(withinMs);
  }

  static async restore(
    table: Rows,
    withinMs: number,
    generations: readonly pb.Generation.$Properties[],
    signal: AbortSignal,
  ): Promise<IdStore> {
    const store = new IdStore(table, withinMs);
    const held = generations.reduce((sum, { ids }) => sum + (ids ?? 0), 0);
    for (const each of generations) {
      const { number } = store.#open(each).stored;
      for await (const page of table.range(blockKey(number, 0), blockKey(number + 1, 0))) {
        // This leaves the index incomplete, which is harmless because the shard is stopping.
        if (signal.aborted) break;
        for (const [key, block] of page) {
          if (key !== store.#keyOf(store.#nextBlock)) throw store.#missing(store.#nextBlock);
          const ids = IdList.ofBlock(block);
          store.#index.add(store.#nextBlock++, ids, 0, ids.length, held);
        }
      }
    }
    if (generations.length === 0) store.#open({});
    return store;
  }

  get stored(): pb.Generation[] {
    return this.#generations.map(({ stored }) => stored);
  }

  get count(): number {
    return this.stored.reduce((sum, { ids }) => sum + ids, 0);
  }

  get indexBytes(): number {
    return this.#index.byteLength;
  }

  /** The blocks before this key have expired. */
  get firstKey(): string {
    return blockKey(this.#generations[0]!.stored.number, 0);
  }

  /** Marks the entries whose id is within `within` of a stored one, or of an earlier entry that has no mark. */
  async markCopies(ids: IdList): Promise<Uint8Array> {
    const isCopy = new Uint8Array(ids.length);
    const candidates = [...this.#index.candidates(ids)];
    while (candidates.length > 0) {
      const some = candidates.splice(-BLOCKS_PER_READ);
      const blocks = await this.#table.get(some.map(([block]) => this.#keyOf(block)));
      for (const [at, [number, indexes]] of some.entries()) {
        if (!blocks[at]) throw this.#missing(number);
        const block = viewOf(blocks[at]);
        for (const index of indexes) if (ids.isCopyIn(index, block, this.#withinMs)) isCopy[index] = 1;
      }
    }
    this.#markRepeats(ids, isCopy);
    return isCopy;
  }

  /** Keeps the ids for `within` from `keptFrom` on both clocks, and returns the rows to commit, which view the list. */
  add(ids: IdList, keptFrom: Clocks): Entry[] {
    if (ids.length === 0) return [];
    const { stored } = this.#generationFor(keptFrom.recordTime);
    if (stored.ids === 0) stored.firstTime = keptFrom.recordTime;
    stored.maxTime = Math.max(stored.maxTime, keptFrom.recordTime);
    stored.appendedAt = Math.max(stored.appendedAt, keptFrom.appendTime);
    stored.ids += ids.length;
    const held = this.count;
    return Array.from(ids.blocks(), ({ from, to, bytes }) => {
      this.#index.add(this.#nextBlock, ids, from, to, held);
      return [this.#keyOf(this.#nextBlock++), bytes];
    });
  }

  /** Drops the generations that are older than `within` on both clocks. The forwarder deletes their rows later. */
  expire({ recordTime, appendTime }: Clocks): void {
    // Format 1 stored no append times. The current one is safe to use, since the true ones can only be earlier.
    for (const stored of this.stored) stored.appendedAt ||= appendTime;
    for (;;) {
      const { stored } = this.#generations[0]!;
      if (stored.ids === 0 || stored.maxTime + this.#withinMs * (1 + SPAN_SHARE) >= recordTime) return;
      if (stored.appendedAt + this.#withinMs >= appendTime) return;
      if (this.#generations.length === 1) this.#open({ number: stored.number + 1 });
      this.#generations.shift();
      this.#index.expireBefore(this.#generations[0]!.firstBlock);
    }
  }

  #markRepeats(ids: IdList, isCopy: Uint8Array): void {
    const firsts = new FingerprintTable(2 * ids.length, ids.length, this.#withinMs);
    const compare = (index: number, first: number): void => {
      if (ids.isCopyOf(index, first, this.#withinMs)) isCopy[index] = 1;
    };
    for (let index = 0; index < ids.length; index++) {
      if (!isCopy[index]) firsts.find(ids, index, index + 1, compare);
      if (!isCopy[index]) firsts.add(ids, index, index);
    }
  }

  #keyOf(block: number): string {
    const { stored, firstBlock } = this.#generations.findLast(({ firstBlock }) => firstBlock <= block)!;
    return blockKey(stored.number, block - firstBlock);
  }

  #missing(block: number): SketchdError {
    const problem = `the state of a dedupe shard lacks the block of ids ${this.#keyOf(block)}`;
    return new SketchdError("unreadable", `${problem}, so ${START_ANOTHER_STAGE}`);
  }

  /** The generation for new ids. While a slow input blocks expiry, generations get longer, so that they stay few. */
  #generationFor(time: number): Generation {
    const last = this.#generations.at(-1)!;
    const { number, ids, firstTime } = last.stored;
    if (ids === 0) return last;
    const times = this.stored.map(({ maxTime }) => maxTime);
    const spanMs = Math.max(...times) - Math.min(...times);
    if (time - firstTime < Math.max(this.#withinMs, spanMs) * SPAN_SHARE) return last;
    return this.#open({ number: number + 1 });
  }

  #open(stored: pb.Generation.$Properties): Generation {
    this.#generations.push({ stored: new pb.Generation(stored), firstBlock: this.#nextBlock });
    return this.#generations.at(-1)!;
  }
}
