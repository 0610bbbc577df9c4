import { setImmediate } from "node:timers/promises";
import { discard, messageOf, type Position, type RecordBatch } from "@sketchd/core";
import { Client, type Leader, REQUEST_TIMEOUT_MS } from "./client/client.ts";
import type { Cluster } from "./client/cluster.ts";
import { refusalOf } from "./client/errors.ts";
import { findDiscontinuity } from "./positions.ts";
import { CODECS, loadZstd, unpack } from "./records/codecs.ts";
import { emptyBatch, type PackedBatch, splitBatches } from "./records/decode.ts";
import { requireSameTopic } from "./topic-ids.ts";

/** A stream holds two fetches at most. A larger batch still comes whole. */
const FETCH_BYTES = 2 * 1024 * 1024;
const LONG_POLL_MS = 10_000;

interface Reading {
  readonly topic: string;
  readonly signal: AbortSignal;
  /** If set, reading fails once the topic has another id. */
  readonly topicId?: string;
  /** If set, the bytes of a batch are freed once the caller takes the next of these. */
  readonly keptFor?: "batch" | "fetch";
}

interface Fetch {
  readonly batches: readonly PackedBatch[];
  /** The position after them. */
  readonly next: Position;
}

/** Follows the committed records of one partition, on a connection of its own. */
export class PartitionReader {
  readonly #cluster: Cluster;
  readonly #reading: Reading;
  #client: Client;
  /** After the last batch that was taken. */
  #position: Position;
  /** The leader under which the position was last found to be in the log. */
  #verifiedUnder: Leader | undefined;
  /** Intact, yet it wouldn't unpack. Trying again would only burn time and memory. */
  #stuck: { batch: PackedBatch; damage: string } | undefined;

  static read(cluster: Cluster, from: Position, reading: Reading): AsyncIterable<Iterable<RecordBatch>> {
    return { [Symbol.asyncIterator]: () => new PartitionReader(cluster, from, reading).#follow() };
  }

  private constructor(cluster: Cluster, from: Position, reading: Reading) {
    this.#cluster = cluster;
    this.#reading = reading;
    this.#position = from;
    this.#client = new Client(cluster, reading.topic, reading.signal);
  }

  async *#follow(): AsyncGenerator<Iterable<RecordBatch>> {
    const { topic, signal, keptFor } = this.#reading;
    try {
      let ahead = this.#fetch(this.#position);
      while (!signal.aborted) {
        const { batches, next } = await ahead;
        ahead = this.#fetch(next);
        if (batches.length === 0) continue;
        // Lets that request out, so that the broker works while the caller does.
        await setImmediate();
        const taken = { count: 0 };
        if (!signal.aborted) yield this.#take(next.topicId, batches, taken);
        // They are all views of one response.
        const response = batches.find(({ records }) => records.length > 0)?.records;
        if (keptFor && response) discard(response);

        if (taken.count < batches.length) {
          // The fetch in flight would skip the batches that were left, and may be in for a long poll.
          this.#client.close();
          this.#client = new Client(this.#cluster, topic, signal);
          this.#verifiedUnder = undefined;
          ahead = this.#fetch(this.#position);
        }
      }
    } catch (error) {
      if (!signal.aborted) throw error;
    } finally {
      this.#client.close();
    }
  }

  *#take(topicId: string, batches: readonly PackedBatch[], taken: { count: number }): Generator<RecordBatch> {
    const { partition } = this.#position;
    for (const batch of batches) {
      const { epoch, baseOffset, next, count, baseTimestamp, maxTimestamp, appendTime, discontinuity } =
        batch;
      let records: Uint8Array;
      try {
        records = unpack(batch.codec, batch.records);
      } catch (error) {
        this.#stuck = { batch, damage: messageOf(error) };
        return;
      }
      this.#position = { topicId, partition, offset: next, epoch };
      taken.count++;
      yield {
        topicId,
        epoch,
        baseOffset,
        next,
        count,
        records,
        baseTimestamp,
        maxTimestamp,
        appendTime,
        discontinuity,
      };
      if (this.#reading.keptFor === "batch" && records !== batch.records) discard(records);
    }
  }

  #fetch(from: Position): Promise<Fetch> {
    const client = this.#client;
    const fetched = client.retry(`read topic ${client.topic}`, () => this.#fetchOnce(client, from));
    // Nobody awaits it yet, and if the stream ends first nobody will.
    fetched.catch(() => {});
    return fetched;
  }

  async #fetchOnce(client: Client, from: Position): Promise<Fetch> {
    const { partition, offset } = from;
    const leader = await client.leader(partition);
    const { topicId, epoch: leaderEpoch } = leader;
    requireSameTopic(client.topic, this.#reading.topicId || topicId, topicId);

    // A log is truncated only between leader epochs, and a leader refuses a fetch that names another than its own.
    if (this.#verifiedUnder?.epoch !== leaderEpoch || this.#verifiedUnder.topicId !== topicId) {
      const discontinuity = await findDiscontinuity(client, from);
      if (discontinuity) {
        const { to } = discontinuity;
        const batch = emptyBatch({ baseOffset: to.offset, next: to.offset, epoch: to.epoch });
        return { batches: [{ ...batch, discontinuity }], next: to };
      }
      this.#verifiedUnder = leader;
    }

    const request = {
      topicId,
      partition,
      leaderEpoch,
      offset,
      maxWaitMs: LONG_POLL_MS,
      maxBytes: FETCH_BYTES,
    };
    const fetched = await client
      .send(leader, "Fetch", request, LONG_POLL_MS + REQUEST_TIMEOUT_MS)
      .catch((error: unknown) => {
        if (refusalOf(error) === "OFFSET_OUT_OF_RANGE") this.#verifiedUnder = undefined;
        throw error;
      });

    const { batches, damage } = splitBatches(fetched, offset);
    const [first, last] = [batches[0], batches.at(-1)];
    if (!first && damage) this.#refuse(offset, damage);
    if (this.#stuck && first?.crc === this.#stuck.batch.crc) this.#refuse(offset, this.#stuck.damage);
    // The batches before it are good, and the next fetch begins with it.
    if (damage) this.#report(last?.next ?? offset, damage);
    if (batches.some(({ codec }) => codec === CODECS.zstd)) await loadZstd();
    return {
      batches,
      next: { topicId, partition, offset: last?.next ?? offset, epoch: last?.epoch ?? from.epoch },
    };
  }

  #report(offset: number, damage: string): void {
    const where = `Partition ${this.#position.partition} of topic ${this.#reading.topic}`;
    this.#cluster.warn(
      `${where} has an unreadable batch, and waits for it`,
      `at offset ${offset}, ${damage}`,
    );
  }

  #refuse(offset: number, damage: string): never {
    this.#report(offset, damage);
    throw new Error(`partition ${this.#position.partition} has an unreadable batch at offset ${offset}`);
  }
}
