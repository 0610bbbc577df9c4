// Reads and writes the rows of Redis keys.
import type { Change, Rows } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { Bloom, Hll } from "@sketchd/sketch";
import { replacePieces, splitIntoPieces } from "../pieces.ts";
import { redisRows } from "../rows.ts";
import type { Slot, Value } from "./commands.ts";

/** A key in memory. */
export interface Entry extends Slot {
  /** Its size as last counted among the dirty entries, or 0 if it is not one of them. */
  dirtyBytes: number;
  /** What the table has for the key, or will have after the checkpoint that is being written. */
  stored: { readonly morePieces: number; readonly expiresAt: number; readonly pagesId: string };
}

const NOT_STORED = { morePieces: 0, expiresAt: Infinity, pagesId: "" };

export async function loadEntry(table: Rows, key: string, row: Uint8Array | undefined): Promise<Entry> {
  if (!row) return { value: undefined, stored: NOT_STORED, dirtyBytes: 0 };
  const { kind, expiresAt, filter, state, morePieces, pagesId } = pb.StoredKey.decode(row);
  const pieceKeys = Array.from({ length: morePieces }, (_, index) => redisRows.piece(key, index));
  const bytes =
    morePieces === 0 ? state : Buffer.concat([state, ...((await table.get(pieceKeys)) as Uint8Array[])]);
  const pages = pagesId ? { id: pagesId, openLayerBytes: 0 } : undefined;
  const value: Value =
    kind === pb.KeyKind.BLOOM
      ? { kind, expiresAt, sketch: Bloom.decode(bytes), filter: new pb.BloomInfo(filter ?? {}), pages }
      : { kind: pb.KeyKind.HLL, expiresAt, sketch: Hll.decode(bytes) };
  return { value, stored: { morePieces, expiresAt, pagesId }, dirtyBytes: 0 };
}

/** The changes that store the entry, given its sketch's bytes. The caller must commit them: `entry.stored` is updated. */
export function saveEntry(key: string, entry: Entry, bytes: Uint8Array | undefined): Change[] {
  const { value, stored } = entry;
  const [state, ...pieces] = bytes ? splitIntoPieces(bytes) : [];
  const { filter, pages } = value?.kind === pb.KeyKind.BLOOM ? value : {};
  entry.stored = value
    ? { morePieces: pieces.length, expiresAt: value.expiresAt, pagesId: pages?.id ?? "" }
    : NOT_STORED;
  const { expiresAt, pagesId } = entry.stored;
  const row = value && pb.StoredKey.encode({ kind: value.kind, filter, state, ...entry.stored }).finish();
  const changes = replacePieces(pieces, stored.morePieces, (index) => redisRows.piece(key, index));
  if (row || stored !== NOT_STORED) changes.push([redisRows.key(key), row]);
  if (stored.pagesId && stored.pagesId !== pagesId)
    changes.push([redisRows.unusedFilter(stored.pagesId), new Uint8Array()]);
  if (expiresAt === stored.expiresAt) return changes;
  if (stored.expiresAt !== Infinity) changes.push([redisRows.expiry(stored.expiresAt, key), undefined]);
  if (expiresAt !== Infinity) changes.push([redisRows.expiry(expiresAt, key), new Uint8Array()]);
  return changes;
}
