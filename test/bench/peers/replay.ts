// A steady load that costs little: one topic's record batches, copied to another as they are.
import { Readable } from "node:stream";
import { setTimeout } from "node:timers/promises";
import { Client } from "../../../packages/kafka/src/client/client.ts";
import { Cluster } from "../../../packages/kafka/src/client/cluster.ts";
import { produceOne } from "../../../packages/kafka/src/client/produce.ts";
import { AT } from "../../../packages/kafka/src/records/layout.ts";
import { fetchOnce } from "../../support/kafka/fetch.ts";
import { sum } from "./meter.ts";
import type { Context } from "./section.ts";
import { PARTITIONS, type Topic } from "./topics.ts";

const FETCH_BYTES = 2 * 1024 * 1024;
/** The writers for each partition. A single one would wait for every acknowledgement, which caps the rate. */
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
      // A producer sends a base offset of zero. The checksum doesn't cover this field.
      batch.writeBigInt64BE(0n, AT.baseOffset);
      yield batch;
    }
  }
}

/** Reads all of `from` into memory, and returns a function that sends it to a topic at `rate` events a second. */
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
        await produceOne(writer, { partition, bytes });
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
