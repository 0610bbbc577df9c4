import { hasCode, positionAt, recordsOf, type Source } from "@sketchd/core";
import { schemaIdOf } from "./framing.ts";

const PARTITIONS_MAX = 16;
const RECORDS_PER_SAMPLE = 100;
const IDS_MAX = 16;
/** A read waits for ever behind an open transaction. */
const TIMEOUT_MS = 5000;

interface Range {
  readonly partition: number;
  readonly from: number;
  readonly to: number;
}

/** The schema ids that are most common among the first and last records of the topic's largest partitions. */
export async function commonSchemaIds(source: Source, signal: AbortSignal): Promise<number[]> {
  const bounds = await source.bounds().catch((error: unknown) => {
    if (hasCode(error, "not_found")) return [];
    throw error;
  });
  const ranges = bounds
    .filter(({ start, end }) => end > start)
    .sort((a, b) => b.end - b.start - (a.end - a.start))
    .slice(0, PARTITIONS_MAX)
    .flatMap(({ partition, start, end }) => {
      const starts = new Set([start, Math.max(start, end - RECORDS_PER_SAMPLE)]);
      return Array.from(starts, (from) => ({
        partition,
        from,
        to: Math.min(from + RECORDS_PER_SAMPLE, end),
      }));
    });

  const counts = new Map<number, number>();
  for (const range of ranges) {
    for (const id of await sample(source, range, signal)) counts.set(id, (counts.get(id) ?? 0) + 1);
  }
  return [...counts.keys()].sort((a, b) => counts.get(b)! - counts.get(a)!).slice(0, IDS_MAX);
}

async function sample(
  source: Source,
  { partition, from, to }: Range,
  signal: AbortSignal,
): Promise<number[]> {
  if (signal.aborted) return [];
  const stop = new AbortController();
  const abort = (): void => stop.abort();
  const timer = setTimeout(abort, TIMEOUT_MS);
  signal.addEventListener("abort", abort);
  const ids: number[] = [];
  try {
    // It may take several fetches: each ends with its log segment.
    for await (const batches of source.read(positionAt(partition, from), stop.signal)) {
      for (const batch of batches) {
        for (const { value } of recordsOf(batch)) {
          const id = schemaIdOf(value);
          if (id !== undefined) ids.push(id);
        }
        if (batch.next >= to) return ids;
      }
    }
    return ids;
  } finally {
    clearTimeout(timer);
    signal.removeEventListener("abort", abort);
  }
}
