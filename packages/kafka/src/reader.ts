import { setImmediate } from "node:timers/promises";
import { discard, messageOf, type RecordBatch } from "@sketchd/core";
import { Client, REQUEST_TIMEOUT_MS } from "./client/client.ts";
import type { Cluster } from "./client/cluster.ts";
import { refusalOf } from "./client/kafkajs.ts";
import { END, offsetAt, START } from "./client/offsets.ts";
import { CODECS, loadZstd, unpack } from "./records/codecs.ts";
import { emptyBatch, type PackedBatch, splitBatches } from "./records/decode.ts";

/** A stream holds two fetches at most. A larger batch still comes whole. */
const FETCH_BYTES = 2 * 1024 * 1024;
const LONG_POLL_MS = 10_000;

interface Reading {
  readonly topic: string;
  readonly partition: number;
  readonly signal: AbortSignal;
  /** Of the topic that the offset to read from belongs to, if that is known. */
  readonly topicId?: string;
  /** If set, the bytes of a batch are freed once the caller takes the next of these. */
  readonly keptFor?: "batch" | "fetch";
  /**
   * Told when the offset to read is gone. If it returns, reading goes on from the start of the partition.
   * It may throw a SketchdError instead.
   */
  readonly onMissing: (problem: string) => void;
}

/** Follows the committed records of one partition, on a connection of its own. */
export class PartitionReader {
  readonly #cluster: Cluster;
  readonly #reading: Reading;
  #client: Client;
  #topicId: string | undefined;
  /** The offset after the last batch that was taken. */
  #position: number;
  /** Intact, yet it wouldn't unpack. Trying again would only burn time and memory. */
  #stuck: { batch: PackedBatch; damage: string } | undefined;

  static read(cluster: Cluster, from: number, reading: Reading): AsyncIterable<Iterable<RecordBatch>> {
    return { [Symbol.asyncIterator]: () => new PartitionReader(cluster, from, reading).#follow() };
  }

  private constructor(cluster: Cluster, from: number, reading: Reading) {
    this.#cluster = cluster;
    this.#reading = reading;
    this.#position = from;
    this.#topicId = reading.topicId;
    this.#client = new Client(cluster, reading.topic, reading.signal);
  }

  async *#follow(): AsyncGenerator<Iterable<RecordBatch>> {
    const { topic, signal, keptFor } = this.#reading;
    try {
      let ahead = this.#fetch(this.#position);
      while (!signal.aborted) {
        const batches = await ahead;
        // Before the next fetch can change it.
        const topicId = this.#topicId ?? "";
        const next = batches.at(-1)?.next ?? this.#position;
        ahead = this.#fetch(next);
        // Lets that request out, so that the broker works while the caller does.
        await setImmediate();
        if (batches.length > 0 && !signal.aborted) yield this.#take(topicId, batches);
        // They are all views of one response.
        const response = batches.find(({ records }) => records.length > 0)?.records;
        if (keptFor && response) discard(response);

        if (this.#position !== next) {
          // Batches were left. The fetch in flight would skip them, and may be in for a long poll.
          this.#client.close();
          this.#client = new Client(this.#cluster, topic, signal);
          ahead = this.#fetch(this.#position);
        }
      }
    } catch (error) {
      if (!signal.aborted) throw error;
    } finally {
      this.#client.close();
    }
  }

  *#take(topicId: string, batches: readonly PackedBatch[]): Generator<RecordBatch> {
    for (const batch of batches) {
      const { baseOffset, next, count, baseTimestamp, appendTime, lost } = batch;
      let records: Uint8Array;
      try {
        records = unpack(batch.codec, batch.records);
      } catch (error) {
        this.#stuck = { batch, damage: messageOf(error) };
        return;
      }
      this.#position = next;
      yield { topicId, baseOffset, next, count, records, baseTimestamp, appendTime, lost };
      if (this.#reading.keptFor === "batch" && records !== batch.records) discard(records);
    }
  }

  #fetch(offset: number): Promise<PackedBatch[]> {
    const client = this.#client;
    const fetched = client.retry(`read topic ${client.topic}`, () => this.#fetchOnce(client, offset));
    // Nobody awaits it yet, and if the stream ends first nobody will.
    fetched.catch(() => {});
    return fetched;
  }

  async #fetchOnce(client: Client, offset: number): Promise<PackedBatch[]> {
    const { topic, partition } = this.#reading;
    const { id } = await client.describe();
    const madeAnew = id !== (this.#topicId ?? id);
    this.#topicId = id;
    if (madeAnew && offset > 0) return this.#startOver(offset, "the topic was made anew");

    let fetched;
    try {
      fetched = await client.send(
        await client.leader(partition),
        "Fetch",
        {
          maxWaitTime: LONG_POLL_MS,
          minBytes: 1,
          maxBytes: FETCH_BYTES,
          topics: [{ topic, partitions: [{ partition, fetchOffset: offset, maxBytes: FETCH_BYTES }] }],
        },
        LONG_POLL_MS + REQUEST_TIMEOUT_MS,
      );
    } catch (error) {
      if (refusalOf(error) !== "OFFSET_OUT_OF_RANGE") throw error;
      const start = await offsetAt(client, partition, START);
      if (offset < start) {
        this.#missing(offset, `Kafka has deleted everything before offset ${start}`);
        return [emptyBatch(offset, start, start - offset)];
      }
      const end = await offsetAt(client, partition, END);
      if (offset > end) return this.#startOver(offset, `the partition ends at offset ${end}`);
      throw error;
    }

    const { batches, damage } = splitBatches(fetched, offset);
    const [first] = batches;
    if (!first && damage) this.#refuse(offset, damage);
    if (this.#stuck && first?.crc === this.#stuck.batch.crc) this.#refuse(offset, this.#stuck.damage);
    // The batches before it are good, and the next fetch begins with it.
    if (damage) this.#report(batches.at(-1)?.next ?? offset, damage);
    if (batches.some(({ codec }) => codec === CODECS.zstd)) await loadZstd();
    return batches;
  }

  #startOver(offset: number, reason: string): PackedBatch[] {
    this.#missing(offset, reason);
    return [emptyBatch(0, 0)];
  }

  #missing(offset: number, reason: string): void {
    const { topic, partition, onMissing } = this.#reading;
    onMissing(`Offset ${offset} of topic ${topic}, partition ${partition} is missing: ${reason}`);
  }

  #report(offset: number, damage: string): void {
    const { topic, partition } = this.#reading;
    const subject = `Partition ${partition} of topic ${topic} has an unreadable batch, and waits for it`;
    this.#cluster.warn(subject, `at offset ${offset}, ${damage}`);
  }

  #refuse(offset: number, damage: string): never {
    this.#report(offset, damage);
    throw new Error(`partition ${this.#reading.partition} has an unreadable batch at offset ${offset}`);
  }
}
