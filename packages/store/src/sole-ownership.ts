import { aborted, type Task, together } from "@sketchd/async";
import { type Lease, type Ownership, SketchdError } from "@sketchd/core";

/** Gives every partition to this process. The lock on the data directory is what keeps others out. */
export function soleOwnership(partitions: number): Ownership {
  return {
    async run(work, signal) {
      if (signal.aborted) return;
      const tasks = Array.from({ length: partitions }, (_, partition): Task => async (stopping) => {
        await hold(partition, stopping, work);
        await aborted(stopping);
      });
      await together(signal, tasks);
    },
  };
}

async function hold(
  partition: number,
  signal: AbortSignal,
  work: (lease: Lease) => Promise<void>,
): Promise<void> {
  let held = true;
  const givenUp = (): SketchdError => new SketchdError("unavailable", `partition ${partition} was given up`);
  try {
    await work({
      partition,
      signal,
      held: () => held,
      confirm: () => (held ? Promise.resolve() : Promise.reject(givenUp())),
      commit: () => Promise.resolve(),
    });
  } finally {
    held = false;
  }
}
