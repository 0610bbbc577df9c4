import { hasCode, recordsOf, type Source } from "@sketchd/core";
import { schemaIdOf } from "./framing.ts";

const PARTITIONS_MAX = 16;
const RECORDS_PER_SAMPLE = 100;
const IDS_MAX = 16;
/** A read waits for ever behind an open transaction. */
const TIMEOUT_MS = 5000;

/** The schema ids that are most common among the first and last records of the topic's largest partitions. */
export async function commonSchemaIds(source: Source, signal: AbortSignal): Promise<number[]> {
  const bounds = await source.bounds().catch((error: unknown) => {
    if (hasCode(error, "not_found")) return [];
    throw error;
  });
  const samples = bounds
    .filter(({ start, end }) => end > start)
    .sort((a, b) => b.end - b.start - (a.end - a.start))
    .slice(0, PARTITIONS_MAX)
    .flatMap(({ partition, start, end }) =>
      Array.from(new Set([start, Math.max(start, end - RECORDS_PER_SAMPLE)]), (from) => ({
        partition,
        from,
      })),
    );

  const counts = new Map<number, number>();
  for (const { partition, from } of samples) {
    for (const id of await sample(source, partition, from, signal)) counts.set(id, (counts.get(id) ?? 0) + 1);
  }
  return [...counts.keys()].sort((a, b) => counts.get(b)! - counts.get(a)!).slice(0, IDS_MAX);
}

async function sample(
  source: Source,
  partition: number,
  from: number,
  signal: AbortSignal,
): Promise<number[]> {
  if (signal.aborted) return [];
  const stop = new AbortController();
  const abort = (): void => stop.abort();
  const timer = setTimeout(abort, TIMEOUT_MS);
  signal.addEventListener("abort", abort);
  const ids: number[] = [];
  try {
    for await (const batches of source.read(partition, from, stop.signal)) {
      for (const batch of batches) {
        for (const { value } of recordsOf(batch)) {
          const id = schemaIdOf(value);
          if (id !== undefined) ids.push(id);
        }
        if (batch.next >= from + RECORDS_PER_SAMPLE) break;
      }
      break;
    }
    return ids;
  } finally {
    clearTimeout(timer);
    signal.removeEventListener("abort", abort);
  }
}
