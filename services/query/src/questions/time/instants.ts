import { parseDuration } from "@sketchd/core";
import { Temporal } from "temporal-polyfill";

const EARLIEST = Date.parse("0001-01-01T00:00:00Z");
const LATEST = Date.parse("9999-12-31T23:59:59.999Z");
/** March 1973. Smaller numbers are not taken as epoch milliseconds. */
const EPOCH_MS_MIN = 1e11;

/** Reads ISO 8601 (in `zone` without an offset), epoch milliseconds, `now`, or a distance back such as `-24h`. */
export function parseTime(text: string, now: number, zone = "UTC"): number | undefined {
  const time = readTime(text, now, zone);
  return time >= EARLIEST && time <= LATEST ? time : undefined;
}

function readTime(text: string, now: number, zone: string): number {
  if (text === "now") return now;
  // 20150912, 2015 and epoch seconds would all be read as times in 1970, and the answer would be a misleading zero.
  if (/^-?\d+$/.test(text))
    return text === "0" || Math.abs(Number(text)) >= EPOCH_MS_MIN ? Number(text) : NaN;
  if (text.startsWith("-")) return now - (parseDuration(text.slice(1)) ?? NaN);
  const [, clock] = text.split(/[T ]/i);
  const suffix = clock === undefined ? "T00:00Z" : /[Z+-]/i.test(clock) ? "" : "Z";
  try {
    // Date.parse would accept 30 February, and even "1 2".
    const instant = Temporal.Instant.from(text + suffix);
    if (suffix === "" || zone === "UTC") return instant.epochMilliseconds;
    return instant.toZonedDateTimeISO("UTC").toPlainDateTime().toZonedDateTime(zone).epochMilliseconds;
  } catch {
    return NaN;
  }
}

export function formatTime(time: number): string {
  return new Date(time).toISOString();
}
