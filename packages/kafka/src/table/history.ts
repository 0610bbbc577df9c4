// Reads a partition of a state topic as changes to its table.
import { Semaphore } from "@sketchd/async";
import {
  decodePosition,
  decodeVersioned,
  describeDiscontinuity,
  type Position,
  positionAfter,
  positionAt,
  recordsOf,
  SketchdError,
  type TableSlice,
} from "@sketchd/core";
import { pb } from "@sketchd/proto";
import type { Client } from "../client/client.ts";
import { PartitionReader } from "../reader.ts";

/** The last record of each transaction. It is no row. */
export const OFFSET_KEY = "!offset";

export interface TablePositions {
  /** Where to go on in the state topic. */
  readonly state: Position;
  /** The position in the table's input that was last committed before there. */
  readonly input: Position;
}

/** A fetch at a time, until the caller has enough. A turn lasts until it asks for the next. Throws `unavailable` when `client` closes. */
export async function* readHistory(
  client: Client,
  from: TablePositions,
  turns = new Semaphore(1),
): AsyncGenerator<TableSlice & { next: Position }> {
  const { cluster, topic, closed: signal } = client;
  let { state: next, input: position } = from;
  const { partition } = next;
  const text = new TextDecoder("utf-8", { ignoreBOM: true });
  for await (const batches of PartitionReader.read(cluster, next, { topic, signal })) {
    const [, release] = await turns.acquire();
    try {
      const changes = new Map<string, Uint8Array | undefined>();
      for (const batch of batches) {
        if (batch.discontinuity)
          throw new SketchdError(
            "unavailable",
            `In topic ${topic}, ${describeDiscontinuity(batch.discontinuity)}`,
          );
        for (const { key, value } of recordsOf(batch)) changes.set(text.decode(key), value);
        next = positionAfter(batch, partition);
      }
      const row = changes.get(OFFSET_KEY);
      if (row) {
        const stored = decodeVersioned(pb.TableOffset, row, `Topic ${topic}`);
        position = stored.position ? decodePosition(stored.position) : positionAt(partition, stored.offset);
      }
      changes.delete(OFFSET_KEY);
      yield { changes: [...changes], position, next };
    } finally {
      release();
    }
  }
  throw new SketchdError("unavailable", `Reading partition ${partition} of topic ${topic} was stopped`);
}
