import { createRequire } from "node:module";
import type { Logger } from "@sketchd/core";
import { destination, pino } from "pino";
import type pretty from "pino-pretty";

export const LOG_LEVELS = ["debug", "info", "warn", "error"] as const;
export type LogLevel = (typeof LOG_LEVELS)[number];

const STDERR = 2;
const THROTTLE_PERIOD_MS = 10_000;
const LINES_PER_PERIOD = 5;

/** Logs to standard error: as JSON lines, or pretty-printed on a terminal. */
export function createLogger(role: string, level: LogLevel): Logger {
  const stream = process.stderr.isTTY
    ? loadPretty()({ destination: STDERR, sync: true, singleLine: true, ignore: "pid,hostname,role" })
    : destination({ dest: STDERR, sync: true });
  return pino({ level }, stream).child({ role });
}

function loadPretty(): typeof pretty {
  return createRequire(import.meta.url)("pino-pretty") as typeof pretty;
}

/**
 * Logs at most a few lines for each message every ten seconds. The next line that passes says how many were
 * `suppressed`. Messages must be constants; whatever varies belongs in the fields.
 */
export function throttled(log: Logger): Logger {
  const periods = new Map<string, { start: number; lines: number }>();
  const method = (level: LogLevel): Logger[LogLevel] => {
    return (fields, message) => {
      const now = performance.now();
      const period = periods.get(message);
      if (period && now - period.start < THROTTLE_PERIOD_MS) {
        if (++period.lines <= LINES_PER_PERIOD) log[level](fields, message);
        return;
      }
      periods.set(message, { start: now, lines: 1 });
      const suppressed = (period?.lines ?? 0) - LINES_PER_PERIOD;
      log[level](suppressed > 0 ? { ...fields, suppressed } : fields, message);
    };
  };
  return { debug: method("debug"), info: method("info"), warn: method("warn"), error: method("error") };
}
