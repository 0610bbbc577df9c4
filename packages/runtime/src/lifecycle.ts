import { once, setMaxListeners } from "node:events";
import { setTimeout } from "node:timers/promises";
import { hasCode, type SketchdError } from "@sketchd/core";

export type Task = (signal: AbortSignal) => Promise<void>;

const RETRY_FIRST_MS = 100;
const RETRY_LONGEST_MS = 2000;

/** Resolves early, and without an error, when `signal` aborts. */
export async function sleep(ms: number, signal: AbortSignal): Promise<void> {
  await setTimeout(ms, undefined, { signal }).catch(() => undefined);
}

export async function aborted(signal: AbortSignal): Promise<void> {
  if (!signal.aborted) await once(signal, "abort");
}

/** Runs tasks side by side until all have returned. The first failure stops the others, and is then thrown. */
export async function together(signal: AbortSignal, tasks: readonly Task[]): Promise<void> {
  const stop = new AbortController();
  setMaxListeners(0, stop.signal);
  const abort = (): void => stop.abort();
  signal.addEventListener("abort", abort);
  if (signal.aborted) abort();

  const failures: unknown[] = [];
  await Promise.all(
    tasks.map((task) =>
      task(stop.signal).catch((error: unknown) => {
        failures.push(error);
        abort();
      }),
    ),
  );
  signal.removeEventListener("abort", abort);
  if (failures.length > 0) throw failures[0];
}

/** Repeats `attempt` while it is `unavailable`, with backoff. Once `signal` aborts, the last failure is thrown. */
export async function retrying<Result>(
  attempt: () => Promise<Result>,
  onFailure: (error: SketchdError) => void,
  signal: AbortSignal,
): Promise<Result> {
  for (let waitMs = RETRY_FIRST_MS; ; waitMs = Math.min(2 * waitMs, RETRY_LONGEST_MS)) {
    try {
      return await attempt();
    } catch (error) {
      if (!hasCode(error, "unavailable") || signal.aborted) throw error;
      onFailure(error);
      await sleep(waitMs * (0.5 + Math.random() / 2), signal);
      if (signal.aborted) throw error;
    }
  }
}

/** For a `catch` around `retrying`, where being stopped during an outage is no failure. */
export function unlessUnavailable(error: unknown): undefined {
  if (hasCode(error, "unavailable")) return undefined;
  throw error;
}
