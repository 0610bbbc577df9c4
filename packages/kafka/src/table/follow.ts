import { hasCode, type SnapshotStore, type TableSnapshot } from "@sketchd/core";
import { Client } from "../client/client.ts";
import type { Cluster } from "../client/cluster.ts";
import { applyChangelog, mirrorAgeMaxMs, planRestore, type StateTopic, tableRange } from "./mirror.ts";

const ROUND_MS_MAX = 60_000;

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
  let yielded: number | undefined;
  while (!signal.aborted && !cluster.closed.aborted) {
    const client = new Client(cluster, state.name, signal);
    let timer: NodeJS.Timeout | undefined;
    try {
      const [ageMaxMs, plan] = await client.retry(
        `find the end of topic ${state.name}`,
        async () =>
          [await mirrorAgeMaxMs(client), await planRestore(client, state, partition, mirror)] as const,
      );
      const roundMs = Math.min(ageMaxMs / 3, ROUND_MS_MAX);
      timer = setTimeout(() => client.close(), roundMs);
      for await (const { position, isCurrent } of applyChangelog(client, plan, mirror)) {
        // After a pause of the process, a fetch may be handled before the timer.
        if (Date.now() - plan.plannedAt > roundMs) break;
        if (!isCurrent || position.revision === yielded) continue;
        yielded = position.revision;
        const rows = mirror.snapshot();
        yield {
          ...rows,
          range: (from, to) => tableRange(rows, from, to),
          position: position.input,
          revision: position.revision,
        };
      }
    } catch (error) {
      if (!(client.closed.aborted && hasCode(error, "unavailable"))) throw error;
    } finally {
      clearTimeout(timer);
      client.close();
    }
  }
}
