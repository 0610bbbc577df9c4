import { aborted } from "@sketchd/async";
import type { Logger } from "@sketchd/core";

/** A shutdown that an outage delays is cut short after this. That is safe: all acknowledged writes are durable. */
const STOP_DEADLINE_MS = 8000;

export interface Lifetime {
  /** Aborts when the process must shut down. */
  readonly signal: AbortSignal;
  /** Registers a cleanup to run at exit. Cleanups run in reverse order of registration. */
  defer(close: () => Promise<void>): void;
  /** Stops the process, which then exits with this error. */
  fail(error: unknown): void;
  /** Whether `fail` was called. */
  hasFailed(): boolean;
  /** Restarts the deadline of a shutdown. The caller must bound how long it does so. */
  postponeDeadline(): void;
}

/** Runs `body` and then the cleanups. SIGINT and SIGTERM abort the lifetime's signal, which asks `body` to return. */
export async function withLifetime(log: Logger, body: (lifetime: Lifetime) => Promise<void>): Promise<void> {
  const stop = new AbortController();
  const deferred: (() => Promise<void>)[] = [];
  const failures: unknown[] = [];
  let deadline: NodeJS.Timeout | undefined;
  const lifetime: Lifetime = {
    signal: stop.signal,
    defer: (close) => deferred.unshift(close),
    fail(error) {
      failures.push(error);
      stop.abort();
    },
    hasFailed: () => failures.length > 0,
    postponeDeadline: () => void deadline?.refresh(),
  };
  // Not `once`: both the terminal and npm forward Ctrl-C, so a second signal must not kill the process.
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => stop.abort());

  const overdue = aborted(stop.signal).then(async () => {
    log.info({}, "stopping");
    await new Promise((resolve) => (deadline = setTimeout(resolve, STOP_DEADLINE_MS).unref()));
    log.warn({}, "stopping without waiting any longer");
    if (failures.length === 0) process.exit(0);
  });
  await Promise.race([body(lifetime), overdue]).catch((error: unknown) => {
    const isStop = stop.signal.aborted && [error, (error as Error).cause].includes(stop.signal.reason);
    if (!isStop) failures.push(error);
  });
  for (const close of deferred) await close();
  if (failures.length > 0) throw failures[0];
}
