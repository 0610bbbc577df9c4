import type { Beginning, Discontinuity, Position } from "../log/position.ts";
import type { ReadOptions } from "./log.ts";
import type { Lease, Ownership } from "./ownership.ts";

/** One Kafka record batch, checksummed and decompressed, with its records still in their wire format (v2). */
export interface RecordBatch {
  /** Kafka's id of the topic. A recreated topic has another id, and its offsets name other records. */
  readonly topicId: string;
  /** The leader epoch under which the batch was written. */
  readonly epoch: number;
  readonly baseOffset: number;
  /** The offset to read next. */
  readonly next: number;
  /** Zero for a batch that only advances the offset: markers, aborted transactions, compacted ranges, discontinuities. */
  readonly count: number;
  readonly records: Uint8Array;
  /** Each record holds its timestamp as a delta from this. */
  readonly baseTimestamp: number;
  /** On a LogAppendTime topic, the timestamp of every record. */
  readonly appendTime: number | undefined;
  readonly maxTimestamp: number;
  /** Set on an empty batch, alone in its fetch, that leads from an invalid position to where reading continues. */
  readonly discontinuity?: Discontinuity;
  /** Set where the records' values are not JSON. */
  readonly translation?: Translation;
}

/** A batch's values as JSON. */
export interface Translation {
  /** For each record, a little-endian 32-bit length and that much JSON; or a length of -1 if it has none. */
  readonly json: Uint8Array;
  /** By offset, why a record that has a value has no JSON. */
  readonly reasons: ReadonlyMap<number, string>;
}

export interface PartitionBounds {
  readonly topicId: string;
  readonly partition: number;
  /** The current leader epoch. */
  readonly epoch: number;
  readonly start: number;
  /** The high watermark. */
  readonly end: number;
}

export interface SourceLease extends Lease {
  /** Stores the partition's offset and metadata for the group. Rejects with `unavailable` if it can't. */
  commit(offset: number, metadata: string): Promise<void>;
}

/** The processes that share a topic's partitions, and what they have committed. */
export interface ConsumerGroup extends Ownership<SourceLease> {
  /** The metadata last committed for each partition that has any. */
  committed(): Promise<ReadonlyMap<number, string>>;
}

/** A topic of events, and the consumer group that reads it. */
export interface Source extends ConsumerGroup {
  /**
   * Follows the committed records of a partition through outages, a bounded fetch at a time, and returns
   * when `signal` aborts. The first batch may begin before `from`. Batches are decompressed as they are taken.
   */
  read(from: Position, signal: AbortSignal, options?: ReadOptions): AsyncIterable<Iterable<RecordBatch>>;

  /** The trim, truncation or recreation that makes `position` invalid, if there is one. */
  findDiscontinuity(position: Position): Promise<Discontinuity | undefined>;

  beginning(partition: number): Promise<Beginning>;

  /** The bounds of every partition that existed when the call began. Rejects with `not_found` if the topic is missing. */
  bounds(): Promise<PartitionBounds[]>;
}

/** A rejected record, and where in its source's topic it was. */
export interface DeadLetter {
  readonly partition: number;
  readonly offset: number;
  readonly reason: string;
  readonly timestamp: number;
  /** Key, value and headers, in Kafka's wire format. */
  readonly body: Uint8Array;
}

export interface DeadLetters {
  /**
   * Resolves once all letters are durable, some perhaps twice. It retries through outages and logs them;
   * after `signal` aborts, a failure rejects with `unavailable`.
   */
  send(letters: readonly DeadLetter[], signal: AbortSignal): Promise<void>;
}
