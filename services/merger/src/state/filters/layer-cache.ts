// The Bloom layers that are in memory. Every lookup visits all layers of its filter in turn, so evicting the least
// recently used one would evict each just before its use. A layer therefore displaces only layers that are idle.
import { memory } from "@sketchd/async";
import { discard } from "@sketchd/core";
import type { Layer } from "@sketchd/sketch";
import { bytesOfLayers, type StoredLayer } from "./head.ts";

const IDLE_MS = 60_000;
const ENTRY_OVERHEAD_BYTES = 800;

interface Entry {
  readonly cache: LayerCache;
  readonly key: string;
  /** The version of the layer, since each change sets more bits. */
  readonly setBits: number;
  readonly bytes: number;
  /** Unset while it is being read. */
  layer?: Layer;
  usedAt: number;
}

/** The entries of all shards, in the order in which they came. */
const entries = new Set<Entry>();
const account = memory.open("caches");
let searchedAt = -Infinity;

memory.addCache(() => {
  for (const { cache, key } of entries) {
    if (memory.spareBytes >= 0) return;
    cache.delete(key);
  }
});

/** Leaves the cache of rows, which has the filters' heads, half of what caches always get. */
function fits(bytes: number): boolean {
  return memory.spareBytes - memory.shareOf("caches") / 2 >= bytes;
}

function makeRoom(bytes: number): boolean {
  const now = performance.now();
  // Each lookup of a filter that doesn't fit comes here, so few of them search.
  if (fits(bytes) || now - searchedAt < IDLE_MS / 60) return fits(bytes);
  for (const { cache, key, usedAt } of entries) {
    if (now - usedAt > IDLE_MS) cache.delete(key);
    if (fits(bytes)) return true;
  }
  searchedAt = now;
  return false;
}

/** One shard's layers in memory. An evicted layer is freed at once, so none may be kept across an `await`. */
export class LayerCache {
  bytes = 0;
  readonly #entries = new Map<string, Entry>();
  #isClosed = false;

  get({ key, setBits }: StoredLayer, now: number): Layer | undefined {
    const entry = this.#entries.get(key);
    if (entry?.setBits !== setBits) return undefined;
    entry.usedAt = now;
    return entry.layer;
  }

  /** Removes a layer, and hands it to the caller. */
  take(stored: StoredLayer): Layer | undefined {
    const layer = this.get(stored, 0);
    if (layer) this.#entries.get(stored.key)!.layer = undefined;
    this.delete(stored.key);
    return layer;
  }

  /**
   * Reserves room for a layer, unless there is none, or the cache has this version or a later one. Returns the function
   * that takes the layer once it is read. That frees it if the room has been taken back meanwhile.
   */
  reserve(stored: StoredLayer): ((layer: Layer) => void) | undefined {
    const { key, setBits } = stored;
    if (this.#isClosed || (this.#entries.get(key)?.setBits ?? -1) >= setBits) return undefined;
    this.delete(key);
    const bytes = ENTRY_OVERHEAD_BYTES + bytesOfLayers([stored]);
    if (!makeRoom(bytes)) return undefined;
    const entry: Entry = { cache: this, key, setBits, bytes, usedAt: performance.now() };
    this.#entries.set(key, entry);
    entries.add(entry);
    this.bytes += bytes;
    account.bytes += bytes;
    return (layer) => {
      if (entries.has(entry)) entry.layer = layer;
      else discard(layer.bits);
    };
  }

  has(key: string): boolean {
    return this.#entries.has(key);
  }

  delete(key: string): void {
    const entry = this.#entries.get(key);
    if (!entry) return;
    this.#entries.delete(key);
    entries.delete(entry);
    if (entry.layer) discard(entry.layer.bits);
    this.bytes -= entry.bytes;
    account.bytes -= entry.bytes;
  }

  /** Frees all layers, and takes no more. */
  close(): void {
    this.#isClosed = true;
    for (const key of this.#entries.keys()) this.delete(key);
  }
}
