import { LRUCache } from "lru-cache";

const BUDGET_BYTES = 112 * 2 ** 20;
const ENTRY_OVERHEAD_BYTES = 128;

/** The process's one cache of table contents: cells, totals, rankings and Redis keys of all shards compete in it. */
const entries = new LRUCache<string, object>({ maxSize: BUDGET_BYTES });
let scopes = 0;

/** A namespace in the cache. To invalidate all its entries, replace it with a new one and let them age out. */
export class CacheScope<Value extends object> {
  readonly #prefix = `${scopes++} `;

  get(key: string): Value | undefined {
    return entries.get(this.#prefix + key) as Value | undefined;
  }

  set(key: string, value: Value, bytes: number): void {
    entries.set(this.#prefix + key, value, { size: ENTRY_OVERHEAD_BYTES + key.length + bytes });
  }

  delete(key: string): void {
    entries.delete(this.#prefix + key);
  }
}
