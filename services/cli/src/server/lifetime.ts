import type { Logger } from "@sketchd/core";
import type { Defer } from "./backend.ts";

/** Everything acknowledged is already durable, so a stop that an outage holds up may simply be cut short. */
const STOP_DEADLINE_MS = 8000;

/** Runs `body` with a signal that SIGINT and SIGTERM abort, then undoes what it deferred, last first. */
export async function withLifetime(
  log: Logger,
  body: (signal: AbortSignal, defer: Defer) => Promise<void>,
): Promise<void> {
  const stop = new AbortController();
  const cutShort = (): void => {
    log.warn({}, "stopping without waiting any longer");
    process.exit(0);
  };
  for (const signal of ["SIGINT", "SIGTERM"]) {
    // A terminal and npm both pass on Ctrl-C, so a second signal is no sign of impatience.
    process.on(signal, () => {
      if (stop.signal.aborted) return;
      log.info({ signal }, "stopping");
      setTimeout(cutShort, STOP_DEADLINE_MS).unref();
      stop.abort();
    });
  }

  const deferred: (() => Promise<void>)[] = [];
  try {
    await body(stop.signal, (close) => deferred.unshift(close));
  } catch (error) {
    if (error !== stop.signal.reason) throw error;
  } finally {
    for (const close of deferred) await close();
  }
}
