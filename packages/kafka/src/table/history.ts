// Reads a partition of a state topic as changes to its table.
import { decodeVersioned, recordsOf, SketchdError, type TableSlice } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { Semaphore } from "async-mutex";
import type { Client } from "../client/client.ts";
import { PartitionReader } from "../reader.ts";

/** The last record of each transaction. It is no row. */
export const OFFSET_KEY = "!offset";

interface Place {
  readonly partition: number;
  /** The offset of the state topic to read next. */
  readonly next: number;
  readonly tableOffset: number;
}

/** A fetch at a time, until the caller has enough. A turn lasts until it asks for the next. Throws `unavailable` when `client` closes. */
export async function* readHistory(
  client: Client,
  from: Place,
  turns = new Semaphore(1),
): AsyncGenerator<TableSlice & { next: number }> {
  const { partition } = from;
  let { next, tableOffset: offset } = from;
  const onMissing = (problem: string): never => {
    throw new SketchdError("unavailable", problem);
  };
  const reading = { topic: client.topic, partition, signal: client.closed, onMissing };
  const text = new TextDecoder("utf-8", { ignoreBOM: true });
  for await (const batches of PartitionReader.read(client.cluster, next, reading)) {
    const [, release] = await turns.acquire();
    try {
      const changes = new Map<string, Uint8Array | undefined>();
      for (const batch of batches) {
        for (const { key, value } of recordsOf(batch)) changes.set(text.decode(key), value);
        next = batch.next;
      }
      const stored = changes.get(OFFSET_KEY);
      if (stored) offset = decodeVersioned(pb.TableOffset, stored, `Topic ${client.topic}`).offset;
      changes.delete(OFFSET_KEY);
      yield { changes: [...changes], offset, next };
    } finally {
      release();
    }
  }
  throw new SketchdError(
    "unavailable",
    `Reading partition ${partition} of topic ${client.topic} was stopped`,
  );
}
