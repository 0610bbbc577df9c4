import { setTimeout } from "node:timers/promises";
import { aborted } from "@sketchd/async";
import type { Logger } from "@sketchd/core";

/** Everything acknowledged is already durable, so a stop that an outage holds up may simply be cut short. */
const STOP_DEADLINE_MS = 8000;

export interface Lifetime {
  /** Aborts when the process is to stop. */
  readonly signal: AbortSignal;
  /** Registers what to undo at exit. The last is undone first. */
  defer(close: () => Promise<void>): void;
  /** Stops the process, which then exits with this error. */
  fail(error: unknown): void;
}

/** Runs `body` until it returns, which SIGINT and SIGTERM ask it to do. */
export async function withLifetime(log: Logger, body: (lifetime: Lifetime) => Promise<void>): Promise<void> {
  const stop = new AbortController();
  const deferred: (() => Promise<void>)[] = [];
  const failures: unknown[] = [];
  const lifetime: Lifetime = {
    signal: stop.signal,
    defer: (close) => deferred.unshift(close),
    fail(error) {
      failures.push(error);
      stop.abort();
    },
  };
  // Not `once`: a terminal and npm both pass on Ctrl-C, so a second signal is no sign of impatience.
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => stop.abort());

  const overdue = aborted(stop.signal).then(async () => {
    log.info({}, "stopping");
    await setTimeout(STOP_DEADLINE_MS, undefined, { ref: false });
    log.warn({}, "stopping without waiting any longer");
    if (failures.length === 0) process.exit(0);
  });
  await Promise.race([body(lifetime), overdue]).catch((error: unknown) => {
    if (error !== stop.signal.reason) failures.push(error);
  });
  for (const close of deferred) await close();
  if (failures.length > 0) throw failures[0];
}
