// A value that outgrows a Kafka record is stored in numbered rows, and is the concatenation of their bytes.
import { type Change, LIMITS } from "@sketchd/core";

/** Leaves room in a row for other fields. */
const PIECE_BYTES = LIMITS.recordBytes - 1024;

export function splitIntoPieces(value: Uint8Array): Uint8Array[] {
  const length = Math.ceil(value.length / PIECE_BYTES);
  return Array.from({ length }, (_, index) => value.subarray(index * PIECE_BYTES, (index + 1) * PIECE_BYTES));
}

/** The changes that replace `storedCount` pieces with these. They must be committed atomically. */
export function replacePieces(
  pieces: readonly Uint8Array[],
  storedCount: number,
  keyOf: (index: number) => string,
): Change[] {
  return Array.from({ length: Math.max(pieces.length, storedCount) }, (_, index) => [
    keyOf(index),
    pieces[index],
  ]);
}
