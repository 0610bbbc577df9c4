// The floor: sketchd's reader fetches each batch, checks its CRC and decompresses it. No record is looked at.
import assert from "node:assert/strict";
import { positionAt } from "@sketchd/core";
import { inspectKafka } from "@sketchd/kafka";
import { BROKER, serveCommands } from "./commands.ts";

const log = { debug() {}, info() {}, warn: console.error, error: console.error };

await serveCommands(async (prefix, topic, events) => {
  const kafka = inspectKafka({ brokers: [BROKER], prefix }, log);
  const source = kafka.source("floor", topic);
  const { partitions: bounds } = await source.bounds();
  let fetched = 0;

  async function read({ partition, end }): Promise<void> {
    for await (const batches of source.read(topic, positionAt(partition, 0), new AbortController().signal, {
      transient: true,
    })) {
      for (const { count, next } of batches) {
        fetched += count;
        if (next === end) return;
      }
    }
  }

  return {
    async run() {
      await Promise.all(bounds.map(read));
      assert.equal(fetched, events);
    },
    close: () => kafka.close(),
  };
});
