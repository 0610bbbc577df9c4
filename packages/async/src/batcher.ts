import { setImmediate } from "node:timers/promises";

interface BatcherOptions<Item> {
  /** The most that a batch holds, by `sizeOf` (1 an item by default). A larger item gets a batch of its own. */
  readonly sizeMax?: number;
  readonly sizeOf?: (item: Item) => number;
  /** Lets flushes overlap. By default each waits for the one before it, so items keep their order. */
  readonly isConcurrent?: boolean;
}

interface Batch<Item, Result> {
  readonly items: Item[];
  size: number;
  readonly results: Promise<readonly Result[]>;
}

/**
 * Lets concurrent calls share one request. Items gather for one iteration of the event loop, or while the previous
 * flush runs. Every caller awaits its item, so the callers bound the queue.
 */
export class Batcher<Item, Result> {
  readonly #flush: (items: readonly Item[]) => Promise<readonly Result[]>;
  readonly #options: BatcherOptions<Item>;
  #open: Batch<Item, Result> | undefined;
  #previous: Promise<unknown> = Promise.resolve();

  /** `flush` resolves with one result for each item, in order. If it rejects, all items of its batch fail. */
  constructor(
    flush: (items: readonly Item[]) => Promise<readonly Result[]>,
    options: BatcherOptions<Item> = {},
  ) {
    this.#flush = flush;
    this.#options = options;
  }

  add(item: Item): Promise<Result> {
    const { sizeMax = Infinity, sizeOf } = this.#options;
    const size = sizeOf?.(item) ?? 1;
    if (!this.#open || this.#open.size + size > sizeMax) {
      const items: Item[] = [];
      this.#open = { items, size: 0, results: this.#flushSoon(items) };
      if (!this.#options.isConcurrent) this.#previous = this.#open.results.then(ignore, ignore);
    }
    this.#open.size += size;
    const index = this.#open.items.push(item) - 1;
    return this.#open.results.then((results) => results[index]!);
  }

  async #flushSoon(items: readonly Item[]): Promise<readonly Result[]> {
    await this.#previous;
    await setImmediate();
    if (this.#open?.items === items) this.#open = undefined;
    return this.#flush(items);
  }
}

function ignore(): void {}

/** Lets the callers in one iteration of the event loop share a call. It begins after all of theirs, so it is fresh. */
export function coalesced<Result>(call: () => Promise<Result>): () => Promise<Result> {
  const flush = async (callers: readonly void[]): Promise<Result[]> =>
    new Array<Result>(callers.length).fill(await call());
  const batcher = new Batcher(flush, { isConcurrent: true });
  return () => batcher.add();
}
