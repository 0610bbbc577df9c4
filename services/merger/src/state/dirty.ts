// The checkpoint cycle that all state goes through: an entry is dirty, then saving, then saved.
import type { Change } from "@sketchd/core";

/** Changes to a table, a page at a time. */
export type Changes = AsyncIterable<readonly Change[]> | Iterable<readonly Change[]>;

/** Commits idempotent changes, in parts, without moving the table's position. */
export type Commit = (changes: Changes, onCommitted?: () => void) => Promise<void>;

/** What a checkpoint writes for one part of a shard's state. */
export interface Snapshot {
  /** Unions, which a replay would repeat without harm. They may be committed in parts, ahead of the position. */
  readonly idempotent?: Changes;
  /** Committed in one transaction with the position. It is iterated only after `idempotent`. */
  readonly atomic?: Iterable<Change>;
  readonly onCommitted?: () => void;
  /** Rearranges what the checkpoint has committed. */
  readonly afterwards?: (commit: Commit) => Promise<void>;
}

/** The entries that differ from the table, and the memory that they take. */
export class DirtyMap<Key, Value> {
  /** The size of the dirty entries. */
  bytes = 0;
  /** The size of the stored pages that a checkpoint would write again to add these entries. */
  rewrittenBytes = 0;
  #dirty = new Map<Key, Value>();
  /** Taken by the checkpoint that is being written. The table may or may not have them yet. */
  #saving = new Map<Key, Value>();
  readonly #sizes = new Map<Key, { bytes: number; rewrittenBytes: number }>();

  get dirty(): ReadonlyMap<Key, Value> {
    return this.#dirty;
  }

  get saving(): ReadonlyMap<Key, Value> {
    return this.#saving;
  }

  /** Call after every change to an entry. */
  set(key: Key, value: Value, bytes: number, rewrittenBytes = 0): void {
    this.#resize(key, bytes, rewrittenBytes);
    this.#dirty.set(key, value);
  }

  delete(key: Key): void {
    this.#resize(key, 0, 0);
    this.#sizes.delete(key);
    this.#dirty.delete(key);
  }

  /** Hands the dirty entries to a checkpoint. Later changes belong to the next one. */
  snapshot(write: (entries: ReadonlyMap<Key, Value>) => Snapshot): Snapshot {
    const snapshot = write(this.#dirty);
    [this.#saving, this.#dirty] = [this.#dirty, new Map<Key, Value>()];
    this.#sizes.clear();
    this.bytes = this.rewrittenBytes = 0;
    const onCommitted = (): void => {
      this.#saving = new Map();
      snapshot.onCommitted?.();
    };
    return { ...snapshot, onCommitted };
  }

  #resize(key: Key, bytes: number, rewrittenBytes: number): void {
    const before = this.#sizes.get(key);
    this.bytes += bytes - (before?.bytes ?? 0);
    this.rewrittenBytes += rewrittenBytes - (before?.rewrittenBytes ?? 0);
    this.#sizes.set(key, { bytes, rewrittenBytes });
  }
}
