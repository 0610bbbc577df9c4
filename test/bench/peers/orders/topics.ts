// Topics of orders, which librdkafka writes.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { sum } from "../meter.ts";
import type { Context } from "../section.ts";
import { BATCHING, createTopic, PARTITIONS, type Topic, withAdmin } from "../topics.ts";
import type { Format } from "./encodings.ts";
import type { Shape } from "./events.ts";
import { DELIMITER, partitionFiles } from "./files.ts";

const EVENTS = 2_000_000;
/** A JIT needs as many events in a trial as in a full run. */
const WARM_UP_EVENTS = 400_000;

export interface Variant {
  readonly format: Format;
  readonly shape: Shape;
  readonly codec: "lz4" | "zstd" | "gzip" | "snappy";
  /** By default, batches are full. */
  readonly recordsPerBatch?: number;
}

export interface OrderTopics extends Variant {
  readonly backlog: Topic;
  readonly warmUp: Topic;
}

export async function produceOrders(context: Context, variant: Variant): Promise<OrderTopics> {
  const backlog = await produce(context, variant, Math.round(EVENTS * context.scale));
  return { ...variant, backlog, warmUp: await produce(context, variant, WARM_UP_EVENTS) };
}

export function deleteOrders(context: Context, all: readonly OrderTopics[]): Promise<void> {
  const topics = all.flatMap(({ backlog, warmUp }) => [backlog.name, warmUp.name]);
  return withAdmin(context, (admin) => admin.deleteTopics({ topics, timeout: 30_000 }));
}

async function produce(context: Context, variant: Variant, events: number): Promise<Topic> {
  const { format, shape, codec, recordsPerBatch } = variant;
  const files = partitionFiles(format, shape, events, PARTITIONS);
  const name = await createTopic(context);
  const batching = [...BATCHING, ...(recordsPerBatch ? ["-X", `batch.num.messages=${recordsPerBatch}`] : [])];
  const args = ["-P", "-b", context.brokers[0], "-t", name, "-z", codec, ...batching, "-D", DELIMITER];
  await Promise.all(
    files.map((file, at) => promisify(execFile)("kcat", [...args, "-p", `${at}`, "-l", file])),
  );
  const ends = await withAdmin(context, (admin) => admin.fetchTopicOffsets(name));
  assert.equal(sum(ends.map(({ high }) => Number(high))), events, "kcat wrote another number of records");
  return { name, events };
}
