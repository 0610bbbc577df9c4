import { setTimeout as sleep } from "node:timers/promises";

const POLL_MS = 25;

/**
 * Polls until `condition` gives something truthy, and returns that. A condition that throws counts as
 * "not yet", and its last error becomes the cause of the timeout.
 */
export async function until<T>(
  condition: () => T | Promise<T>,
  what: string,
  timeoutMs = 120_000,
): Promise<NonNullable<T>> {
  const deadline = performance.now() + timeoutMs;
  let cause: unknown;
  do {
    try {
      const result = await condition();
      if (result) return result;
      cause = undefined;
    } catch (error) {
      cause = error;
    }
    await sleep(POLL_MS);
  } while (performance.now() < deadline);
  throw new Error(`Waited ${timeoutMs} ms for: ${what}`, { cause });
}
