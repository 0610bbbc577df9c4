import { discard } from "@sketchd/core";
import { Batcher } from "./client/batcher.ts";
import { BRIEFLY, Client } from "./client/client.ts";
import { type Cluster, nameOf } from "./client/cluster.ts";
import { check } from "./client/errors.ts";
import type { Address } from "./client/messages.ts";
import { BATCH_BYTES, encodeBatch, intoBatches, type NewRecord, sizeOf } from "./records/encode.ts";

const REQUEST_BYTES = 4 * 1024 * 1024;

/** Records of one append that fit a batch. */
interface Parcel {
  readonly partition: number;
  readonly records: readonly NewRecord[];
}

type Receipts = Map<Parcel, { errorCode: number; next: number }>;

/** A producer that isn't idempotent. Each broker has its own queue, so a slow one holds up no other. */
export class Appender {
  readonly #client: Client;
  readonly #valueBytesMax: number | undefined;
  readonly #queues = new Map<string, Batcher<Parcel, Receipts>>();

  constructor(cluster: Cluster, topic: string, valueBytesMax?: number) {
    this.#valueBytesMax = valueBytesMax;
    this.#client = new Client(cluster, topic);
  }

  /** Resolves with the offset after the last value. */
  async append(partition: number, values: readonly Uint8Array[]): Promise<number> {
    let next = 0;
    // All are split first, so that one which is too large stops the others too.
    for (const records of [
      ...intoBatches(
        values.map((value) => ({ value })),
        this.#valueBytesMax,
      ),
    ]) {
      const deliver = (): Promise<number> => this.#deliver({ partition, records });
      next = await this.#client.retry(`append to topic ${this.#client.topic}`, deliver, BRIEFLY);
    }
    return next;
  }

  async #deliver(parcel: Parcel): Promise<number> {
    const leader = await this.#client.leader(parcel.partition);
    const queue =
      this.#queues.get(nameOf(leader)) ?? new Batcher((parcels) => this.#produce(leader, parcels));
    this.#queues.set(nameOf(leader), queue);
    const receipt = (await queue.add(parcel)).get(parcel);
    if (!receipt) throw new Error("the broker left a partition out of its answer");
    check(receipt.errorCode);
    return receipt.next;
  }

  async #produce(leader: Address, parcels: readonly Parcel[]): Promise<Receipts> {
    const receipts: Receipts = new Map();
    for (const request of intoRequests(parcels)) {
      const batches = [...request].map(([partition, batch]) => ({
        partition,
        bytes: encodeBatch(batch.parcels.flatMap((parcel) => parcel.records)),
      }));
      const produce = { transactionalId: null, topic: this.#client.topic, batches };
      const { topics } = await this.#client.send(leader, "Produce", produce);
      for (const { bytes } of batches) discard(bytes);
      for (const { partition, errorCode, baseOffset } of topics.flatMap((topic) => topic.partitions)) {
        let next = Number(baseOffset);
        for (const parcel of request.get(partition)?.parcels ?? []) {
          receipts.set(parcel, { errorCode, next: (next += parcel.records.length) });
        }
      }
    }
    return receipts;
  }
}

/** A request may hold one batch for each partition. */
function* intoRequests(
  parcels: readonly Parcel[],
): Generator<Map<number, { parcels: Parcel[]; bytes: number }>> {
  let request = new Map<number, { parcels: Parcel[]; bytes: number }>();
  let requestBytes = 0;
  for (const parcel of parcels) {
    const bytes = sizeOf(parcel.records);
    const batchBytes = request.get(parcel.partition)?.bytes ?? 0;
    if (request.size > 0 && (batchBytes + bytes > BATCH_BYTES || requestBytes + bytes > REQUEST_BYTES)) {
      yield request;
      request = new Map();
      requestBytes = 0;
    }
    const batch = request.get(parcel.partition) ?? { parcels: [], bytes: 0 };
    request.set(parcel.partition, batch);
    batch.parcels.push(parcel);
    batch.bytes += bytes;
    requestBytes += bytes;
  }
  yield request;
}
