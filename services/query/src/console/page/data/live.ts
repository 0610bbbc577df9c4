// Keeps an answer current by polling, one request at a time.
import { SketchdError } from "@sketchd/client";
import { useEffect, useState } from "preact/hooks";

/** `value` and `problem` are both unset until the first response. A failure replaces the last value. */
export interface Live<Value> {
  readonly value?: Value;
  readonly problem?: SketchdError;
  /** The value is overdue for replacement: the tab was hidden, or the server is slow. */
  readonly outdated?: boolean;
}

export type Load<Value> = (signal: AbortSignal) => Promise<Value>;

const INTERVAL_MS = 2000;
const OVERDUE_MS = 3000;
/** A slow question is polled less often, so that an open tab takes only a small share of the server's time. */
const PAUSE_PER_REQUEST_TIME = 4;
const PAUSE_MS_MAX = 30_000;

function poll<Value>(load: Load<Value>, publish: (live: Live<Value>) => void): () => void {
  const stopped = new AbortController();
  const { signal } = stopped;
  let latest: Live<Value> = {};
  let timer: number | undefined;
  let asking = false;

  function markOutdated(): void {
    if (!signal.aborted) publish({ ...latest, outdated: true });
  }

  async function ask(): Promise<void> {
    clearTimeout(timer);
    if (document.hidden) return markOutdated();
    if (asking) return;
    asking = true;
    const startedAt = performance.now();
    const overdue = setTimeout(markOutdated, OVERDUE_MS);
    try {
      latest = { value: await load(signal) };
    } catch (error) {
      latest = {
        problem: error instanceof SketchdError ? error : new SketchdError("internal", String(error)),
      };
    }
    clearTimeout(overdue);
    asking = false;
    if (signal.aborted) return;
    publish(latest);
    const pauseMs = Math.min(PAUSE_MS_MAX, PAUSE_PER_REQUEST_TIME * (performance.now() - startedAt));
    timer = setTimeout(() => void ask(), latest.problem ? INTERVAL_MS : Math.max(INTERVAL_MS, pauseMs));
  }

  document.addEventListener("visibilitychange", () => void ask(), { signal });
  void ask();
  return () => {
    stopped.abort();
    clearTimeout(timer);
  };
}

/** `question` must contain everything that `start` depends on. An earlier question's answer is never returned. */
export function useLive<Value>(question: unknown, start: () => Load<Value>): Live<Value> {
  const key = JSON.stringify(question);
  const [held, setHeld] = useState<{ key: string; live: Live<Value> }>();
  useEffect(() => {
    setHeld(undefined);
    return poll(start(), (live) => setHeld({ key, live }));
  }, [key]);
  return held?.key === key ? held.live : {};
}

/** Follows `value` once it has stayed the same for `pauseMs`, so that typing doesn't ask a question for each letter. */
export function useSettled<Value>(value: Value, pauseMs: number): Value {
  const [settled, setSettled] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(value), pauseMs);
    return () => clearTimeout(timer);
  }, [value]);
  return settled;
}
