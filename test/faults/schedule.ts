import { setTimeout as sleep } from "node:timers/promises";
import type { Cluster } from "./cluster.ts";
import type { Fault } from "./faults.ts";
import type { Fleet } from "./fleet.ts";
import type { Random } from "./random.ts";

const GAP_MS_MAX = 2500;
const CALM_MS = 3000;

/** Calls `onFault` with the kind of each fault that it has carried out. */
export type Schedule<Target = Cluster> = (
  cluster: Target,
  random: Random,
  onFault: (kind: string) => void,
) => Promise<void>;

/** Bursts of overlapping faults, each with every kind in a new order. After each, the cluster must catch up. */
export function randomFaults<Target extends Fleet>(
  faults: Record<string, Fault<Target>>,
  count = Object.keys(faults).length,
): Schedule<Target> {
  const kinds = Object.keys(faults);
  return async (cluster, random, onFault) => {
    await sleep(CALM_MS);
    for (let left = count; left > 0; left -= kinds.length) {
      let startMs = 0;
      const burst = random
        .shuffled(kinds)
        .slice(0, left)
        .map(async (kind) => {
          const own = random.fork();
          await sleep((startMs += random.below(GAP_MS_MAX)));
          await faults[kind](cluster, own);
          onFault(kind);
        });
      // Even after a failure: a fault still under way would start processes after the run has ended.
      await Promise.allSettled(burst);
      await Promise.all(burst);
      await cluster.caughtUp();
      await sleep(CALM_MS);
    }
  };
}
