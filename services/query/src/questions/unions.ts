// Fetches unions of cells from the shards, within a memory limit, and merges them.
import { type CellState, LIMITS, type Sketch } from "@sketchd/core";
import type { pb } from "@sketchd/proto";
import { badRequest } from "../errors.ts";
import type { Cluster } from "../options.ts";
import { type CheckedResults, fetchRetained, type Question, select } from "./shard-results.ts";
import { cover } from "./time/range.ts";
import { GroupSelector } from "./where.ts";

const ROW_OBJECT_BYTES = 200;

/** Returns a function that counts each result's bytes as it arrives, and throws once their sum is too large. */
export function memoryBudget(): (result: pb.ShardResult) => pb.ShardResult {
  let bytes = 0;
  return (result) => {
    bytes += result.total.length;
    for (const { group, state } of result.rows)
      bytes += ROW_OBJECT_BYTES + (group?.length ?? 0) + (state?.length ?? 0);
    if (bytes <= LIMITS.rowBytesPerQuestion) return result;
    const problem = `the parts of this question take more than ${LIMITS.rowBytesPerQuestion / 2 ** 20} MiB to combine`;
    throw badRequest(`${problem}; narrow it with where, a shorter range or a longer step`);
  };
}

/** Fetches the union of all the cells that match the question. */
export async function fetchUnion(
  cluster: Cluster,
  sketch: Sketch,
  question: Question,
  charge = memoryBudget(),
): Promise<CheckedResults & { union?: CellState }> {
  const selector = new GroupSelector(sketch, question.where);
  const fetched = await fetchRetained(cluster, sketch, question, async (floor) => {
    const range = cover(sketch, question, floor);
    const results = selector
      .shards(cluster.layout)
      .map((shard) =>
        select(cluster, shard, sketch, range, { unions: { filters: selector.filters() } }).then(charge),
      );
    return { results: await Promise.all(results) };
  });
  const totals = fetched.results.map(({ total }) => total);
  return { ...fetched, union: unionOf(sketch, totals) };
}

/** Merges serialized states. A shard with no matching cell sends an empty one; if all are empty, there is no union. */
export function unionOf({ type }: Sketch, encoded: readonly Uint8Array[]): CellState | undefined {
  let union: CellState | undefined;
  for (const bytes of encoded) {
    if (bytes.length === 0) continue;
    if (union) union.union(bytes);
    else union = type.decode(bytes);
  }
  return union;
}
