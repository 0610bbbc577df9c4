import { createRequire } from "node:module";
import type { Logger } from "@sketchd/core";
import { destination, pino } from "pino";
import type pretty from "pino-pretty";

export const LOG_LEVELS = ["debug", "info", "warn", "error"] as const;
export type LogLevel = (typeof LOG_LEVELS)[number];

const STDERR = 2;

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
