import type { Topics } from "../catalog/topics.ts";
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
  /** Whether the partition had more records than the fetch of this batch could take. */
  readonly isBacklog?: boolean;
  /** Set where the records' values are Avro or Protobuf. */
  readonly schemas?: BatchSchemas;
}

/** An id, which is unique within a registry context, or a GUID. */
export type SchemaId = number | string;

/** The compiled schema of all values; or for each id that a value names, its compiled schema or why it has none. */
export type BatchSchemas = Uint8Array | ReadonlyMap<SchemaId, Uint8Array | { readonly reason: string }>;

export interface SourceReadOptions extends ReadOptions {
  /**
   * Lets small batches of one epoch come joined as one, whose `maxTimestamp` is that of the last. It is called with the
   * first of them, and no batch that begins at or after the offset that it returns is joined to that one.
   */
  readonly joinUntil?: (first: RecordBatch) => number;
}

export interface TopicPartition {
  readonly topic: string;
  readonly partition: number;
}

/** A map key for a partition. No topic's name has a slash. */
export function partitionKey({ topic, partition }: TopicPartition): string {
  return `${topic}/${partition}`;
}

export interface PartitionBounds extends TopicPartition {
  readonly topicId: string;
  /** The current leader epoch. */
  readonly epoch: number;
  readonly start: number;
  /** The high watermark. */
  readonly end: number;
}

export interface SourceBounds {
  /** Every record that was in the source at this time lies before one of the ends. */
  readonly time: number;
  readonly partitions: readonly PartitionBounds[];
}

export interface SourceTopic {
  readonly name: string;
  readonly id: string;
  readonly partitions: number;
}

export interface SourceLease extends Lease, TopicPartition {}

export interface Commit {
  readonly offset: number;
  /** Empty if Kafka's own tools have reset the offset. */
  readonly metadata: string;
}

/** The processes that share some topics' partitions, and what they have committed. */
export interface ConsumerGroup extends Ownership<SourceLease> {
  /** The last commit of each partition that has one, by `partitionKey`. */
  committed(): Promise<ReadonlyMap<string, Commit & TopicPartition>>;
}

/** Topics of events, and the consumer group that reads them. */
export interface Source extends ConsumerGroup {
  readonly topics: Topics;

  /**
   * Follows the committed records of a partition through outages, a bounded fetch at a time, and returns
   * when `signal` aborts. The first batch may begin before `from`. Batches are decompressed as they are taken.
   * A fetch counts against the process's budget until the next is asked for, so don't hold one through a long wait.
   */
  read(
    topic: string,
    from: Position,
    signal: AbortSignal,
    options?: SourceReadOptions,
  ): AsyncIterable<Iterable<RecordBatch>>;

  /** The trim, truncation or recreation that makes `position` invalid, if there is one. */
  findDiscontinuity(topic: string, position: Position): Promise<Discontinuity | undefined>;

  /** The partition's first record, and its topic's partition count. */
  beginning(of: TopicPartition): Promise<Beginning & { readonly partitions: number }>;

  /** The partition's high watermark, with the current leader epoch. */
  end(of: TopicPartition): Promise<Position>;

  /** The topics that existed a few seconds ago, sorted by name. */
  existingTopics(): Promise<readonly SourceTopic[]>;

  /** The bounds of every partition. Rejects with `not_found` if none of the topics exists. */
  bounds(): Promise<SourceBounds>;

  /** Positions past every record that was in the source before the call. An empty partition has none. */
  ends(): Promise<Position[]>;
}

/** A rejected record, and where in its source it was. */
export interface DeadLetter extends TopicPartition {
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
