import { once } from "node:events";
import { setTimeout } from "node:timers/promises";

/** Ends early, and without an error, when `signal` aborts. */
export async function pause(ms: number, signal: AbortSignal): Promise<void> {
  await setTimeout(ms, undefined, { signal }).catch(() => {});
}

export async function aborted(signal: AbortSignal): Promise<void> {
  if (!signal.aborted) await once(signal, "abort");
}

/** Calls `listener` once any of `signals` has aborted. Returns the way to stop listening. */
export function onAbort(signals: readonly AbortSignal[], listener: () => void): () => void {
  for (const signal of signals) signal.addEventListener("abort", listener);
  if (signals.some((signal) => signal.aborted)) listener();
  return () => {
    for (const signal of signals) signal.removeEventListener("abort", listener);
  };
}

/** Calls made while one is in flight get its result. */
export function shared<Result>(call: () => Promise<Result>): () => Promise<Result> {
  let inFlight: Promise<Result> | undefined;
  return () => (inFlight ??= call().finally(() => (inFlight = undefined)));
}
