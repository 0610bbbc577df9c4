import { encodeDeltas, type SketchDelta } from "@sketchd/core";
import type { Cluster } from "./options.ts";

/** Resolves once every shard has its deltas, durably and visibly. After a failure some may have them. */
export async function write(
  { shards }: Cluster,
  byShard: ReadonlyMap<number, readonly SketchDelta[]>,
): Promise<void> {
  await Promise.all(Array.from(byShard, ([shard, sketches]) => shards.union(shard, encodeDeltas(sketches))));
}
