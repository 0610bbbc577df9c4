import { setImmediate } from "node:timers/promises";
import { onAbort, unlessAborted } from "@sketchd/async";
import {
  discard,
  messageOf,
  type Position,
  type RecordBatch,
  SketchdError,
  type SourceReadOptions,
} from "@sketchd/core";
import type { Client, Leader } from "../client/client.ts";
import { ERRORS, kafkaErrorOf } from "../client/errors.ts";
import { findDiscontinuity } from "../positions.ts";
import { decompress, loadZstd } from "../records/codecs.ts";
import { emptyBatch, type RawBatches, splitBatches } from "../records/decode.ts";
import { joinBatches } from "../records/join.ts";
import { requireSameTopic } from "../topic-ids.ts";
import type { FetchAccount } from "./budget.ts";
import type { Delivery } from "./fetcher.ts";
import { Route } from "./route.ts";

interface ReaderOptions extends Pick<SourceReadOptions, "joinUntil"> {
  readonly signal: AbortSignal;
  readonly account: FetchAccount;
  /** If set, reading fails once the topic has another id. */
  readonly topicId?: string;
  /** If set, a batch's bytes are freed once the caller takes the next batch, or the next fetch. */
  readonly keptFor?: "batch" | "fetch";
  /** Set if requests wait for these records. A follower may learn of a record half a second after its leader. */
  readonly needsLeader?: boolean;
}

interface Fetch extends Pick<Delivery, "release"> {
  readonly batches: RawBatches;
  /** The position after the batches. */
  readonly next: Position;
  /** Whether the partition had more records after them. */
  readonly isBacklog: boolean;
}

interface Prefetch {
  /** Resolves undefined if the prefetch was cancelled. */
  readonly result: Promise<Fetch | undefined>;
  cancel(): void;
}

/** Follows the committed records of one partition. It holds the fetch that its caller works on, and one more. */
export class PartitionReader {
  readonly #client: Client;
  readonly #options: ReaderOptions;
  readonly #route: Route;
  /** The position after the last batch that the caller took. */
  #position: Position;
  #isCallerBusy = false;
  #isBehind = true;
  /** The leader under which the position was last validated. */
  #verifiedUnder: Leader | undefined;
  /** A poison pill: a batch with a valid checksum that failed to decompress. Trying again would only waste time. */
  #poison: { crc: number; damage: string } | undefined;

  /** Reads the client's topic. The client only looks up leaders and offsets, so many readers can share it. */
  static read(client: Client, from: Position, options: ReaderOptions): AsyncIterable<Iterable<RecordBatch>> {
    return { [Symbol.asyncIterator]: () => new PartitionReader(client, from, options).#follow() };
  }

  private constructor(client: Client, from: Position, options: ReaderOptions) {
    this.#client = client;
    this.#options = options;
    this.#position = from;
    this.#route = new Route(client.cluster, !options.needsLeader);
  }

  async *#follow(): AsyncGenerator<Iterable<RecordBatch>> {
    const { signal, keptFor } = this.#options;
    let prefetch = this.#prefetch(this.#position);
    try {
      for (let fetch; (fetch = await prefetch.result);) {
        const { batches, next } = fetch;
        const taken = { count: 0 };
        let keepsViews = true;
        this.#isCallerBusy = batches.length > 0;
        prefetch = this.#prefetch(next);
        try {
          if (batches.length === 0) continue;
          // Lets the prefetch be sent, so that the broker works while the caller does.
          await setImmediate();
          if (signal.aborted) return;
          yield this.#take(fetch, taken);
          keepsViews = !keptFor;
        } finally {
          this.#isCallerBusy = false;
          fetch.release(keepsViews);
        }
        if (taken.count < batches.length) {
          // The prefetch would skip the batches that the caller left.
          prefetch.cancel();
          [this.#verifiedUnder, this.#isBehind] = [undefined, true];
          prefetch = this.#prefetch(this.#position);
        }
      }
    } finally {
      prefetch.cancel();
    }
    if (!signal.aborted)
      throw new SketchdError("unavailable", `Can't read topic ${this.#client.topic}: Kafka was disconnected`);
  }

  *#take({ batches, isBacklog }: Fetch, taken: { count: number }): Generator<RecordBatch> {
    const { partition } = this.#position;
    const { keptFor, joinUntil } = this.#options;
    for (let raw; (raw = batches.at(taken.count));) {
      let first: RecordBatch;
      try {
        first = { ...raw, records: decompress(raw.codec, raw.records), isBacklog };
      } catch (error) {
        this.#poison = { crc: raw.crc, damage: messageOf(error) };
        return;
      }
      const { batch, count } = joinBatches(first, batches, taken.count, joinUntil?.(first) ?? 0);
      this.#position = { topicId: batch.topicId, partition, offset: batch.next, epoch: batch.epoch };
      taken.count += count;
      yield batch;
      if (keptFor === "batch" && batch.records !== raw.records) discard(batch.records);
    }
  }

  #prefetch(from: Position): Prefetch {
    const client = this.#client;
    const cancellation = new AbortController();
    const { signal } = cancellation;
    const stopListening = onAbort([this.#options.signal, client.closed], () => cancellation.abort());
    const fetched = client
      .retry(`read topic ${client.topic}`, () => this.#fetchOnce(from, signal), { signal })
      .catch((error: unknown) => (signal.aborted ? undefined : Promise.reject(error as Error)))
      .finally(stopListening);
    // A lookup on the shared client can't be cancelled, so a reader that stops doesn't wait for it.
    const result = unlessAborted(fetched, signal);
    // Prevents an unhandled rejection: nobody awaits a prefetch yet, and if reading stops first nobody will.
    result.catch(() => {});
    const cancel = (): void => {
      cancellation.abort();
      fetched.then(
        (unused) => unused?.release(false),
        () => {},
      );
    };
    return { result, cancel };
  }

  async #fetchOnce(from: Position, signal: AbortSignal): Promise<Fetch> {
    const { partition, offset } = from;
    const client = this.#client;
    const leader = await client.leader(partition);
    const { topicId, epoch: leaderEpoch } = leader;
    requireSameTopic(client.topic, this.#options.topicId || topicId, topicId);

    // A log is truncated only between leader epochs, and a broker rejects a fetch with another epoch than its own.
    if (this.#verifiedUnder?.epoch !== leaderEpoch || this.#verifiedUnder.topicId !== topicId) {
      const discontinuity = await findDiscontinuity(client, from);
      signal.throwIfAborted();
      if (discontinuity) {
        const { to } = discontinuity;
        const batch = emptyBatch({ ...to, baseOffset: to.offset, next: to.offset });
        return { batches: [{ ...batch, discontinuity }], next: to, isBacklog: false, release: () => {} };
      }
      this.#verifiedUnder = leader;
    }

    const position = { topicId, partition, leaderEpoch, offset };
    const [{ account }, isPrefetch] = [this.#options, (): boolean => this.#isCallerBusy];
    const delivery = await this.#route
      .fetch(leader, { position, account, isPrefetch, isBehind: this.#isBehind, signal })
      .catch((error: unknown) => {
        if (kafkaErrorOf(error)?.code === ERRORS.OFFSET_OUT_OF_RANGE) this.#verifiedUnder = undefined;
        throw error;
      });
    try {
      const batches = await this.#batchesOf(delivery, offset);
      const last = batches.at(-1);
      const next = { topicId, partition, offset: last?.next ?? offset, epoch: last?.epoch ?? from.epoch };
      this.#isBehind = next.offset < delivery.lastStableOffset;
      return { batches, next, isBacklog: this.#isBehind, release: (keeps) => delivery.release(keeps) };
    } catch (error) {
      delivery.release(false);
      throw error;
    }
  }

  async #batchesOf(delivery: Delivery, offset: number): Promise<RawBatches> {
    const { batches, hasZstd, damage } = splitBatches(delivery, offset, delivery.topicId);
    const [first, last] = [batches.at(0), batches.at(-1)];
    if (!first && damage) this.#refuse(offset, damage);
    if (this.#poison && first?.crc === this.#poison.crc) this.#refuse(offset, this.#poison.damage);
    // The batches before the damaged one are good, and the next fetch begins with the damaged one.
    if (damage) this.#report(last?.next ?? offset, damage);
    if (hasZstd) await loadZstd();
    return batches;
  }

  #report(offset: number, damage: string): void {
    const where = `Partition ${this.#position.partition} of topic ${this.#client.topic}`;
    const detail = `at offset ${offset}, ${damage}`;
    this.#client.cluster.stall(`${where} has an unreadable batch, and waits for it`, detail);
  }

  #refuse(offset: number, damage: string): never {
    this.#report(offset, damage);
    throw new Error(`partition ${this.#position.partition} has an unreadable batch at offset ${offset}`);
  }
}
