// Fetching unions from the shards, within a bound on their memory.
import { LIMITS, type Sketch } from "@sketchd/core";
import type { pb } from "@sketchd/proto";
import type { Cluster } from "../options.ts";
import { gatherRetained, type Judged, type Question, select } from "./shard-results.ts";
import { badRequest } from "../refusals.ts";
import { cover } from "./time/range.ts";
import { filtersOf, pinsOf, shardsOf } from "./where.ts";

const ROW_OBJECT_BYTES = 200;

type Admit = (part: pb.ShardResult) => pb.ShardResult;

/** Refuses a question as soon as the parts that have arrived are too large, without waiting for the rest. */
export function memoryBudget(): Admit {
  let bytes = 0;
  return (part) => {
    bytes += part.total.length;
    for (const { group, state } of part.rows)
      bytes += ROW_OBJECT_BYTES + (group?.length ?? 0) + (state?.length ?? 0);
    if (bytes <= LIMITS.rowBytesPerQuestion) return part;
    const problem = `the parts of this question take more than ${LIMITS.rowBytesPerQuestion / 2 ** 20} MiB to combine`;
    throw badRequest(`${problem}; narrow it with where, a shorter range or a longer step`);
  };
}

/** Each shard's union of the matching cells. */
export function gatherTotals(
  cluster: Cluster,
  sketch: Sketch,
  question: Question,
  admit = memoryBudget(),
): Promise<Judged> {
  const pins = pinsOf(sketch, question.where);
  return gatherRetained(cluster, sketch, question, async (floor) => {
    const range = cover(sketch, question, floor);
    const asked = shardsOf(sketch, pins, cluster.layout).map(async (shard) =>
      admit(await select(cluster, shard, sketch, range, { unions: { filters: filtersOf(pins) } })),
    );
    return { parts: await Promise.all(asked) };
  });
}
