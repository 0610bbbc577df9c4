import { LOG_LEVELS, type LogLevel } from "@sketchd/runtime";
import { InvalidArgumentError, Option } from "commander";
import { parseSize } from "./budget.ts";

export interface ServerFlags {
  readonly config?: string;
  readonly dataDir?: string;
  readonly host: string;
  readonly port: number;
  readonly redisPort?: number;
  readonly advertise?: string;
  /** In bytes. */
  readonly memory?: number;
  readonly logLevel: LogLevel;
}

export const DEFAULT_DATA_DIR = "sketchd-data";

function parsePort(text: string): number {
  if (/^\d{1,5}$/.test(text) && Number(text) <= 65_535) return Number(text);
  throw new InvalidArgumentError("It must be a number from 0 to 65535.");
}

function parseAdvertise(text: string): string {
  if (/^https?:\/\//.test(text) && URL.canParse(text)) return new URL(text).origin;
  throw new InvalidArgumentError("It must be a URL such as http://127.0.0.1:7481.");
}

function parseMemory(text: string): number {
  const bytes = parseSize(text);
  if (bytes !== undefined) return bytes;
  throw new InvalidArgumentError("It must be a size with a unit, such as 512MB or 1.5GB.");
}

/** Each flag also reads its SKETCHD_* variable. */
export const FLAGS = {
  config: new Option("--config <file>", "the YAML file of sources and sketches").env("SKETCHD_CONFIG"),
  dataDir: new Option("--data-dir <dir>", `where state is kept (default: "${DEFAULT_DATA_DIR}")`).env(
    "SKETCHD_DATA_DIR",
  ),
  host: new Option("--host <host>", "the address to listen on").env("SKETCHD_HOST").default("127.0.0.1"),
  port: new Option("--port <port>", "the HTTP port; 0 takes a free one")
    .env("SKETCHD_PORT")
    .argParser(parsePort)
    .default(7480),
  redisPort: new Option("--redis-port <port>", "also serve Redis clients on this port; 0 takes a free one")
    .env("SKETCHD_REDIS_PORT")
    .argParser(parsePort),
  advertise: new Option(
    "--advertise <url>",
    "where query processes reach this merger (default: host and port)",
  )
    .env("SKETCHD_ADVERTISE")
    .argParser(parseAdvertise),
  memory: new Option(
    "--memory <size>",
    "the process's memory budget, such as 512MB (default: by the container's or the machine's memory)",
  )
    .env("SKETCHD_MEMORY")
    .argParser(parseMemory),
  logLevel: new Option("--log-level <level>", "the least that is logged")
    .env("SKETCHD_LOG_LEVEL")
    .choices(LOG_LEVELS)
    .default("info"),
} as const;
