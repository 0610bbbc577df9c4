import { setImmediate } from "node:timers/promises";

/**
 * Lets concurrent calls share a request. Items gather for one turn of the event loop, or while the flush before
 * theirs runs. Every caller waits for its item, so the callers bound the queue.
 */
export class Batcher<Item, Outcome> {
  readonly #flush: (items: readonly Item[]) => Promise<Outcome>;
  #gathering: { items: Item[]; outcome: Promise<Outcome> } | undefined;
  #previous: Promise<unknown> = Promise.resolve();

  constructor(flush: (items: readonly Item[]) => Promise<Outcome>) {
    this.#flush = flush;
  }

  /** Resolves with the outcome of the flush that took `item`. */
  add(item: Item): Promise<Outcome> {
    if (!this.#gathering) {
      const items: Item[] = [];
      const outcome = this.#flushInTurn(items);
      this.#gathering = { items, outcome };
      this.#previous = outcome.catch(() => {});
    }
    this.#gathering.items.push(item);
    return this.#gathering.outcome;
  }

  async #flushInTurn(items: readonly Item[]): Promise<Outcome> {
    await this.#previous;
    await setImmediate();
    this.#gathering = undefined;
    return this.#flush(items);
  }
}
