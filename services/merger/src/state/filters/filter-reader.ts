import { ignoreUnavailable, Mutex, Semaphore } from "@sketchd/async";
import { discard, type Rows } from "@sketchd/core";
import { type Hashes, Layer, markPresentInPages, PAGED_KEYS_MAX, readBloom } from "@sketchd/sketch";
import { CacheScope } from "../cache.ts";
import { type FilterKeys, layerKey, pageKey, rowsUnder } from "../rows.ts";
import { decodeHead, type FilterHead, memoryOf, type StoredLayer } from "./head.ts";
import { LayerCache } from "./layer-cache.ts";

/** Each search of pages holds a few megabytes, so a process runs only as many as LevelDB has threads. */
const pageSearches = new Semaphore(4);
const backgroundLoads = new Mutex();

/** Reads the filters of one sketch, or of the Redis keys, in one shard: from memory if they fit, and else from disk. */
export class FilterReader {
  readonly layers = new LayerCache();
  readonly #table: Rows;
  readonly #heads = new CacheScope<{ head: FilterHead | undefined }>();
  /** Counts the calls of `forget`, since a head that was read before one may be stale. */
  #generation = 0;

  constructor(table: Rows) {
    this.#table = table;
  }

  /** The heads as they were committed. A filter that was never stored has none. */
  async heads(filters: readonly FilterKeys[]): Promise<(FilterHead | undefined)[]> {
    const entries = filters.map(({ head }) => this.#heads.get(head));
    const missing = [...filters.keys()].filter((index) => !entries[index]);
    const generation = this.#generation;
    const rows =
      missing.length > 0 ? await this.#table.get(missing.map((index) => filters[index]!.head)) : [];
    for (const [at, index] of missing.entries()) {
      const keys = filters[index]!;
      const head = rows[at] && decodeHead(keys, rows[at]);
      entries[index] = { head };
      if (generation === this.#generation)
        this.#heads.set(keys.head, entries[index], head ? memoryOf(head) : 0);
    }
    return entries.map((entry) => entry!.head);
  }

  /** Call once a change to a filter's head is committed. */
  forget({ head }: FilterKeys): void {
    this.#generation++;
    this.#heads.delete(head);
  }

  /** Searches a layer if it is in memory, and says whether it was. */
  markCached(stored: StoredLayer, hashes: Hashes, present: Uint8Array, now = performance.now()): boolean {
    const layer = this.layers.get(stored, now);
    layer?.markPresent(hashes, 0, present.length, present);
    return layer !== undefined;
  }

  /** The stored bits of some of a layer's pages. A page with no set bit has none. */
  async pages({ key }: StoredLayer, pages: readonly number[]): Promise<(Uint8Array | undefined)[]> {
    const rows = await this.#table.get(pages.map((page) => pageKey(key, page)));
    return rows.map((row) => row && readBloom(row).layers[0]!.bits);
  }

  /** Searches a layer on disk. */
  async markPaged(stored: StoredLayer, hashes: Hashes, present: Uint8Array): Promise<void> {
    const read = (pages: readonly number[]): Promise<(Uint8Array | undefined)[]> => this.pages(stored, pages);
    for (let first = 0; first < present.length; first += PAGED_KEYS_MAX) {
      const end = first + PAGED_KEYS_MAX;
      await pageSearches.runExclusive(() =>
        markPresentInPages(stored, hashes.subarray(2 * first, 2 * end), present.subarray(first, end), read),
      );
    }
  }

  /** Searches a layer wherever it is. If it is on disk and there is room, later searches find it in memory. */
  async markPresent(stored: StoredLayer, hashes: Hashes, present: Uint8Array): Promise<void> {
    if (this.markCached(stored, hashes, present)) return;
    const keep = this.layers.reserve(stored);
    if (keep) void backgroundLoads.runExclusive(() => this.#loadInto(stored, keep));
    await this.markPaged(stored, hashes, present);
  }

  /** Reads a whole layer. A concurrent checkpoint may have added bits to it. */
  async load(stored: StoredLayer): Promise<Layer> {
    const layer = new Layer(stored);
    if (stored.setBits === 0) return layer;
    for await (const page of this.#table.range(...rowsUnder(stored.key))) {
      for (const [, row] of page) {
        layer.or(readBloom(row).layers[0]!);
        discard(row);
      }
    }
    return layer;
  }

  /** Caches a layer that is being stored, if there is room, and else frees it. */
  offer(stored: StoredLayer, layer: Layer): void {
    const keep = this.layers.reserve(stored);
    if (keep) keep(layer);
    else discard(layer.bits);
  }

  /** Frees the layers of a filter that has expired or was deleted. */
  evict(keys: FilterKeys, layers: number): void {
    for (let index = 0; index < layers; index++) this.layers.delete(layerKey(keys, index));
  }

  close(): void {
    this.layers.close();
  }

  async #loadInto(stored: StoredLayer, keep: (layer: Layer) => void): Promise<void> {
    if (!this.layers.has(stored.key)) return;
    const layer = await this.load(stored).catch(ignoreUnavailable);
    // A writer takes a cached layer for the stored one, so a layer that changed during the read is not kept.
    if (layer?.setBits === stored.setBits) keep(layer);
    else this.layers.delete(stored.key);
  }
}
