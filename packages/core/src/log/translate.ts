import type { RecordBatch } from "../ports/source.ts";
import { recordsOf, type StoredRecord } from "./records.ts";

const LENGTH_BYTES = 4;

/** Adds JSON that the key extractor reads in place of each value. `toJson` is not called for tombstones. */
export function translate(
  batch: RecordBatch,
  toJson: (record: StoredRecord & { readonly value: Uint8Array }) => string | { readonly reason: string },
): RecordBatch {
  const reasons = new Map<number, string>();
  const texts = recordsOf(batch).map((record) => {
    const { value } = record;
    const result = value && toJson({ ...record, value });
    if (typeof result !== "object") return result;
    reasons.set(record.offset, result.reason);
    return undefined;
  });
  const json = Buffer.allocUnsafe(
    texts.reduce((sum, text) => sum + LENGTH_BYTES + Buffer.byteLength(text ?? ""), 0),
  );
  let at = 0;
  for (const text of texts) {
    const length = text === undefined ? -1 : json.write(text, at + LENGTH_BYTES);
    at = json.writeInt32LE(length, at) + Math.max(length, 0);
  }
  return { ...batch, translation: { json, reasons } };
}
