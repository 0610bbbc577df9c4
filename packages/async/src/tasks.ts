import { setMaxListeners } from "node:events";
import { SketchdError } from "@sketchd/core";
import { ReplyTimeout } from "./reply-timeout.ts";
import { onAbort } from "./signals.ts";

export type Task = (signal: AbortSignal) => Promise<void>;

/** Runs tasks concurrently until all have returned. The first failure aborts the others, and is then thrown. */
export async function together(signal: AbortSignal, tasks: readonly Task[]): Promise<void> {
  const stop = new AbortController();
  setMaxListeners(0, stop.signal);
  const stopListening = onAbort([signal], () => stop.abort());
  const failures: unknown[] = [];
  const fail = (error: unknown): void => {
    failures.push(error);
    stop.abort();
  };
  await Promise.all(tasks.map((task) => task(stop.signal).catch(fail)));
  stopListening();
  if (failures.length > 0) throw failures[0];
}

/** Wraps `call` so that callers share the call that is in flight, if there is one. */
export function singleFlight<Result>(call: () => Promise<Result>): () => Promise<Result> {
  let inFlight: Promise<Result> | undefined;
  return () => (inFlight ??= call().finally(() => (inFlight = undefined)));
}

/** Rejects with `unavailable` after `ms`, and leaves `work` running. `who` is the party that was asked. */
export function withTimeout<Result>(ms: number, who: string, work: Promise<Result>): Promise<Result> {
  return new Promise((resolve, reject) => {
    const giveUp = (): void =>
      reject(new SketchdError("unavailable", `${who} did not answer within ${ms} ms`));
    const timeout = new ReplyTimeout(ms, giveUp);
    void work.then(resolve, reject).finally(() => timeout.clear());
  });
}
