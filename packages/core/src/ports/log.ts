import type { Discontinuity, Position } from "../log/position.ts";

export interface LogRecord {
  readonly offset: number;
  /** The leader epoch under which the record was written. */
  readonly epoch: number;
  /** When the log took the record, by its own clock, in epoch milliseconds. */
  readonly appendTime: number;
  readonly value: Uint8Array;
}

export interface LogSlice {
  readonly records: readonly LogRecord[];
  /** The position after this slice. */
  readonly next: Position;
}

export interface ReadOptions {
  /** Set if the caller keeps no view of a slice or a batch once it takes the next, whose memory is then freed. */
  readonly transient?: boolean;
}

export interface LogReader {
  /** Kafka's id of the topic. Empty for a local log. */
  readonly id: string;

  /**
   * Follows a partition through outages, a bounded slice at a time, and returns when `signal` aborts.
   * Throws `unreadable` if it cannot continue. That is a `DiscontinuityError` if it could continue at another position.
   */
  read(from: Position, signal: AbortSignal, options?: ReadOptions): AsyncIterable<LogSlice>;

  /** The trim, truncation or recreation that makes `position` invalid, if there is one. */
  findDiscontinuity(position: Position): Promise<Discontinuity | undefined>;

  /** For each partition, an offset past every append that had resolved before the call. */
  ends(partitions: readonly number[]): Promise<number[]>;
}

/** A partitioned, durable, append-only log. The deltas, with a partition for each shard, and the catalog are logs. */
export interface Log extends LogReader {
  /**
   * Resolves once the values are durable, with an offset past them all. Each is at most `LIMITS.recordBytes`.
   * In an outage it rejects with `unavailable` within seconds. Some values may still have been appended, even twice.
   */
  append(partition: number, values: readonly Uint8Array[]): Promise<number>;

  /** Says that the records before `position` are checkpointed. The log may delete them now or later. */
  release(position: Position): Promise<void>;
}
