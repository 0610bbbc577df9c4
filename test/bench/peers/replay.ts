// A steady load that costs little: one topic's record batches, copied to another as they are.
import { Readable } from "node:stream";
import { setTimeout } from "node:timers/promises";
import { Client } from "../../../packages/kafka/src/client/client.ts";
import { Cluster } from "../../../packages/kafka/src/client/cluster.ts";
import { check } from "../../../packages/kafka/src/client/errors.ts";
import { AT } from "../../../packages/kafka/src/records/layout.ts";
import { sum } from "./meter.ts";
import type { Context } from "./section.ts";
import { PARTITIONS, type Topic } from "./topics.ts";
import { fetchOnce } from "../../support/kafka/fetch.ts";

const FETCH_BYTES = 2 * 1024 * 1024;
/** For each partition. Waiting for every acknowledgement in turn would cap the rate. */
const WRITERS = 3;
const LOG = { debug() {}, info() {}, warn: console.error, error: console.error };

async function* batchesOf(client: Client, partition: number): AsyncGenerator<Buffer> {
  for (let fetchOffset = 0; ;) {
    let { bytes } = await fetchOnce(client, partition, fetchOffset, { maxWaitMs: 0, maxBytes: FETCH_BYTES });
    if (bytes.length === 0) return;
    while (bytes.length >= AT.records) {
      const size = AT.leaderEpoch + bytes.readUInt32BE(AT.length);
      if (size > bytes.length) break;
      const batch = bytes.subarray(0, size);
      bytes = bytes.subarray(size);
      fetchOffset += batch.readInt32BE(AT.count);
      // As a producer sends it. The checksum leaves this field out.
      batch.writeBigInt64BE(0n, AT.baseOffset);
      yield batch;
    }
  }
}

/** Reads all of `from` into memory, so that the load needs no fetch. What it gives sends that at `rate` events a second. */
export async function prepareReplay({ brokers }: Context, from: Topic) {
  const cluster = new Cluster(brokers, LOG);
  const partitions = await Promise.all(
    Array.from({ length: PARTITIONS }, (_, partition) =>
      Readable.from(batchesOf(new Client(cluster, from.name), partition)).toArray(),
    ),
  ).finally(() => cluster.close());
  return (to: string, rate: number) => replay(new Cluster(brokers, LOG), partitions, to, rate);
}

/** Resolves with the rate that it achieved. */
async function replay(cluster: Cluster, partitions: Buffer[][], to: string, rate: number): Promise<number> {
  const startedAt = performance.now();

  async function copy(all: Buffer[], partition: number): Promise<number> {
    const batches = all.values();
    let sent = 0;
    async function write(writer: Client): Promise<void> {
      for (const bytes of batches) {
        const earlyMs = startedAt + (1000 * sent * PARTITIONS) / rate - performance.now();
        sent += bytes.readInt32BE(AT.count);
        if (earlyMs > 0) await setTimeout(earlyMs);
        const request = { transactionalId: null, topic: to, batches: [{ partition, bytes }] };
        const { topics } = await writer.send(await writer.leader(partition), "Produce", request);
        check(topics[0].partitions[0].errorCode);
      }
    }
    await Promise.all(Array.from({ length: WRITERS }, () => write(new Client(cluster, to))));
    return sent;
  }

  try {
    const sent = await Promise.all(partitions.map(copy));
    return (1000 * sum(sent)) / (performance.now() - startedAt);
  } finally {
    cluster.close();
  }
}
