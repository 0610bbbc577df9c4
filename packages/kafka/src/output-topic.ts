import { unlessAborted } from "@sketchd/async";
import {
  CATALOG_PARTITION,
  type KeyedRecord,
  type Lease,
  type LogReader,
  type OutputRecord,
  type OutputTopic,
  type OutputWriter,
  positionAt,
  recordsOf,
  SketchdError,
} from "@sketchd/core";
import { Client, SHORT_RETRY } from "./client/client.ts";
import type { Cluster } from "./client/cluster.ts";
import { END, recordsAt } from "./client/offsets.ts";
import { describeGroup } from "./group/describe.ts";
import { bodyOf } from "./records/encode.ts";
import { partitionHash } from "./records/partitioner.ts";
import { KafkaSource } from "./source/source.ts";
import { Output } from "./table/output.ts";
import { TransactionalProducer } from "./table/producer.ts";

/** If an output's last process dies in a transaction, the topic's readers wait this long for it to be aborted. */
const TRANSACTION_TIMEOUT_MS = 60_000;

interface Settings {
  readonly topic: string;
  /** This is the transactional id too. */
  readonly groupId: string;
  /** The group subscribes to the catalog's topic, only because that has one partition. */
  readonly catalog: { readonly topic: string; readonly log: LogReader };
  ensureTopic(): Promise<unknown>;
}

export class KafkaOutputTopic implements OutputTopic {
  readonly #settings: Settings;
  readonly #client: Client;
  readonly #group: KafkaSource;
  readonly #records: KafkaSource;
  #owner: string | undefined;

  constructor(cluster: Cluster, settings: Settings) {
    this.#settings = settings;
    this.#client = new Client(cluster, settings.topic);
    this.#group = new KafkaSource(cluster, settings.catalog.topic, settings.groupId);
    this.#records = new KafkaSource(cluster, settings.topic, settings.groupId);
  }

  run(work: (lease: Lease) => Promise<void>, signal: AbortSignal): Promise<void> {
    return this.#group.run(work, signal);
  }

  identify(): Promise<string> {
    const client = this.#client;
    const identify = async (): Promise<string> => {
      if (!(await client.metadata()).topic) await this.#settings.ensureTopic();
      const { id, leaders } = await client.describe();
      return `${id} ${leaders.length}`;
    };
    return client.retry(`look up topic ${client.topic}`, identify, SHORT_RETRY);
  }

  async openWriter(lease: Lease, signal: AbortSignal): Promise<OutputWriter> {
    const { topic, groupId } = this.#settings;
    const client = new Client(this.#client.cluster, topic, signal);
    const confirm = (): Promise<void> => unlessAborted(lease.confirm(), signal);
    try {
      // The lease is confirmed before every attempt, so that a former owner doesn't fence the current one. If a pause
      // makes it do so all the same, the second check keeps it from writing, and the current one opens a new writer.
      const producer = await client.retry(`take over the writes to topic ${topic}`, async () => {
        await confirm();
        return TransactionalProducer.fence(client, groupId, TRANSACTION_TIMEOUT_MS);
      });
      await confirm();
      const output = new Output(client);
      const write = async (records: readonly KeyedRecord[]): Promise<void> => {
        const writes = await output.partition(records.map(encodeRecord));
        if (!lease.held()) throw new SketchdError("unavailable", "the output is no longer this process's");
        await producer.append(writes);
      };
      return { write, close: () => client.close() };
    } catch (error) {
      client.close();
      throw error;
    }
  }

  async *readSince(time: number, signal: AbortSignal): AsyncGenerator<KeyedRecord[]> {
    const client = this.#client;
    const findBounds = async (): Promise<{ start: number; end: number }[]> => {
      const topic = await client.describe();
      const partitions = [...topic.leaders.keys()];
      const ends = await recordsAt(client, topic, partitions, END);
      const starts = await recordsAt(client, topic, partitions, Math.max(time, 0));
      return partitions.map((at) => ({ start: starts[at]!.offset, end: ends[at]!.offset }));
    };
    const bounds = await client.retry(`find the offsets of topic ${client.topic}`, findBounds, SHORT_RETRY);
    for (const [partition, { start, end }] of bounds.entries())
      if (start >= 0 && start < end) yield* this.#read(partition, start, end, signal);
  }

  /** The offset means nothing. It is the catalog's end, so that Kafka's tools show no lag. */
  async commit(lease: Lease, metadata: string): Promise<void> {
    const [end = 0] = await this.#settings.catalog.log.ends([CATALOG_PARTITION]);
    await lease.commit(end, metadata);
  }

  async committed(): Promise<string | undefined> {
    const [commit] = (await this.#group.committed()).values();
    return commit?.metadata || undefined;
  }

  async owner(): Promise<string | undefined> {
    const [client, { groupId }] = [this.#client, this.#settings];
    const describe = (): ReturnType<typeof describeGroup> => describeGroup(client, groupId);
    const { members } = await client.retry(`describe group ${groupId}`, describe, SHORT_RETRY);
    if (members) this.#owner = members.find(({ partitions }) => partitions.size > 0)?.process;
    return this.#owner;
  }

  async *#read(
    partition: number,
    start: number,
    end: number,
    signal: AbortSignal,
  ): AsyncGenerator<KeyedRecord[]> {
    const { topic } = this.#settings;
    for await (const batches of this.#records.read(topic, positionAt(partition, start), signal)) {
      for (const batch of batches) {
        if (batch.discontinuity && batch.discontinuity.cause !== "trimmed")
          throw new SketchdError(
            "unavailable",
            `topic ${topic} was ${batch.discontinuity.cause} while it was read`,
          );
        yield recordsOf(batch).flatMap(({ key, value }) =>
          key ? { key: textOf(key), value: value && textOf(value) } : [],
        );
        if (batch.next >= end) return;
      }
    }
    throw new SketchdError("unavailable", `reading topic ${topic} was stopped`);
  }
}

function encodeRecord({ key, value }: KeyedRecord): OutputRecord {
  const keyBytes = Buffer.from(key);
  return { partitionHash: partitionHash(keyBytes), timestamp: Date.now(), body: bodyOf(keyBytes, value) };
}

function textOf({ buffer, byteOffset, length }: Uint8Array): string {
  return Buffer.from(buffer, byteOffset, length).toString();
}
