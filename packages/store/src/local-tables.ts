import { Mutex } from "@sketchd/async";
import {
  type Change,
  type Entry,
  type OpenTable,
  type Position,
  positionAt,
  SketchdError,
  type Store,
  type Table,
} from "@sketchd/core";
import { pb } from "@sketchd/proto";

// A table's own keys start with a letter, so this sorts before them all.
const OFFSET_KEY = "#offset";
const FIRST_KEY = "A";

/** The state that all tables opened on one shard share. */
interface Shard {
  /** Serializes opens and commits, so that an open sees the outcome of any commit in flight. */
  readonly mutex: Mutex;
  /** The table that was opened last. Earlier ones are fenced. */
  current?: Table;
}

/** The tables of a standalone process, where the store is the only copy. */
export function localTables(storeOf: (shard: number) => Store): OpenTable {
  const shards = new Map<number, Shard>();
  return async (lease) => {
    await lease.confirm();
    const shard = shards.get(lease.partition) ?? { mutex: new Mutex() };
    shards.set(lease.partition, shard);
    return shard.mutex.runExclusive(async () => {
      const store = storeOf(lease.partition);
      const [row] = await store.get([OFFSET_KEY]);
      const offset = row ? pb.LocalOffset.decode(row).offset : 0;
      shard.current = new LocalTable(store, shard, positionAt(lease.partition, offset));
      return shard.current;
    });
  };
}

class LocalTable implements Table {
  readonly #store: Store;
  readonly #shard: Shard;
  position: Position;

  constructor(store: Store, shard: Shard, position: Position) {
    this.#store = store;
    this.#shard = shard;
    this.position = position;
  }

  get(keys: readonly string[]): Promise<(Uint8Array | undefined)[]> {
    return this.#store.get(keys);
  }

  range(from: string, to: string): AsyncIterable<readonly Entry[]> {
    return this.#store.range(from < FIRST_KEY ? FIRST_KEY : from, to);
  }

  commit(changes: Iterable<Change>, position: Position): Promise<void> {
    return this.#shard.mutex.runExclusive(async () => {
      if (this.#shard.current !== this) {
        throw new SketchdError("unavailable", "the shard's table was closed, or opened again since");
      }
      await this.#store.write([
        ...changes,
        [OFFSET_KEY, pb.LocalOffset.encode({ offset: position.offset }).finish()],
      ]);
      this.position = position;
    });
  }

  close(): Promise<void> {
    return this.#shard.mutex.runExclusive(() => {
      if (this.#shard.current === this) this.#shard.current = undefined;
    });
  }
}
