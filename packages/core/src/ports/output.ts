import type { Lease, Ownership } from "./ownership.ts";

export interface KeyedRecord {
  readonly key: string;
  /** Undefined in a tombstone. */
  readonly value: string | undefined;
}

export interface OutputWriter {
  /** Commits the records atomically. After a rejection the outcome is unknown: close the writer and open another. */
  write(records: readonly KeyedRecord[]): Promise<void>;
  close(): void;
}

/** One output's topic, and the consumer group whose one lease is the right to write it. */
export interface OutputTopic extends Ownership {
  /** Creates the topic if it is missing. The result changes if the topic is recreated, or gets more partitions. */
  identify(): Promise<string>;
  /** Fences all earlier writers of the output, so that they can commit no more. Its calls fail once `signal` aborts. */
  openWriter(lease: Lease, signal: AbortSignal): Promise<OutputWriter>;
  /** The committed records from `time` to the topic's present end. Those with one key come in their order. */
  readSince(time: number, signal: AbortSignal): AsyncIterable<readonly KeyedRecord[]>;
  /** Stores the output's progress, in at most 4,096 characters. */
  commit(lease: Lease, metadata: string): Promise<void>;
  committed(): Promise<string | undefined>;
  /** The process that holds the lease. While the group rebalances, the last one known. */
  owner(): Promise<string | undefined>;
}
