import { setImmediate } from "node:timers/promises";
import { discard, messageOf, type Position, type RecordBatch } from "@sketchd/core";
import { Client, type Leader, REQUEST_TIMEOUT_MS } from "./client/client.ts";
import type { Cluster } from "./client/cluster.ts";
import { ERRORS, kafkaErrorOf } from "./client/errors.ts";
import { findDiscontinuity } from "./positions.ts";
import { CODECS, decompress, loadZstd } from "./records/codecs.ts";
import { emptyBatch, type RawBatch, splitBatches } from "./records/decode.ts";
import { requireSameTopic } from "./topic-ids.ts";

/** A reader holds two fetches at most. A batch larger than `maxBytes` still arrives whole. */
const FETCH_LIMITS = { maxBytes: 2 * 1024 * 1024, maxWaitMs: 10_000 };

interface ReaderOptions {
  readonly topic: string;
  readonly signal: AbortSignal;
  /** If set, reading fails once the topic has another id. */
  readonly topicId?: string;
  /** If set, a batch's bytes are freed once the caller takes the next batch, or the next fetch. */
  readonly keptFor?: "batch" | "fetch";
}

interface Fetch {
  readonly batches: readonly RawBatch[];
  /** The position after the batches. */
  readonly next: Position;
}

/** Follows the committed records of one partition, on a connection of its own. */
export class PartitionReader {
  readonly #cluster: Cluster;
  readonly #options: ReaderOptions;
  #client: Client;
  /** The position after the last batch that the caller took. */
  #position: Position;
  /** The leader under which the position was last validated. */
  #verifiedUnder: Leader | undefined;
  /** A poison pill: a batch with a valid checksum that failed to decompress. Trying again would only waste time. */
  #poison: { crc: number; damage: string } | undefined;

  static read(
    cluster: Cluster,
    from: Position,
    options: ReaderOptions,
  ): AsyncIterable<Iterable<RecordBatch>> {
    return { [Symbol.asyncIterator]: () => new PartitionReader(cluster, from, options).#follow() };
  }

  private constructor(cluster: Cluster, from: Position, options: ReaderOptions) {
    this.#cluster = cluster;
    this.#options = options;
    this.#position = from;
    this.#client = new Client(cluster, options.topic, options.signal);
  }

  async *#follow(): AsyncGenerator<Iterable<RecordBatch>> {
    const { topic, signal, keptFor } = this.#options;
    try {
      let prefetch = this.#fetch(this.#position);
      while (!signal.aborted) {
        const { batches, next } = await prefetch;
        prefetch = this.#fetch(next);
        if (batches.length === 0) continue;
        // Lets the prefetch be sent, so that the broker works while the caller does.
        await setImmediate();
        const taken = { count: 0 };
        if (!signal.aborted) yield this.#take(batches, taken);
        // All batches are views of one response buffer.
        const response = batches.find(({ records }) => records.length > 0)?.records;
        if (keptFor && response) discard(response);

        if (taken.count < batches.length) {
          // The prefetch would skip the batches that the caller left, and may be waiting in a long poll.
          this.#client.close();
          this.#client = new Client(this.#cluster, topic, signal);
          this.#verifiedUnder = undefined;
          prefetch = this.#fetch(this.#position);
        }
      }
    } catch (error) {
      if (!signal.aborted) throw error;
    } finally {
      this.#client.close();
    }
  }

  *#take(batches: readonly RawBatch[], taken: { count: number }): Generator<RecordBatch> {
    const { partition } = this.#position;
    for (const batch of batches) {
      let records: Uint8Array;
      try {
        records = decompress(batch.codec, batch.records);
      } catch (error) {
        this.#poison = { crc: batch.crc, damage: messageOf(error) };
        return;
      }
      this.#position = { topicId: batch.topicId, partition, offset: batch.next, epoch: batch.epoch };
      taken.count++;
      yield { ...batch, records };
      if (this.#options.keptFor === "batch" && records !== batch.records) discard(records);
    }
  }

  #fetch(from: Position): Promise<Fetch> {
    const client = this.#client;
    const fetched = client.retry(`read topic ${client.topic}`, () => this.#fetchOnce(client, from));
    // Prevents an unhandled rejection: nobody awaits a prefetch yet, and if reading stops first nobody will.
    fetched.catch(() => {});
    return fetched;
  }

  async #fetchOnce(client: Client, from: Position): Promise<Fetch> {
    const { partition, offset } = from;
    const leader = await client.leader(partition);
    const { topicId, epoch: leaderEpoch } = leader;
    requireSameTopic(client.topic, this.#options.topicId || topicId, topicId);

    // A log is truncated only between leader epochs, and a leader rejects a fetch with another epoch than its own.
    if (this.#verifiedUnder?.epoch !== leaderEpoch || this.#verifiedUnder.topicId !== topicId) {
      const discontinuity = await findDiscontinuity(client, from);
      if (discontinuity) {
        const { to } = discontinuity;
        const batch = emptyBatch({ ...to, baseOffset: to.offset, next: to.offset });
        return { batches: [{ ...batch, discontinuity }], next: to };
      }
      this.#verifiedUnder = leader;
    }

    const request = { topicId, partition, leaderEpoch, offset, ...FETCH_LIMITS };
    const fetched = await client
      .send(leader, "Fetch", request, request.maxWaitMs + REQUEST_TIMEOUT_MS)
      .catch((error: unknown) => {
        if (kafkaErrorOf(error)?.code === ERRORS.OFFSET_OUT_OF_RANGE) this.#verifiedUnder = undefined;
        throw error;
      });

    const { batches, damage } = splitBatches(fetched, offset, topicId);
    const [first, last] = [batches[0], batches.at(-1)];
    if (!first && damage) this.#refuse(offset, damage);
    if (this.#poison && first?.crc === this.#poison.crc) this.#refuse(offset, this.#poison.damage);
    // The batches before the damaged one are good, and the next fetch begins with the damaged one.
    if (damage) this.#report(last?.next ?? offset, damage);
    if (batches.some(({ codec }) => codec === CODECS.zstd)) await loadZstd();
    return {
      batches,
      next: { topicId, partition, offset: last?.next ?? offset, epoch: last?.epoch ?? from.epoch },
    };
  }

  #report(offset: number, damage: string): void {
    const where = `Partition ${this.#position.partition} of topic ${this.#options.topic}`;
    const detail = `at offset ${offset}, ${damage}`;
    this.#cluster.warn(`${where} has an unreadable batch, and waits for it`, detail);
  }

  #refuse(offset: number, damage: string): never {
    this.#report(offset, damage);
    throw new Error(`partition ${this.#position.partition} has an unreadable batch at offset ${offset}`);
  }
}
