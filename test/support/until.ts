import { setTimeout as sleep } from "node:timers/promises";

/**
 * Most conditions send a request, so under jest a long wait polls less often. Benchmarks time their waits, and don't.
 */
const POLL_MS = { least: 25, most: process.env.JEST_WORKER_ID ? 200 : 25, shareOfWait: 0.1 };

/**
 * Polls until `condition` gives something truthy, and returns that. A condition that throws counts as
 * "not yet", and its last error becomes the cause of the timeout.
 */
export async function until<T>(
  condition: () => T | Promise<T>,
  what: string,
  timeoutMs = 120_000,
): Promise<NonNullable<T>> {
  const startedAt = performance.now();
  const waitedMs = () => performance.now() - startedAt;
  let cause: unknown;
  do {
    try {
      const result = await condition();
      if (result) return result;
      cause = undefined;
    } catch (error) {
      cause = error;
    }
    await sleep(Math.min(Math.max(waitedMs() * POLL_MS.shareOfWait, POLL_MS.least), POLL_MS.most));
  } while (waitedMs() < timeoutMs);
  throw new Error(`Waited ${timeoutMs} ms for: ${what}`, { cause });
}
