import { type RecordBatch, type StoredRecord, translate } from "@sketchd/core";

/** A batch's JSON can be many times the size of the batch, so it is yielded in slices of about this size. */
const SLICE_CHARACTERS = 4 * 1024 * 1024;

export type ToJson = (record: StoredRecord) => string | { readonly reason: string };

/** Translates a batch lazily, in slices. Records before `from` aren't decoded, and no slice ends before `from`. */
export function* translatedSlices(
  batch: RecordBatch,
  records: readonly StoredRecord[],
  from: number,
  toJson: ToJson,
): Generator<RecordBatch, void> {
  let rest = batch;
  let results: ReturnType<ToJson>[] = [];
  let [count, characters] = [0, 0];
  const translated = (slice: RecordBatch): RecordBatch => {
    let index = 0;
    return translate(slice, () => results[index++]!);
  };

  for (const record of records) {
    const { offset, value, body } = record;
    count++;
    if (!value) continue;
    const result = offset < from ? "" : toJson(record);
    results.push(result);
    if (typeof result === "string") characters += result.length;
    if (characters < SLICE_CHARACTERS || count === rest.count || offset < from || offset + 1 >= batch.next) {
      continue;
    }
    const end = body.byteOffset + body.length - rest.records.byteOffset;
    yield translated({ ...rest, count, next: offset + 1, records: rest.records.subarray(0, end) });
    rest = { ...rest, count: rest.count - count, records: rest.records.subarray(end) };
    [results, count, characters, from] = [[], 0, 0, offset + 1];
  }
  yield translated(rest);
}
