// Fetches unions of cells from the shards, within a memory limit, and merges them.
import { QuestionMemory, TimeSlice } from "@sketchd/async";
import type { CellState, Sketch } from "@sketchd/core";
import type { pb } from "@sketchd/proto";
import type { Cluster } from "../options.ts";
import { type CheckedResults, fetchRetained, mayBeLarge, type Question, select } from "./shard-results.ts";
import { cover, type Range } from "./time/range.ts";
import { GroupSelector } from "./where.ts";

export const ROW_OBJECT_BYTES = 200;

/** A question reserves nothing at first, so that those which wait for a slow shard don't hold up the others. */
export const questions = new QuestionMemory({
  use: "questions",
  startBytes: 0,
  // The shards' results, and their union.
  copies: 2,
  describe: (limit) => `the parts of this question take more than ${limit} to combine`,
  remedy: "narrow it with where, a shorter range or a longer step",
});

/** Asks one shard for unions, and counts its result as memory of the question. */
export type SelectUnions = (
  shard: number,
  sketch: Sketch,
  range: Range,
  unions: pb.Unions.$Properties,
  appliedOffset?: number,
) => Promise<pb.ShardResult>;

/** Runs a question within the memory for questions. `answer` is called again if it has had to wait for memory. */
export function withinMemory<Result>(
  cluster: Cluster,
  answer: (selectUnions: SelectUnions) => Promise<Result>,
): Promise<Result> {
  return questions.run((meter) => {
    let bytes = 0;
    return answer(async (shard, sketch, range, asked, appliedOffset) => {
      const { bytesMax: resultBytesMax, refusal } = questions;
      const unions = mayBeLarge(sketch, asked) ? { ...asked, resultBytesMax, refusal } : asked;
      const result = await select(cluster, shard, sketch, range, { unions, appliedOffset });
      bytes += result.total.length;
      for (const { group, state } of result.rows)
        bytes += ROW_OBJECT_BYTES + (group?.length ?? 0) + (state?.length ?? 0);
      meter.hold(bytes);
      return result;
    });
  });
}

/** Fetches the union of all the cells that match the question. */
export async function fetchUnion(
  cluster: Cluster,
  sketch: Sketch,
  question: Question,
  selectUnions: SelectUnions,
): Promise<CheckedResults & { union?: CellState }> {
  const selector = new GroupSelector(sketch, question.where);
  const fetched = await fetchRetained(cluster, sketch, question, async (floor) => {
    const range = cover(sketch, question, floor);
    const results = selector
      .shards(cluster.layout)
      .map((shard) => selectUnions(shard, sketch, range, { filters: selector.filters() }));
    return { results: await Promise.all(results) };
  });
  const totals = fetched.results.map(({ total }) => total);
  return { ...fetched, union: await unionOf(sketch, totals) };
}

/** Merges serialized states. A shard with no matching cell sends an empty one; if all are empty, there is no union. */
export async function unionOf(
  { type }: Sketch,
  encoded: readonly Uint8Array[],
  slice = new TimeSlice(),
): Promise<CellState | undefined> {
  let union: CellState | undefined;
  for (const bytes of encoded) {
    if (bytes.length === 0) continue;
    if (union) union.union(bytes);
    else union = type.decode(bytes);
    if (slice.isOver) await slice.next();
  }
  return union;
}
