// Reads a partition of a state topic, which is the changelog of one table.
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
import { FetchAccount } from "../fetch/budget.ts";
import { PartitionReader } from "../fetch/reader.ts";

/** The key of each transaction's last record, which holds the input position and is not a row of the table. */
export const OFFSET_KEY = "!offset";

const account = new FetchAccount();

export interface TablePositions {
  /** The next position to read in the state topic. */
  readonly state: Position;
  /** The last input position that was committed before `state`. */
  readonly input: Position;
}

interface ChangelogSlice extends TableSlice {
  readonly next: Position;
  /** The offset after the slice's last record that is no transaction marker, if it has one. */
  readonly revision: number | undefined;
  /**
   * Set if the slice ends with the last commit that the partition had when it was fetched. Only then are the changes so
   * far sure to be a whole table, since compaction may have removed a row that a later commit replaces.
   */
  readonly isCurrent: boolean;
}

/**
 * Yields the changes of one fetch at a time, until the caller stops. It holds one of `permits` until the caller asks
 * for the next slice. Throws `unavailable` when `client` closes.
 */
export async function* readChangelog(
  client: Client,
  from: TablePositions,
  permits = new Semaphore(1),
): AsyncGenerator<ChangelogSlice> {
  const { topic, closed: signal } = client;
  let { state: next, input: position } = from;
  const { partition } = next;
  let lastKey = OFFSET_KEY;
  const text = new TextDecoder("utf-8", { ignoreBOM: true });
  for await (const batches of PartitionReader.read(client, next, { signal, account })) {
    const [, release] = await permits.acquire();
    try {
      const changes = new Map<string, Uint8Array | undefined>();
      let revision: number | undefined;
      // A fetch whose first batch is damaged has no batch, and says nothing of the end.
      let isBacklog = true;
      for (const batch of batches) {
        const problem = batch.discontinuity && describeDiscontinuity(batch.discontinuity);
        if (problem) throw new SketchdError("unavailable", `In topic ${topic}, ${problem}`);
        for (const { key, value, offset } of recordsOf(batch)) {
          const row = text.decode(key);
          // A row that changes again moves to the place of its last change.
          changes.delete(row);
          changes.set(row, value);
          lastKey = row;
          revision = offset + 1;
        }
        isBacklog = batch.isBacklog === true;
        next = positionAfter(batch, partition);
      }
      const row = changes.get(OFFSET_KEY);
      if (row) {
        const stored = decodeVersioned(pb.TableOffset, row, `Topic ${topic}`);
        position = stored.position ? decodePosition(stored.position) : positionAt(partition, stored.offset);
      }
      changes.delete(OFFSET_KEY);
      yield {
        changes: [...changes],
        position,
        next,
        revision,
        isCurrent: !isBacklog && lastKey === OFFSET_KEY,
      };
    } finally {
      release();
    }
  }
  throw new SketchdError("unavailable", `Reading partition ${partition} of topic ${topic} was stopped`);
}
