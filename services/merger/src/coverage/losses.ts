// What a shard lacks when its own topics have lost records.
import {
  type Catalog,
  type Discontinuity,
  ownGap,
  postsTo,
  REDIS_KEYS,
  type SketchDelta,
} from "@sketchd/core";
import type { ShardStore } from "../holdings.ts";

/**
 * The gaps of a shard that has met `discontinuity` in its deltas, or none at all if it starts from a new table.
 *
 * When the deltas or the state topic is created again, the workers' commits are void, so they read their sources
 * again, and their reports show what those no longer have. Only posts, merges and Redis writes are then lost for sure.
 * When Kafka truncates or trims the deltas under a checkpoint, the workers know nothing of it, so any event may be.
 */
export function lossesOf(
  holdings: ShardStore,
  catalog: Catalog,
  discontinuity: Discontinuity | undefined,
): SketchDelta[] {
  const isReread =
    !discontinuity ||
    discontinuity.cause === "recreated" ||
    (holdings.isNew && discontinuity.cause === "trimmed");
  const lostWrites = (id: string, hasStoredWrites: boolean): boolean =>
    discontinuity ? hasStoredWrites || catalog.isWritten(id) : catalog.isWrittenElsewhere(id);

  const sketches = catalog
    .declared()
    .filter(({ id }) => !isReread || lostWrites(id, (holdings.find(id)?.posted.added ?? 0) > 0));
  const keys = lostWrites(REDIS_KEYS, holdings.keyspace.sequence > 0) ? [{ id: REDIS_KEYS, type: "" }] : [];
  // A lost write may have had any time.
  const now = Date.now();
  return [...sketches, ...keys].map(({ id, type }) => ({
    id,
    type,
    cells: [],
    gaps: [ownGap("state_lost", -Infinity, now, now)],
  }));
}

/**
 * Tells the catalog which of a shard's state no source can bring back, since that must outlive the state. It mostly
 * knows already, but not of what format 1 took, nor of the events of a topic that is gone.
 */
export function noteUnrepeatable(holdings: ShardStore, catalog: Catalog): Promise<void> {
  const ids = catalog.declared().flatMap(({ id, source }) => {
    const holding = holdings.find(id);
    if (!holding) return [];
    const isUnrepeatable = holding.posted.added > 0 || holding.coverage.hasFormerTopics;
    return [...(isUnrepeatable ? [id] : []), ...(holding.hasTakenPosts ? [postsTo(source)] : [])];
  });
  return catalog.noteWritten([...ids, ...(holdings.keyspace.sequence > 0 ? [REDIS_KEYS] : [])]);
}
