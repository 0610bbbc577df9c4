export interface LogRecord {
  readonly offset: number;
  /** By the log's own clock, in epoch milliseconds. */
  readonly appendTime: number;
  readonly value: Uint8Array;
}

export interface LogSlice {
  readonly records: readonly LogRecord[];
  /** The offset after this slice. */
  readonly next: number;
}

export interface ReadOptions {
  /** The caller keeps no view of a slice or a batch once it takes the next, so its memory may be freed at once. */
  readonly transient?: boolean;
}

export interface LogReader {
  /**
   * Follows a partition through outages, a bounded slice at a time, and returns when `signal` aborts.
   * Throws `unreadable` if `from` was trimmed away or lies past the end.
   */
  read(partition: number, from: number, signal: AbortSignal, options?: ReadOptions): AsyncIterable<LogSlice>;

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

  /** Says that the records before `offset` are checkpointed. They go now or later, as the log sees fit. */
  release(partition: number, offset: number): Promise<void>;
}
