import {
  type Discontinuity,
  DiscontinuityError,
  type Log,
  type LogRecord,
  type LogSlice,
  type Position,
  positionAfter,
  type ReadOptions,
  recordsOf,
} from "@sketchd/core";
import { Appender } from "./appender.ts";
import { Client, leaderOf, SHORT_RETRY } from "./client/client.ts";
import type { Cluster } from "./client/cluster.ts";
import { REPLICATION_TIMEOUT_MS } from "./client/codecs.ts";
import { check, reasonOf } from "./client/errors.ts";
import type { Topic } from "./client/messages.ts";
import { confirmTopic, END, offsetAt, recordsAt } from "./client/offsets.ts";
import { FetchAccount } from "./fetch/budget.ts";
import { PartitionReader } from "./fetch/reader.ts";
import { findDiscontinuity } from "./positions.ts";
import { requireSameTopic } from "./topic-ids.ts";

const TRIM_EVERY_MS = 60_000;

interface LogSettings {
  /** Released records are trimmed once they are this old. By default they never are. */
  readonly keepMs?: number;
  readonly valueBytesMax?: number;
  /** Reading fails if the topic has another id. */
  readonly topicId?: string;
  /** Set if requests wait for its records to be read, which rules out fetching from a follower. */
  readonly needsLeader?: boolean;
}

export class KafkaLog implements Log {
  readonly id: string;
  readonly #cluster: Cluster;
  readonly #topic: string;
  readonly #keepMs: number;
  readonly #appender: Appender;
  readonly #client: Client;
  readonly #needsLeader: boolean | undefined;
  readonly #account = new FetchAccount();
  readonly #trimmedAt = new Map<number, number>();

  constructor(cluster: Cluster, topic: string, settings: LogSettings = {}) {
    const { keepMs = Infinity, valueBytesMax, topicId = "" } = settings;
    this.#cluster = cluster;
    this.#topic = topic;
    this.#keepMs = keepMs;
    this.#needsLeader = settings.needsLeader;
    this.#appender = new Appender(cluster, topic, valueBytesMax);
    this.id = topicId;
    this.#client = new Client(cluster, topic);
  }

  append(partition: number, values: readonly Uint8Array[]): Promise<number> {
    if (values.length > 0) return this.#appender.append(partition, values);
    return this.ends([partition]).then(([end]) => end as number);
  }

  async *read(from: Position, signal: AbortSignal, options?: ReadOptions): AsyncGenerator<LogSlice> {
    const keptFor = options?.transient ? "fetch" : undefined;
    const own = { account: this.#account, topicId: this.id, needsLeader: this.#needsLeader };
    for await (const batches of PartitionReader.read(this.#client, from, { ...own, signal, keptFor })) {
      const records: LogRecord[] = [];
      let next: Position | undefined;
      for (const batch of batches) {
        if (batch.discontinuity) throw new DiscontinuityError(this.#topic, batch.discontinuity);
        const appendTime = batch.appendTime ?? batch.baseTimestamp;
        for (const { offset, value } of recordsOf(batch)) {
          if (offset >= from.offset && value) records.push({ offset, epoch: batch.epoch, appendTime, value });
        }
        next = positionAfter(batch, from.partition);
      }
      if (next) yield { records, next };
    }
  }

  findDiscontinuity(position: Position): Promise<Discontinuity | undefined> {
    const find = async (): Promise<Discontinuity | undefined> => {
      await this.#describe();
      return findDiscontinuity(this.#client, position);
    };
    return this.#client.retry(`verify a position in topic ${this.#topic}`, find, SHORT_RETRY);
  }

  async ends(partitions: readonly number[]): Promise<number[]> {
    return (await this.endPositions(partitions)).map(({ offset }) => offset);
  }

  endPositions(partitions: readonly number[]): Promise<Position[]> {
    const ask = async (): Promise<Position[]> => {
      const topic = await this.#describe();
      const ends = await recordsAt(this.#client, topic, partitions, END);
      await confirmTopic(this.#client, topic);
      return partitions.map((partition, index) => {
        const { topicId, epoch } = leaderOf(topic, partition);
        return { topicId, partition, offset: ends[index]!.offset, epoch };
      });
    };
    return this.#client.retry(`find the end of topic ${this.#topic}`, ask, SHORT_RETRY);
  }

  /** Never rejects, since a later call trims whatever this one fails to. */
  async release(position: Position): Promise<void> {
    const { partition, offset } = position;
    const now = performance.now();
    if (this.#keepMs === Infinity || now - (this.#trimmedAt.get(partition) ?? -Infinity) < TRIM_EVERY_MS)
      return;
    this.#trimmedAt.set(partition, now);

    // DeleteRecords waits for the replicas, and would block `ends` on a shared connection.
    const client = new Client(this.#cluster, this.#topic);
    try {
      // After a truncation, or in a recreated topic, this offset would delete unread records.
      if (await findDiscontinuity(client, position)) return;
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

  async #describe(): Promise<Topic> {
    const topic = await this.#client.describe();
    requireSameTopic(this.#topic, this.id || topic.id, topic.id);
    return topic;
  }
}
