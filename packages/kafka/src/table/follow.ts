import { hasCode, type SnapshotStore, type TableSnapshot } from "@sketchd/core";
import { Client } from "../client/client.ts";
import type { Cluster } from "../client/cluster.ts";
import { LazySnapshots } from "./lazy-snapshots.ts";
import {
  applyChangelog,
  mirrorAgeMaxMs,
  type MirrorPosition,
  planRestore,
  type StateTopic,
} from "./mirror.ts";

const ROUND_MS = { min: 5000, max: 60_000 } as const;

/**
 * Follows a table as a series of restores without fencing. Each checks the mirror's age and then renews it, so a mirror
 * that was cut off for long is rebuilt, and that of an idle shard is not.
 */
export async function* followTable(
  cluster: Cluster,
  state: StateTopic,
  partition: number,
  mirror: SnapshotStore,
  signal: AbortSignal,
): AsyncGenerator<TableSnapshot> {
  const snapshots = new LazySnapshots(mirror);
  let yielded: number | undefined;
  try {
    while (!signal.aborted && !cluster.closed.aborted) {
      const client = new Client(cluster, state.name, signal);
      for await (const { input, revision } of followRound(client, state, partition, mirror, snapshots.pin)) {
        if (revision !== yielded) yield { ...snapshots.take(), position: input, revision };
        yielded = revision;
      }
    }
  } finally {
    // The table may be opened next.
    snapshots.pin();
  }
}

/** Yields the mirror's position whenever it is current, and closes the client in the end. */
async function* followRound(
  client: Client,
  state: StateTopic,
  partition: number,
  mirror: SnapshotStore,
  beforeChange: () => void,
): AsyncGenerator<MirrorPosition> {
  let timer: NodeJS.Timeout | undefined;
  try {
    const [ageMaxMs, plan] = await client.retry(
      `find the end of topic ${state.name}`,
      async () =>
        [await mirrorAgeMaxMs(client), await planRestore(client, state, partition, mirror)] as const,
    );
    const roundMs = Math.min(Math.max(ageMaxMs / 3 || 0, ROUND_MS.min), ROUND_MS.max);
    timer = setTimeout(() => client.close(), roundMs);
    for await (const { position, isCurrent } of applyChangelog(client, plan, mirror, beforeChange)) {
      // After a pause of the process, a fetch may be handled before the timer.
      if (Date.now() - plan.plannedAt > roundMs) return;
      if (isCurrent) yield position;
    }
  } catch (error) {
    if (!(client.closed.aborted && hasCode(error, "unavailable"))) throw error;
  } finally {
    clearTimeout(timer);
    client.close();
  }
}
