import type { pb } from "@sketchd/proto";
import type { Cluster } from "../options.ts";
import type { CountPlan } from "./count-plan.ts";
import { combineRows, KeptRows, type Row } from "./rows.ts";
import { SortedRows } from "./sorted-rows.ts";
import { questions, type SelectUnions } from "./unions.ts";

export interface FetchedCounts {
  /** They have the shards' totals, and must pass the checks of `fetchRetained`. */
  readonly results: readonly pb.ShardResult[];
  /** Resolves with the rows, of which there may be more than the `top` of a span. */
  readonly combine: () => Promise<Row[]>;
}

/**
 * Fetches the total, and rows that are few enough for one answer. `top` and `min` may choose them from more groups
 * than fit in memory. A shard says so, and the rows are then read in pages.
 */
export async function fetchCounts(
  cluster: Cluster,
  plan: CountPlan,
  selectUnions: SelectUnions,
  skipTotal = false,
): Promise<FetchedCounts> {
  const { sketch, question, range, spans, requests, estimate } = plan;
  const { top, min, appliedOffsets } = question;
  const selectAll = (more: pb.Unions.$Properties): Promise<pb.ShardResult[]> =>
    Promise.all(
      requests.map(([shard, unions]) =>
        selectUnions(shard, sketch, range, { ...unions, ...more }, appliedOffsets?.get(shard)),
      ),
    );
  // Half of the question's memory is left for the totals, in case they must be asked for again.
  const unpagedBytesMax = (top ?? min) && Math.floor(questions.bytesMax / 2 / requests.length);
  const results = await selectAll({ spans: [...spans], skipTotal, unpagedBytesMax });
  if (!results.some(({ needsPaging }) => needsPaging))
    return { results, combine: () => combineRows(results, estimate, top, min) };

  const [sorted, kept] = [new SortedRows(cluster, plan), new KeptRows(top, min)];
  try {
    const sorts = await sorted.open();
    for await (const page of sorted.pages((result, isSort) => isSort && sorts.push(result)))
      for (const row of page) kept.add(row);
    // The totals are read last, so that no row exceeds them.
    const totals = skipTotal ? [] : await selectAll({ by: [] });
    return { results: [...sorts, ...totals], combine: () => Promise.resolve(kept.rows) };
  } finally {
    sorted.close();
  }
}
