import { SketchdError } from "@sketchd/core";
import type { Semaphore } from "async-mutex";
import { onAbort } from "./signals.ts";

export { Mutex, Semaphore } from "async-mutex";

/** Like `semaphore.runExclusive`, but rejects with `unavailable` if `signal` aborts during the wait for a permit. */
export function withPermit<Result>(
  semaphore: Semaphore,
  task: () => Promise<Result>,
  signal: AbortSignal,
): Promise<Result> {
  return new Promise((resolve, reject) => {
    const giveUp = (): void => reject(new SketchdError("unavailable", "stopped while waiting for a permit"));
    const stopListening = onAbort([signal], giveUp);
    void semaphore.runExclusive(async () => {
      stopListening();
      if (!signal.aborted) await task().then(resolve, reject);
    });
  });
}
