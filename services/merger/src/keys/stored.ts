// A key's way to and from the table.
import { type Change, LIMITS, redisRows, type Rows } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { Bloom, Hll } from "@sketchd/sketch";
import type { Slot, Value } from "./commands.ts";

/** Leaves room in a row for the key's other fields. */
const PIECE_BYTES = LIMITS.recordBytes - 1024;
/** Beside the pieces, whose rows go on with a number. */
const LARGE_BYTES_ROW = redisRows.largeBytes;
const NOTHING = new Uint8Array();

/** A key in memory, with the rows that the table has for it, or is being given. */
export interface Entry extends Slot {
  stored: { readonly morePieces: number; readonly expiresAt: number } | undefined;
  /** What it counts for in its keyspace's `largeBytes`. */
  largeBytes: number;
}

export async function loadLargeBytes(table: Rows): Promise<number> {
  const [row] = await table.get([LARGE_BYTES_ROW]);
  return row ? pb.LargeFilters.decode(row).bytes : 0;
}

export function saveLargeBytes(bytes: number): Change {
  return [LARGE_BYTES_ROW, bytes > 0 ? pb.LargeFilters.encode({ bytes }).finish() : undefined];
}

export async function loadEntries(table: Rows, keys: readonly string[]): Promise<Entry[]> {
  const entries: Entry[] = [];
  for (const [index, row] of (await table.get(keys.map(redisRows.key))).entries()) {
    if (!row) {
      entries.push({ value: undefined, stored: undefined, largeBytes: 0 });
      continue;
    }
    const { kind, expiresAt, filter, state, morePieces, largeBytes } = pb.StoredKey.decode(row);
    const pieceKeys = Array.from({ length: morePieces }, (_, piece) => redisRows.piece(keys[index]!, piece));
    const bytes =
      morePieces === 0 ? state : Buffer.concat([state, ...((await table.get(pieceKeys)) as Uint8Array[])]);
    const value: Value =
      kind === pb.KeyKind.BLOOM
        ? { kind, expiresAt, sketch: Bloom.decode(bytes), filter: new pb.BloomInfo(filter ?? {}) }
        : { kind: pb.KeyKind.HLL, expiresAt, sketch: Hll.decode(bytes) };
    entries.push({ value, stored: { morePieces, expiresAt }, largeBytes });
  }
  return entries;
}

/** The changes that make the table hold the entry as it is now. It takes them to be committed. */
export function saveEntry(key: string, entry: Entry): Change[] {
  const { value, stored, largeBytes } = entry;
  const rows = new Map<string, Uint8Array | undefined>();
  if (stored) {
    rows.set(redisRows.key(key), undefined);
    for (let piece = 0; piece < stored.morePieces; piece++) rows.set(redisRows.piece(key, piece), undefined);
    if (stored.expiresAt !== Infinity) rows.set(redisRows.expiry(stored.expiresAt, key), undefined);
  }
  entry.stored = undefined;
  if (value) {
    const { kind, expiresAt } = value;
    const bytes = value.sketch.encode();
    const pieceAt = (index: number): Uint8Array =>
      bytes.subarray(index * PIECE_BYTES, (index + 1) * PIECE_BYTES);
    const morePieces = Math.ceil(bytes.length / PIECE_BYTES) - 1;
    const filter = "filter" in value ? value.filter : undefined;
    rows.set(
      redisRows.key(key),
      pb.StoredKey.encode({ kind, expiresAt, filter, state: pieceAt(0), morePieces, largeBytes }).finish(),
    );
    for (let piece = 0; piece < morePieces; piece++)
      rows.set(redisRows.piece(key, piece), pieceAt(piece + 1));
    if (expiresAt !== Infinity) rows.set(redisRows.expiry(expiresAt, key), NOTHING);
    entry.stored = { morePieces, expiresAt };
  }
  return [...rows];
}
