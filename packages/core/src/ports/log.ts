import type { Discontinuity, Position } from "../log/position.ts";

export interface LogRecord {
  readonly offset: number;
  /** The leader epoch under which it was written. */
  readonly epoch: number;
  /** By the log's own clock, in epoch milliseconds. */
  readonly appendTime: number;
  readonly value: Uint8Array;
}

export interface LogSlice {
  readonly records: readonly LogRecord[];
  /** The position after this slice. */
  readonly next: Position;
}

export interface ReadOptions {
  /** The caller keeps no view of a slice or a batch once it takes the next, so its memory may be freed at once. */
  readonly transient?: boolean;
}

export interface LogReader {
  /** Kafka's id of the topic. Empty for a local log. */
  readonly id: string;

  /**
   * Follows a partition through outages, a bounded slice at a time, and returns when `signal` aborts.
   * Throws `unreadable` if it cannot go on where it is: a `DiscontinuityError`, if it could go on elsewhere.
   */
  read(from: Position, signal: AbortSignal, options?: ReadOptions): AsyncIterable<LogSlice>;

  /** What reading from `position` would meet first, if anything. */
  findDiscontinuity(position: Position): Promise<Discontinuity | undefined>;

  /** For each partition, an offset past every append that had resolved before the call. */
  ends(partitions: readonly number[]): Promise<number[]>;
}

/** A partitioned, durable, append-only log. It holds the deltas, one partition a shard, and the catalog. */
export interface Log extends LogReader {
  /**
   * Resolves once the values are durable, with an offset past them all. Each is at most `LIMITS.recordBytes`.
   * Rejects with `unavailable` within seconds; some may have been appended all the same, or twice.
   */
  append(partition: number, values: readonly Uint8Array[]): Promise<number>;

  /** Says that the records before `position` are checkpointed. They go now or later, as the log sees fit. */
  release(position: Position): Promise<void>;
}
