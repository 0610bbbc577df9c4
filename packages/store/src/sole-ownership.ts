import { once } from "node:events";
import { SketchdError, type Lease, type Ownership } from "@sketchd/core";

/** Gives every partition to this process. The lock on the data directory is what keeps others out. */
export function soleOwnership(partitions: number): Ownership {
  return {
    async run(work, signal) {
      if (signal.aborted) return;
      const failure = new AbortController();
      const ending = AbortSignal.any([signal, failure.signal]);
      const errors: unknown[] = [];
      const ended = once(ending, "abort");
      const works = Array.from({ length: partitions }, (_, partition) =>
        hold(partition, ending, work).catch((error: unknown) => {
          errors.push(error);
          failure.abort();
        }),
      );
      await Promise.all([ended, ...works]);
      if (errors.length > 0) throw errors[0];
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
    });
  } finally {
    held = false;
  }
}
