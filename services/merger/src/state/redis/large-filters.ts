// A filter's new items are stored whole in its key's row, atomically with the batch's sequence number. Once there are
// many, the checkpoint goes on to move them into pages. That step is idempotent, so it may be committed in parts.
import { randomBytes } from "node:crypto";
import type { Change, Rows } from "@sketchd/core";
import { Bloom, type Hashes } from "@sketchd/sketch";
import type { Commit } from "../dirty.ts";
import { FilterReader } from "../filters/filter-reader.ts";
import { bytesOfLayers, decodeHead, openLayerBytes } from "../filters/head.ts";
import { Search } from "../filters/search.ts";
import { moveIntoPages } from "../filters/whole-filters.ts";
import { redisRows, rowsUnder } from "../rows.ts";
import { type BloomValue, type FilterPages, FORMAT1_LINEAGE, type PagedPart } from "./commands.ts";

/** A filter's row holds about as much as its smallest layer would. */
const ROW_BYTES_MAX = 16 * 1024;

/** The items that one checkpoint moves into one filter's pages. */
export interface Move {
  readonly pages: FilterPages;
  readonly bytes: Uint8Array;
}

export function outgrowsRow({ sketch }: BloomValue): boolean {
  return sketch.byteLength > ROW_BYTES_MAX;
}

/** Call once the filter's sketch has been encoded for its row. Later items go to a new sketch. */
export function startMove(value: BloomValue, bytes: Uint8Array): Move {
  const pages = (value.pages ??= { id: randomBytes(8).toString("hex"), openLayerBytes: 0 });
  pages.moving = value.sketch;
  value.sketch = new Bloom(value.filter);
  return { pages, bytes };
}

/** The pages of one shard's large filters. */
export class LargeFilters {
  readonly #table: Rows;
  readonly #reader: FilterReader;

  constructor(table: Rows) {
    this.#table = table;
    this.#reader = new FilterReader(table);
  }

  get residentBytes(): number {
    return this.#reader.layers.bytes;
  }

  /** Gives each command's part, from one search for all their hashes. */
  async search(pages: FilterPages, commands: readonly Hashes[]): Promise<PagedPart[]> {
    // It is read before the pages, to which its items may have moved by then.
    const { moving } = pages;
    const hashes = new Uint32Array(commands.reduce((sum, { length }) => sum + length, 0));
    const starts: number[] = [];
    let end = 0;
    for (const each of commands) {
      starts.push(end / 2);
      hashes.set(each, end);
      end += each.length;
    }
    const search = new Search(this.#reader, hashes);
    const heads = await this.#reader.heads([redisRows.filter(pages.id)]);
    if (hashes.length > 0) await search.visitStored(heads);
    const { present } = search.finish();
    moving?.markPresent(hashes, present);
    const { layers = [], sparse } = heads[0] ?? {};
    pages.openLayerBytes = openLayerBytes(layers);
    const bytes = bytesOfLayers(layers) + (sparse?.byteLength ?? 0) + (moving?.byteLength ?? 0);
    return starts.map((start, at) => ({
      present: present.subarray(start, starts[at + 1]),
      bytes,
      layers: layers.length,
    }));
  }

  /** Finishes the moves of a checkpoint, and deletes the pages of the filters that are gone. */
  async rearrange(moves: readonly Move[], commit: Commit): Promise<void> {
    const filters = moves.map(({ pages, bytes }) => ({ keys: redisRows.filter(pages.id), bytes }));
    await moveIntoPages(filters, FORMAT1_LINEAGE, this.#reader, commit);
    for (const { pages } of moves) pages.moving = undefined;
    await commit(this.#tombstones());
  }

  close(): void {
    this.#reader.close();
  }

  /** Each filter's marker goes last, so that the next checkpoint finishes a deletion that a crash cut short. */
  async *#tombstones(): AsyncGenerator<Change[]> {
    for await (const markers of this.#table.range(...redisRows.unusedFilters)) {
      for (const [marker] of markers) {
        const keys = redisRows.filter(redisRows.readUnusedFilter(marker));
        for await (const rows of this.#table.range(...rowsUnder(keys.head))) {
          const [key, row] = rows[0]!;
          if (key === keys.head) this.#reader.evict(keys, decodeHead(keys, row).layers.length);
          yield rows.map(([each]) => [each, undefined]);
        }
        yield [[marker, undefined]];
      }
    }
  }
}
