import { once } from "node:events";
import { setTimeout } from "node:timers/promises";

/** Resolves early, and without an error, when `signal` aborts. */
export async function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  await setTimeout(ms, undefined, { signal }).catch(() => undefined);
}

/** Sleeps until the clock's next multiple of `intervalMs`, so that periodic tasks wake together and share requests. */
export function sleepUntilTick(intervalMs: number, signal: AbortSignal): Promise<void> {
  return sleep(intervalMs - (Date.now() % intervalMs), signal);
}

/** Resolves undefined as soon as `signal` aborts, and leaves `work` running. */
export function unlessAborted<Result>(
  work: Promise<Result>,
  signal: AbortSignal,
): Promise<Result | undefined> {
  return new Promise((resolve, reject) => {
    const stopListening = onAbort([signal], () => resolve(undefined));
    void work.then(resolve, reject).finally(stopListening);
  });
}

export async function aborted(signal: AbortSignal): Promise<void> {
  if (!signal.aborted) await once(signal, "abort");
}

/** Calls `listener` once any of `signals` has aborted. Returns a function that stops listening. */
export function onAbort(signals: readonly AbortSignal[], listener: () => void): () => void {
  for (const signal of signals) signal.addEventListener("abort", listener);
  if (signals.some((signal) => signal.aborted)) listener();
  return () => signals.forEach((signal) => signal.removeEventListener("abort", listener));
}
