// Reads a table through a cache, and asks a Bloom filter before the database, so that requests for rows that
// don't exist can't pile up on it. Neither the filter nor the cache ever makes it deny a row that does.
import { randomUUID } from "node:crypto";
import type { Redis } from "ioredis";
import type { Pool } from "pg";
import type { Filter } from "./filter.ts";

export interface Product {
  readonly id: string;
  readonly name: string;
}

const TTL_SECONDS = { row: 600, miss: 60 };
const LOAD_PAGE_ROWS = 50_000;
/** The cache entry for a row that doesn't exist. */
const MISS = "null";
/** The prefix of a marker, the cache entry for a row that is being inserted. The rest identifies the writer. */
const WRITING = "writing ";
/** If the key still holds the marker, this Lua script restores the key's previous entry, or deletes the key. */
const UNMARK = `
  if redis.call("GET", KEYS[1]) ~= ARGV[1] then return end
  if ARGV[2] == "" then redis.call("DEL", KEYS[1]) else redis.call("SET", KEYS[1], ARGV[2], "EX", ARGV[3]) end`;
/** PostgreSQL's codes for bad data and broken constraints. After any other error, the row may still get inserted. */
const REFUSED = /^2[23]/;

export class Guard {
  readonly #database: Pool;
  readonly #cache: Redis;
  readonly #filter: Filter;

  constructor(database: Pool, cache: Redis, filter: Filter) {
    this.#database = database;
    this.#cache = cache;
    this.#filter = filter;
  }

  /** Puts the table's keys into the filter. Reads and inserts may go on meanwhile. */
  async load(): Promise<void> {
    const page = "SELECT id FROM products WHERE $1::text IS NULL OR id > $1 ORDER BY id LIMIT $2";
    for (let last: string | undefined; ;) {
      const { rows } = await this.#database.query<Pick<Product, "id">>(page, [last, LOAD_PAGE_ROWS]);
      if (rows.length === 0) return this.#filter.markLoaded();
      await this.#filter.add(rows.map(({ id }) => id));
      last = rows.at(-1)!.id;
    }
  }

  async insert(product: Product): Promise<void> {
    const { id, name } = product;
    // Add the key first: a key with no row only costs a read, but a row with no key would be denied.
    await this.#filter.add([id]);
    // The marker replaces a cached miss, and keeps a slow reader from caching another, even if this process dies.
    const marker = WRITING + randomUUID();
    const before = await this.#cache.set(cacheKey(id), marker, "EX", TTL_SECONDS.row, "GET");
    try {
      await this.#database.query("INSERT INTO products (id, name) VALUES ($1, $2)", [id, name]);
    } catch (error) {
      // If the marker replaced another writer's, leave it, since that writer still relies on one.
      if (REFUSED.test((error as { code?: string }).code ?? "") && !before?.startsWith(WRITING))
        await this.#cache.eval(UNMARK, 1, cacheKey(id), marker, before ?? "", TTL_SECONDS.miss);
      throw error;
    }
    await this.#cache.set(cacheKey(id), JSON.stringify(product), "EX", jittered(TTL_SECONDS.row));
  }

  /** Returns the rows in the order of `ids`, with null for each that doesn't exist. */
  async get(ids: readonly string[]): Promise<(Product | null)[]> {
    if (ids.length === 0) return [];
    const found = new Map<string, Product | null>();
    for (const [at, text] of (await this.#cache.mget(ids.map(cacheKey))).entries()) {
      if (text !== null && !text.startsWith(WRITING)) found.set(ids[at]!, JSON.parse(text) as Product | null);
    }
    const wanted = await this.#filter.keepPossible(ids.filter((id) => !found.has(id)));
    if (wanted.length > 0) {
      const { rows } = await this.#database.query<Product>(
        "SELECT id, name FROM products WHERE id = ANY($1)",
        [wanted],
      );
      for (const row of rows) found.set(row.id, row);
      await Promise.all(wanted.map((id) => this.#cacheRow(id, found.get(id))));
    }
    return ids.map((id) => found.get(id) ?? null);
  }

  /** Caches misses too, or a false positive would hit the database every time. NX never overwrites a writer's entry. */
  async #cacheRow(id: string, product: Product | null | undefined): Promise<void> {
    const [text, seconds] = product ? [JSON.stringify(product), TTL_SECONDS.row] : [MISS, TTL_SECONDS.miss];
    await this.#cache.set(cacheKey(id), text, "EX", jittered(seconds), "NX");
  }
}

function cacheKey(id: string): string {
  return `product:${id}`;
}

/** Adds jitter, since entries that were cached together would otherwise all expire together. */
function jittered(seconds: number): number {
  return Math.round(seconds * (0.75 + Math.random() / 2));
}
