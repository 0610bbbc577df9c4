import type { Position } from "../log/position.ts";
import type { Lease } from "./ownership.ts";

export type Entry = readonly [key: string, value: Uint8Array];

/** An undefined value is a tombstone, which deletes the key. */
export type Change = readonly [key: string, value: Uint8Array | undefined];

/** A list that can be iterated repeatedly. It may create its items on each pass, so that they need not be kept. */
export interface LazyList<Item> extends Iterable<Item> {
  readonly length: number;
}

/** Ordered rows. Keys sort by their UTF-8. */
export interface Rows {
  get(keys: readonly string[]): Promise<(Uint8Array | undefined)[]>;
  /** The rows in [from, to) as they stood at one moment, a bounded page at a time. */
  range(from: string, to: string): AsyncIterable<readonly Entry[]>;
}

/** A shard's durable rows, with the position in its input that they reflect. Keys start with a letter. */
export interface Table extends Rows {
  /** The position of the last commit. A new table is at offset 0 of an unknown topic. */
  readonly position: Position;
  /** Set if standbys can follow the table. It has the same rows as a snapshot with this revision. */
  readonly revision?: number;
  /**
   * Commits atomically. Calls must not overlap. Each value is at most `LIMITS.recordBytes`.
   * After a rejection the outcome is unknown: close the table and open it again.
   */
  commit(changes: LazyList<Change>, position: Position): Promise<void>;
  /** A running commit may fail, and has ended when this resolves. Closing twice is harmless. */
  close(): Promise<void>;
}

/** A record that passes through unchanged. */
export interface OutputRecord {
  /** The record's partition is this number modulo the partition count. */
  readonly partitionHash: number;
  readonly timestamp: number;
  /** Key, value and headers, in Kafka's wire format. */
  readonly body: Uint8Array;
}

/** A table whose commits also write to an output topic, in the same transaction as the rows. */
export interface OutputTable extends Table {
  commit(changes: LazyList<Change>, position: Position, output?: LazyList<OutputRecord>): Promise<void>;
}

/** Confirms the lease, fences earlier owners so that they can commit no more, and restores what they committed. */
export type OpenTable<Opened extends Table = Table> = (lease: Lease) => Promise<Opened>;

/** Rows on local disk: a standalone table itself, or the mirror of one in Kafka. */
export interface Store extends Rows {
  /** Writes atomically, and resolves once the changes are synced to disk. */
  write(changes: Iterable<Change>): Promise<void>;
  /** Deletes every row, in key order. A crash may leave the later ones. */
  clear(): Promise<void>;
}

/** Rows as they stood at one moment. Until they are closed, the disk keeps every row that any of its stores replaces. */
export interface RowsSnapshot extends Rows {
  /** Reads that have begun still finish, and later ones reject with `unavailable`. Closing twice is harmless. */
  close(): Promise<void>;
}

export interface SnapshotStore extends Store {
  /** Has every write that has resolved. */
  snapshot(): RowsSnapshot;
}
