import { Batcher } from "@sketchd/async";
import { flatten, hasCode } from "@sketchd/core";

type Send<Item, Reply> = (shard: number, items: readonly Item[]) => Promise<readonly Reply[]>;

interface Limits<Item> {
  /** The most that callers share in a call. A larger write gets a call of its own. */
  readonly bytesMax: number;
  readonly bytesOf: (item: Item) => number;
}

/**
 * Lets concurrent writes to a shard share a call, and so an append to its log. One call to each shard is in flight, so
 * a shard that is behind holds only one connection.
 */
export class WriteBatcher<Item, Reply> {
  readonly #send: Send<Item, Reply>;
  readonly #limits: Limits<Item>;
  readonly #byShard: Batcher<readonly Item[], Promise<Reply[]>>[] = [];

  /** `send` resolves with one reply for each item, or with none at all. */
  constructor(send: Send<Item, Reply>, limits: Limits<Item>) {
    this.#send = send;
    this.#limits = limits;
  }

  async write(shard: number, items: readonly Item[]): Promise<Reply[]> {
    const { bytesMax, bytesOf } = this.#limits;
    const batcher = (this.#byShard[shard] ??= new Batcher((writes) => this.#flush(shard, writes), {
      sizeMax: bytesMax,
      sizeOf: (write) => write.reduce((sum, item) => sum + bytesOf(item), 0),
    }));
    return await batcher.add(items);
  }

  async #flush(shard: number, writes: readonly (readonly Item[])[]): Promise<Promise<Reply[]>[]> {
    try {
      const replies = await this.#send(shard, flatten(writes));
      let at = 0;
      return writes.map(({ length }) => Promise.resolve(replies.slice(at, (at += length))));
    } catch (error) {
      // A merger checks a whole call before it writes any of it, and one caller's mistake must not fail the others.
      if (writes.length === 1 || !hasCode(error, "bad_request")) throw error;
      return writes.map(async (write) => [...(await this.#send(shard, write))]);
    }
  }
}
