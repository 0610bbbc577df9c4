// The two ways in which a layer's pages change: keys are added to it, or another region's copy of it is ORed in.
import { listAt } from "@sketchd/core";
import {
  BLOCK_BYTES,
  countBits,
  type Hashes,
  type Layer,
  type LayerShape,
  type LayerSlice,
  orBits,
  PAGE_BLOCKS,
} from "@sketchd/sketch";
import { pagesOf } from "../pages.ts";
import type { StoredLayer } from "./head.ts";

const PAGE_BYTES = PAGE_BLOCKS * BLOCK_BYTES;
const PAGES_PER_READ = 128;

export interface ChangedPage {
  readonly page: number;
  readonly slice: LayerSlice;
  /** How many more bits it has than the stored page. */
  readonly newBits: number;
}

function changedPage(
  { lineage, level, blocks, blocksPerKey }: LayerShape,
  page: number,
  bits: Uint8Array,
  newBits: number,
): ChangedPage {
  return {
    page,
    newBits,
    slice: { lineage, level, blocks, blocksPerKey, firstBlock: page * PAGE_BLOCKS, bits },
  };
}

/** A layer that is in memory to take keys. Bits are never cleared, so a page has changed if it has more of them. */
export class OpenLayer {
  readonly stored: StoredLayer;
  readonly layer: Layer;
  readonly #setBitsMax: number;
  readonly #storedBits: Uint32Array;

  constructor(stored: StoredLayer, layer: Layer, setBitsMax: number) {
    // Writing its pages back would clear the missing bits, and the filter would deny keys.
    if (layer.setBits !== stored.setBits) throw new Error(`the pages of ${stored.key} don't match its head`);
    this.stored = stored;
    this.layer = layer;
    this.#setBitsMax = setBitsMax;
    this.#storedBits = new Uint32Array(Math.ceil(stored.blocks / PAGE_BLOCKS));
    if (layer.setBits > 0)
      this.#storedBits = this.#storedBits.map((_, page) => countBits(this.#bitsOf(page)));
  }

  get isFull(): boolean {
    return this.layer.setBits >= this.#setBitsMax;
  }

  add(hashes: Hashes, start: number, end: number, isHeld: Uint8Array): number {
    return this.layer.add(hashes, start, end, isHeld, this.#setBitsMax);
  }

  *changedPages(): Generator<ChangedPage> {
    if (this.layer.setBits === this.stored.setBits) return;
    for (const [page, storedBits] of this.#storedBits.entries()) {
      const bits = this.#bitsOf(page);
      const newBits = countBits(bits) - storedBits;
      if (newBits > 0) yield changedPage(this.stored, page, bits, newBits);
    }
  }

  #bitsOf(page: number): Uint8Array {
    return this.layer.bits.subarray(page * PAGE_BYTES, (page + 1) * PAGE_BYTES);
  }
}

/** The pages that these slices add bits to. The slices may overlap, and may start and end within pages. */
export async function* unionOfPages(
  layer: LayerShape,
  slices: readonly LayerSlice[],
  read: (pages: readonly number[]) => Promise<readonly (Uint8Array | undefined)[]>,
): AsyncGenerator<ChangedPage[]> {
  const slicesByPage = new Map<number, LayerSlice[]>();
  for (const slice of slices) {
    const end = slice.firstBlock * BLOCK_BYTES + slice.bits.length;
    for (let page = Math.floor(slice.firstBlock / PAGE_BLOCKS); page * PAGE_BYTES < end; page++)
      listAt(slicesByPage, page).push(slice);
  }
  for (const pages of pagesOf(slicesByPage.keys(), PAGES_PER_READ)) {
    const stored = await read(pages);
    yield pages.flatMap((page, index) => {
      const start = page * PAGE_BYTES;
      const bits = stored[index] ?? new Uint8Array(Math.min(PAGE_BYTES, layer.blocks * BLOCK_BYTES - start));
      const storedBits = countBits(bits);
      for (const slice of slicesByPage.get(page)!) {
        const offset = slice.firstBlock * BLOCK_BYTES - start;
        const theirs = slice.bits.subarray(Math.max(-offset, 0), bits.length - offset);
        orBits(bits.subarray(Math.max(offset, 0)).subarray(0, theirs.length), theirs);
      }
      const newBits = countBits(bits) - storedBits;
      return newBits > 0 ? changedPage(layer, page, bits, newBits) : [];
    });
  }
}
