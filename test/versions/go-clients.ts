// Batches from franz-go and sarama, which compress with other libraries than Java's producer and librdkafka do.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { join } from "node:path";
import { promisify } from "node:util";
import { recordsOf, positionAt } from "@sketchd/core";
import { inspectKafka } from "@sketchd/kafka";
import { Client } from "../../packages/kafka/src/client/client.ts";
import { Cluster } from "../../packages/kafka/src/client/cluster.ts";
import { CODECS } from "../../packages/kafka/src/records/codecs.ts";
import { AT, ATTRIBUTES } from "../../packages/kafka/src/records/layout.ts";
import { tempDir } from "../support/index.ts";
import { fetchOnce } from "../support/kafka/fetch.ts";

const run = promisify(execFile);
const log = { debug() {}, info() {}, warn: console.error, error: console.error };

/** Each of these writes a partition of its own. */
export const GO_WRITERS = ["franz-go", "sarama"].flatMap((client) =>
  Object.keys(CODECS).map((codec) => ({ client, codec })),
);

/** 1.4 MB, so the first batch is a full one. Part of each value compresses well, and part doesn't. */
const VALUES = Array.from({ length: 8000 }, (_, id) =>
  JSON.stringify({
    id,
    hash: createHash("sha512").update(`${id}`).digest("base64"),
    text: "ü".repeat(id % 60),
  }),
);

export async function buildGoProducer(): Promise<string> {
  const program = join(tempDir(), "producer");
  await run("go", ["build", "-buildvcs=false", "-o", program], { cwd: new URL("producer", import.meta.url) });
  return program;
}

/** Throws unless each writer's batches are stored in its codec, and a source reads back the very values. */
export async function checkGoClients(program: string, brokers: string[], topic: string): Promise<void> {
  const kafka = inspectKafka({ brokers, prefix: "unused" }, log);
  const cluster = new Cluster(brokers, log);
  try {
    for (const [partition, { client, codec }] of GO_WRITERS.entries()) {
      const args = [client, codec, brokers.join(), topic, `${partition}`];
      const producing = run(program, args, { timeout: 60_000 });
      producing.child.stdin!.end(VALUES.join("\n"));
      await producing;

      const limits = { maxWaitMs: 0, maxBytes: 2 ** 24 };
      const { bytes } = await fetchOnce(new Client(cluster, topic), partition, 0, limits);
      const stored = largestBatchIn(bytes);
      assert.equal(stored.codec, CODECS[codec], `the codec of ${client}'s ${codec} batch`);
      assert.ok(stored.count > 1000, `${client} sent only small ${codec} batches`);

      const read: string[] = [];
      const source = kafka.source("go", topic);
      for await (const batches of source.read(topic, positionAt(partition), AbortSignal.timeout(30_000))) {
        for (const batch of batches)
          for (const { value } of recordsOf(batch)) read.push(`${Buffer.from(value!)}`);
        if (read.length >= VALUES.length) break;
      }
      assert.ok(read.join("\n") === VALUES.join("\n"), `${client}'s ${codec} batches were misread`);
    }
  } finally {
    kafka.close();
    cluster.close();
  }
}

/** A client may leave a tiny batch uncompressed. */
function largestBatchIn(bytes: Buffer) {
  let largest = { count: 0, codec: -1 };
  for (let at = 0; at < bytes.length; at += AT.leaderEpoch + bytes.readInt32BE(at + AT.length)) {
    const count = bytes.readInt32BE(at + AT.count);
    if (count > largest.count)
      largest = { count, codec: bytes.readInt16BE(at + AT.attributes) & ATTRIBUTES.codec };
  }
  return largest;
}
