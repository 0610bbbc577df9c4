import { memory } from "@sketchd/async";
import { LRUCache } from "lru-cache";

/** The entries are heap objects, and many belong to stale scopes, so a large budget is better spent on other caches. */
const BYTES_MAX = 112 * 2 ** 20;
/** The part of the caches' share that these entries keep when another cache wants it too. */
const KEPT_SHARE = 1 / 2;
const ENTRY_OVERHEAD_BYTES = 192;

/** The process's one cache of table contents: cells, totals, rankings and Redis keys of all shards compete in it. */
const entries = new LRUCache<string, object>({ maxSize: BYTES_MAX });
const account = memory.open("caches");
let scopes = 0;

function shrink(): void {
  const share = memory.shareOf("caches");
  const bytesMax = Math.min(Math.max(account.bytes + memory.spareBytes, share * KEPT_SHARE), 2 * share);
  while (entries.calculatedSize > bytesMax) entries.pop();
  account.bytes = entries.calculatedSize;
}

memory.addCache(shrink);

/** A namespace in the cache. To invalidate all its entries, replace it with a new one and let them age out. */
export class CacheScope<Value extends object> {
  readonly #prefix = `${scopes++} `;

  get(key: string): Value | undefined {
    return entries.get(this.#prefix + key) as Value | undefined;
  }

  set(key: string, value: Value, bytes: number): void {
    entries.set(this.#prefix + key, value, { size: ENTRY_OVERHEAD_BYTES + key.length + bytes });
    shrink();
    memory.shrinkCaches();
  }

  delete(key: string): void {
    if (entries.delete(this.#prefix + key)) account.bytes = entries.calculatedSize;
  }
}
