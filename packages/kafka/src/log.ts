import {
  type Log,
  type LogRecord,
  type LogSlice,
  type ReadOptions,
  recordsOf,
  SketchdError,
} from "@sketchd/core";
import { Appender } from "./appender.ts";
import { BRIEFLY, Client } from "./client/client.ts";
import type { Cluster } from "./client/cluster.ts";
import { check, reasonOf, REPLICATION_TIMEOUT_MS } from "./client/kafkajs.ts";
import { END, listOffsets, offsetAt } from "./client/offsets.ts";
import { PartitionReader } from "./reader.ts";

const TRIM_EVERY_MS = 60_000;

interface LogSettings {
  /** Released records stay until they are this old. By default for ever. */
  readonly keepMs?: number;
  readonly valueBytesMax?: number;
  /** Reading fails if the topic has another id. */
  readonly topicId?: string;
}

export class KafkaLog implements Log {
  readonly #cluster: Cluster;
  readonly #topic: string;
  readonly #keepMs: number;
  readonly #topicId: string | undefined;
  readonly #appender: Appender;
  readonly #client: Client;
  readonly #trimmedAt = new Map<number, number>();

  constructor(
    cluster: Cluster,
    topic: string,
    { keepMs = Infinity, valueBytesMax, topicId }: LogSettings = {},
  ) {
    this.#cluster = cluster;
    this.#topic = topic;
    this.#keepMs = keepMs;
    this.#appender = new Appender(cluster, topic, valueBytesMax);
    this.#topicId = topicId;
    this.#client = new Client(cluster, topic);
  }

  append(partition: number, values: readonly Uint8Array[]): Promise<number> {
    if (values.length > 0) return this.#appender.append(partition, values);
    return this.ends([partition]).then(([end]) => end as number);
  }

  async *read(
    partition: number,
    from: number,
    signal: AbortSignal,
    options?: ReadOptions,
  ): AsyncGenerator<LogSlice> {
    const onMissing = (problem: string): never => {
      throw new SketchdError("unreadable", problem);
    };
    const keptFor = options?.transient ? "fetch" : undefined;
    const reading = {
      topic: this.#topic,
      partition,
      signal,
      onMissing,
      topicId: this.#topicId,
      keptFor,
    } as const;
    for await (const batches of PartitionReader.read(this.#cluster, from, reading)) {
      const records: LogRecord[] = [];
      let next: number | undefined;
      for (const batch of batches) {
        const appendTime = batch.appendTime ?? batch.baseTimestamp;
        for (const { offset, value } of recordsOf(batch)) {
          if (offset >= from && value) records.push({ offset, appendTime, value });
        }
        next = batch.next;
      }
      if (next !== undefined) yield { records, next };
    }
  }

  ends(partitions: readonly number[]): Promise<number[]> {
    const ask = (): Promise<number[]> => listOffsets(this.#client, partitions, END);
    return this.#client.retry(`find the end of topic ${this.#topic}`, ask, BRIEFLY);
  }

  /** Never rejects: what one call leaves, a later one trims. */
  async release(partition: number, offset: number): Promise<void> {
    const now = performance.now();
    if (this.#keepMs === Infinity || now - (this.#trimmedAt.get(partition) ?? -Infinity) < TRIM_EVERY_MS)
      return;
    this.#trimmedAt.set(partition, now);

    // Deleting waits for the replicas, and would hold up `ends` on a shared connection.
    const client = new Client(this.#cluster, this.#topic);
    try {
      const firstKept = await offsetAt(client, partition, Date.now() - this.#keepMs);
      const before = firstKept < 0 ? offset : Math.min(offset, firstKept);
      const { topics } = await client.send(await client.leader(partition), "DeleteRecords", {
        timeout: REPLICATION_TIMEOUT_MS,
        topics: [{ topic: this.#topic, partitions: [{ partition, offset: before }] }],
      });
      check(topics[0].partitions[0].errorCode);
    } catch (error) {
      if (!client.closed.aborted) this.#cluster.warn(`Can't trim topic ${this.#topic}`, reasonOf(error));
    } finally {
      client.close();
    }
  }
}
