// Looks keys up in a layer that is not in memory, by reading only the pages that hold their blocks.
import { discard } from "../discard.ts";
import type { Hashes } from "../hash.ts";
import { findBlockProbes, PROBE_WORDS } from "../kernel.ts";
import { BATCH_KEYS, type LayerShape, seedOf } from "./layer.ts";
import { BLOCK_BYTES } from "./sizing.ts";

/** A page has 8 KiB. Stored rows depend on it. */
export const PAGE_BLOCKS = 128;
const PAGE_WORDS = (PAGE_BLOCKS * BLOCK_BYTES) / 4;
/** A key's number and its page's number share 32 bits, since the largest layer has 2^15 pages. */
const KEY_BITS = 17;
export const PAGED_KEYS_MAX = 2 ** KEY_BITS;
const PAGES_PER_READ = 128;

/** Gives the bits of each of these pages, or nothing for a page with no set bit. Their memory is freed after use. */
type ReadPages = (pages: readonly number[]) => Promise<readonly (Uint8Array | undefined)[]>;

/** Like `Layer.markPresent`, for at most PAGED_KEYS_MAX keys. Few absent keys get past their first block, and so read one page. */
export async function markPresentInPages(
  layer: LayerShape,
  hashes: Hashes,
  present: Uint8Array,
  read: ReadPages,
): Promise<void> {
  let keys: number[] = [];
  for (let key = 0; key < present.length; key++) if (present[key] === 0) keys.push(key);
  for (let round = 0; round < layer.blocksPerKey && keys.length > 0; round++)
    keys = await keysThatPass(keys, probesOf(layer, hashes, keys, round), read);
  for (const key of keys) present[key] = 1;
}

/** The probe that each key makes in this round, which is its block with that number. */
function probesOf(layer: LayerShape, hashes: Hashes, keys: readonly number[], round: number): Int32Array {
  const seeded = { blocks: layer.blocks, seed: seedOf(layer) };
  const probes = new Int32Array(keys.length * PROBE_WORDS);
  const batch = new Uint32Array(2 * Math.min(keys.length, BATCH_KEYS));
  for (let first = 0; first < keys.length; first += BATCH_KEYS) {
    const count = Math.min(BATCH_KEYS, keys.length - first);
    for (let at = 0; at < 2 * count; at++) batch[at] = hashes[2 * keys[first + (at >> 1)]! + (at & 1)]!;
    const all = findBlockProbes(batch, 0, count, seeded, round + 1);
    for (let at = 0; at < count; at++) {
      const from = (at * (round + 1) + round) * PROBE_WORDS;
      for (let word = 0; word < PROBE_WORDS; word++)
        probes[(first + at) * PROBE_WORDS + word] = all[from + word]!;
    }
  }
  return probes;
}

async function keysThatPass(keys: readonly number[], probes: Int32Array, read: ReadPages): Promise<number[]> {
  const byPage = new Uint32Array(keys.length);
  for (let at = 0; at < keys.length; at++)
    byPage[at] = ((probes[at * PROBE_WORDS]! / PAGE_WORDS) << KEY_BITS) | at;
  byPage.sort();

  const passed: number[] = [];
  for (let end = 0; end < byPage.length;) {
    const pages: number[] = [];
    const starts: number[] = [];
    while (end < byPage.length && pages.length < PAGES_PER_READ) {
      const page = byPage[end]! >>> KEY_BITS;
      pages.push(page);
      starts.push(end);
      while (end < byPage.length && byPage[end]! >>> KEY_BITS === page) end++;
    }
    starts.push(end);
    for (const [index, bits] of (await read(pages)).entries()) {
      if (!bits) continue;
      for (let next = starts[index]!; next < starts[index + 1]!; next++) {
        const at = byPage[next]! & (PAGED_KEYS_MAX - 1);
        if (pageHas(bits, probes, at * PROBE_WORDS)) passed.push(keys[at]!);
      }
      discard(bits);
    }
  }
  return passed;
}

/** Reads bytes, since a page within a row is not aligned. layer.ts shows the layout of a block. */
function pageHas(bits: Uint8Array, probes: Int32Array, probe: number): boolean {
  const block = 4 * (probes[probe]! % PAGE_WORDS);
  for (let lane = 0; lane < 8; lane++) {
    const pick = probes[probe + 1 + (lane >> 2)]! >> (8 * (lane & 3));
    if (((bits[block + 8 * lane + ((pick >> 3) & 7)]! >> (pick & 7)) & 1) === 0) return false;
  }
  return true;
}
