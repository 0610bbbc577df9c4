import { canRetry, hasCode, type Logger, type SketchdError } from "@sketchd/core";
import { sleep } from "./signals.ts";

export interface RetryOptions {
  /** Once it aborts, the last failure is thrown. The first attempt is made even if it has already aborted. */
  readonly signal?: AbortSignal;
  /** No attempt begins later than this after the first. */
  readonly withinMs?: number;
  /** Measures `withinMs`. By default it is `performance.now`. */
  readonly clock?: () => number;
  /** The pause doubles from `first` to `longest`, less a random jitter of up to half. */
  readonly backoffMs?: { readonly first: number; readonly longest: number };
  /** Called for each failure that will be retried. */
  readonly onRetry?: (error: SketchdError, elapsedMs: number) => void;
}

/** Repeats `attempt` for as long as it fails with an error whose `canRetry` is set. */
export async function retry<Result>(attempt: () => Promise<Result>, options: RetryOptions): Promise<Result> {
  const { signal, withinMs = Infinity, backoffMs = { first: 100, longest: 2000 }, onRetry } = options;
  const { clock = (): number => performance.now() } = options;
  const startedAt = clock();
  for (let pauseMs = backoffMs.first; ; pauseMs = Math.min(2 * pauseMs, backoffMs.longest)) {
    try {
      return await attempt();
    } catch (error) {
      const elapsedMs = clock() - startedAt;
      const mayGoOn = !signal?.aborted && elapsedMs + pauseMs <= withinMs;
      if (!(mayGoOn && canRetry(error))) throw error;
      onRetry?.(error, elapsedMs);
      await sleep(pauseMs * (0.5 + Math.random() / 2), signal);
      if (signal?.aborted) throw error;
    }
  }
}

/** A `catch` handler for work that an outage may interrupt without harm. Other errors are thrown again. */
export function ignoreUnavailable(error: unknown): undefined {
  if (hasCode(error, "unavailable")) return undefined;
  throw error;
}

/** Like `ignoreUnavailable`, for work that is repeated periodically. It logs the outage as a stall. */
export function logUnavailable(log: Logger, fields: object, message: string): (error: unknown) => undefined {
  return (error) => {
    if (!hasCode(error, "unavailable")) throw error;
    log.warn({ ...fields, reason: error.message, stalled: true }, message);
  };
}
