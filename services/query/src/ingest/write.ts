import { discard, discardCells, encodeDeltas, type SketchDelta } from "@sketchd/core";
import type { Cluster } from "../options.ts";

/**
 * Resolves once every shard has its deltas, durably and visibly. After a failure, some shards may have them. Frees the
 * memory of the deltas' cells, so the caller must not use them again.
 */
export async function write(
  { shards, catalog }: Cluster,
  byShard: ReadonlyMap<number, readonly SketchDelta[]>,
): Promise<void> {
  // Tell the catalog first: a merger that loses its state must know that the source can't restore these cells.
  const written = [...byShard.values()].flat().filter(({ cells }) => cells.length > 0);
  await catalog?.noteWritten(written.map(({ id }) => id));
  await Promise.all(
    Array.from(byShard, async ([shard, sketches]) => {
      const deltas = encodeDeltas(sketches);
      discardCells(sketches);
      await shards.union(shard, deltas);
      deltas.forEach(discard);
    }),
  );
}
