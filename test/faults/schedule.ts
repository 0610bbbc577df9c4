import { sleep } from "@sketchd/async";
import type { Cluster } from "./cluster.ts";
import type { Fault } from "./faults.ts";
import type { Fleet } from "./fleet.ts";
import type { Random } from "./random.ts";

const INTERVAL_MS_MAX = 2500;
/** Long enough that some faults come while a loss is being detected and repaired. */
const INTERVAL_AFTER_LOSS_MS_MAX = 8000;
const QUIET_MS = 3000;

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
    await sleep(QUIET_MS);
    for (let left = count; left > 0; left -= kinds.length) {
      await burst(faults, random.shuffled(kinds).slice(0, left), INTERVAL_MS_MAX)(cluster, random, onFault);
      await sleep(QUIET_MS);
    }
  };
}

/** Bursts that each begin with one loss. A round of bursts has every kind of loss and of other fault once. */
export function randomLosses(
  losses: Record<string, Fault<Cluster>>,
  others: Record<string, Fault<Cluster>>,
  count: number,
): Schedule {
  return async (cluster, random, onFault) => {
    await sleep(QUIET_MS);
    for (let left = count; left > 0;) {
      const [firsts, rest] = [losses, others].map((faults) => random.shuffled(Object.keys(faults)));
      for (const [at, loss] of firsts.entries()) {
        const kinds = [loss, ...rest.filter((_, index) => index % firsts.length === at)].slice(0, left);
        await burst({ ...losses, ...others }, kinds, INTERVAL_AFTER_LOSS_MS_MAX)(cluster, random, onFault);
        left -= kinds.length;
      }
    }
  };
}

function burst<Target extends Fleet>(
  faults: Record<string, Fault<Target>>,
  kinds: readonly string[],
  intervalMsMax: number,
): Schedule<Target> {
  return async (cluster, random, onFault) => {
    let startMs = 0;
    const running = kinds.map(async (kind, at) => {
      const own = random.fork();
      await sleep((startMs += at === 0 ? 0 : random.below(intervalMsMax)));
      await faults[kind](cluster, own);
      onFault(kind);
    });
    // Waits for all, even after a failure: a fault that is still under way would start processes after the run's end.
    await Promise.allSettled(running);
    await Promise.all(running);
    await cluster.caughtUp();
  };
}
