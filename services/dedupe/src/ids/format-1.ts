// Format 1 had a row for each id. A forwarder moves those ids into blocks before it restores its shard.
import type { Change, Entry, Table } from "@sketchd/core";
import { blockKey, FORMAT_1_ID_KEYS, format1IdOf, generationOf } from "../forwarder/row-keys.ts";
import { BlockWriter } from "./block-writer.ts";
import { IdList, viewOf } from "./id-list.ts";

const TIMESTAMP_BYTES = 8;

export function idsOfFormat1Row([key, timestamps]: Entry): IdList {
  const [id, view] = [viewOf(Buffer.from(format1IdOf(key), "latin1")), viewOf(timestamps)];
  const ids = new IdList(Buffer.allocUnsafe(IdList.bytesFor(1, id.byteLength)));
  for (let at = 0; at < timestamps.length; at += TIMESTAMP_BYTES)
    ids.push(id, 0, id.byteLength, view.getFloat64(at, true));
  return ids;
}

/**
 * Each commit replaces a page of rows with their blocks, so every id is in exactly one of the two wherever this stops,
 * and the next call goes on from there. Expired ids move too, and are then deleted like any expired block.
 * `onStart` is called if there are any such rows.
 */
export async function migrateIds(table: Table, signal: AbortSignal, onStart?: () => void): Promise<void> {
  const writers = new Map<number, BlockWriter>();
  for await (const page of table.range(...FORMAT_1_ID_KEYS)) {
    if (signal.aborted) return;
    if (writers.size === 0) onStart?.();
    for (const row of page) {
      const generation = generationOf(row[0]);
      const writer =
        writers.get(generation) ?? new BlockWriter(generation, await countBlocks(table, generation));
      writers.set(generation, writer);
      const ids = idsOfFormat1Row(row);
      for (let index = 0; index < ids.length; index++) writer.add(ids, index);
    }
    const blocks = [...writers.values()].flatMap((writer) => writer.takeRows());
    await table.commit([...blocks, ...page.map(([key]): Change => [key, undefined])], table.position);
  }
}

async function countBlocks(table: Table, generation: number): Promise<number> {
  let count = 0;
  for await (const page of table.range(blockKey(generation, 0), blockKey(generation + 1, 0)))
    count += page.length;
  return count;
}
