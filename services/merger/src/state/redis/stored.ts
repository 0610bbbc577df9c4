// Reads and writes the rows of Redis keys.
import type { Change, Rows } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { Bloom, Hll } from "@sketchd/sketch";
import { replacePieces, splitIntoPieces } from "../pieces.ts";
import { redisRows } from "../rows.ts";
import type { Slot, Value } from "./commands.ts";

/** A key in memory. */
export interface Entry extends Slot {
  /** What the table has for the key, or will have after the checkpoint that is being written. */
  stored: { readonly morePieces: number; readonly expiresAt: number };
  /** The key's part of its keyspace's `largeBytes`. */
  largeBytes: number;
}

const NOT_STORED = { morePieces: 0, expiresAt: Infinity };

export async function loadLargeBytes(table: Rows): Promise<number> {
  const [row] = await table.get([redisRows.largeBytes]);
  return row ? pb.LargeFilters.decode(row).bytes : 0;
}

export function saveLargeBytes(bytes: number): Change {
  return [redisRows.largeBytes, bytes > 0 ? pb.LargeFilters.encode({ bytes }).finish() : undefined];
}

export async function loadEntry(table: Rows, key: string, row: Uint8Array | undefined): Promise<Entry> {
  if (!row) return { value: undefined, stored: NOT_STORED, largeBytes: 0 };
  const { kind, expiresAt, filter, state, morePieces, largeBytes } = pb.StoredKey.decode(row);
  const pieceKeys = Array.from({ length: morePieces }, (_, index) => redisRows.piece(key, index));
  const bytes =
    morePieces === 0 ? state : Buffer.concat([state, ...((await table.get(pieceKeys)) as Uint8Array[])]);
  const value: Value =
    kind === pb.KeyKind.BLOOM
      ? { kind, expiresAt, sketch: Bloom.decode(bytes), filter: new pb.BloomInfo(filter ?? {}) }
      : { kind: pb.KeyKind.HLL, expiresAt, sketch: Hll.decode(bytes) };
  return { value, stored: { morePieces, expiresAt }, largeBytes };
}

/** The changes that store the entry as it is now. The caller must commit them, since `entry.stored` is updated. */
export function saveEntry(key: string, entry: Entry): Change[] {
  const { value, stored, largeBytes } = entry;
  const [state, ...pieces] = value ? splitIntoPieces(value.sketch.encode()) : [];
  entry.stored = value ? { morePieces: pieces.length, expiresAt: value.expiresAt } : NOT_STORED;
  const { expiresAt } = entry.stored;
  const filter = value?.kind === pb.KeyKind.BLOOM ? value.filter : undefined;
  const row =
    value && pb.StoredKey.encode({ kind: value.kind, filter, state, largeBytes, ...entry.stored }).finish();
  const changes = replacePieces(pieces, stored.morePieces, (index) => redisRows.piece(key, index));
  if (row || stored !== NOT_STORED) changes.push([redisRows.key(key), row]);
  if (expiresAt === stored.expiresAt) return changes;
  if (stored.expiresAt !== Infinity) changes.push([redisRows.expiry(stored.expiresAt, key), undefined]);
  if (expiresAt !== Infinity) changes.push([redisRows.expiry(expiresAt, key), new Uint8Array()]);
  return changes;
}
