import { Batcher } from "@sketchd/async";
import { discard, listAt, SketchdError } from "@sketchd/core";
import { Client, SHORT_RETRY } from "./client/client.ts";
import { type Cluster, nameOf } from "./client/cluster.ts";
import type { Address } from "./client/messages.ts";
import { produce } from "./client/produce.ts";
import { BATCH_BYTES, encodeBatch, intoBatches, type NewRecord, sizeOf } from "./records/encode.ts";
import { AT } from "./records/layout.ts";
import { describeOversize, settingsOf, sizeLimitOf } from "./topic-settings.ts";

const REQUEST_BYTES = 4 * 1024 * 1024;

/** Records of one append that fit in a record batch. Small ones for the same partition are merged when sent. */
interface ProduceBatch {
  readonly partition: number;
  readonly records: readonly NewRecord[];
}

/** A producer that isn't idempotent. Each broker has its own queue, so a slow one holds up no other. */
export class Appender {
  readonly #client: Client;
  readonly #valueBytesMax: number | undefined;
  readonly #queues = new Map<string, Batcher<ProduceBatch, number | Error>>();

  constructor(cluster: Cluster, topic: string, valueBytesMax?: number) {
    this.#valueBytesMax = valueBytesMax;
    this.#client = new Client(cluster, topic);
  }

  /** Resolves with the offset after the last value. */
  async append(partition: number, values: readonly Uint8Array[]): Promise<number> {
    const all = values.map((value) => ({ value }));
    let next = 0;
    // Splitting comes first, so that nothing is sent if any value is too large.
    const batches = [...intoBatches(all, this.#valueBytesMax)];
    const largestBytes = batches.reduce((most, records) => Math.max(most, sizeOf(records)), 0);
    if (largestBytes > BATCH_BYTES) await this.#requireRoom(AT.records + largestBytes);
    for (const records of batches) {
      const attempt = (): Promise<number> => this.#enqueue({ partition, records });
      next = await this.#client.retry(`append to topic ${this.#client.topic}`, attempt, SHORT_RETRY);
    }
    return next;
  }

  /** Every internal topic takes a batch of the usual size. The limit is read each time, since an operator may raise it. */
  async #requireRoom(bytes: number): Promise<void> {
    const client = this.#client;
    const what = `look up the settings of topic ${client.topic}`;
    const limit = sizeLimitOf(await client.retry(what, () => settingsOf(client), SHORT_RETRY));
    if (bytes > limit.bytes)
      throw new SketchdError("too_large", describeOversize(client.topic, limit, bytes));
  }

  async #enqueue(batch: ProduceBatch): Promise<number> {
    const leader = await this.#client.leader(batch.partition);
    const queue = this.#queues.get(nameOf(leader)) ?? new Batcher((batches) => this.#flush(leader, batches));
    this.#queues.set(nameOf(leader), queue);
    const result = await queue.add(batch);
    if (result instanceof Error) throw result;
    return result;
  }

  /** Resolves with the offset after each batch, or its partition's error. */
  async #flush(leader: Address, batches: readonly ProduceBatch[]): Promise<(number | Error)[]> {
    const results = new Map<ProduceBatch, number | Error>();
    for (const request of intoRequests(batches)) {
      const encoded = Array.from(request, ([partition, merged]) => ({
        partition,
        bytes: encodeBatch(merged.flatMap(({ records }) => records)),
      }));
      const baseOffsets = await produce(this.#client, leader, encoded);
      for (const [index, { partition, bytes }] of encoded.entries()) {
        discard(bytes);
        let next = baseOffsets[index]!;
        for (const batch of request.get(partition)!)
          results.set(batch, next instanceof Error ? next : (next += batch.records.length));
      }
    }
    return batches.map((batch) => results.get(batch)!);
  }
}

/** Groups batches by request and partition. A request holds one record batch for each partition, so those must fit. */
function* intoRequests(batches: readonly ProduceBatch[]): Generator<Map<number, ProduceBatch[]>> {
  let request = new Map<number, ProduceBatch[]>();
  let partitionBytes: number[] = [];
  let requestBytes = 0;
  for (const batch of batches) {
    const bytes = sizeOf(batch.records);
    const mergedBytes = (partitionBytes[batch.partition] ?? 0) + bytes;
    if (request.size > 0 && (mergedBytes > BATCH_BYTES || requestBytes + bytes > REQUEST_BYTES)) {
      yield request;
      [request, partitionBytes, requestBytes] = [new Map<number, ProduceBatch[]>(), [], 0];
    }
    listAt(request, batch.partition).push(batch);
    partitionBytes[batch.partition] = (partitionBytes[batch.partition] ?? 0) + bytes;
    requestBytes += bytes;
  }
  yield request;
}
