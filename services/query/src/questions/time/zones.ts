// Days are numbered from 1970-01-01, on the zone's own calendar.
import { LRUCache } from "lru-cache";
import { Temporal } from "temporal-polyfill";

export const DAY_MS = 86_400_000;
const EPOCH_DATE = new Temporal.PlainDate(1970, 1, 1);

// Temporal takes tens of microseconds to find a day's start, and dashboards ask for the same days again and again.
const dayStarts = new LRUCache<string, number>({ max: 50_000 });

/** Returns the zone's canonical spelling, or undefined if there is no such zone. */
export function parseZone(text: string): string | undefined {
  try {
    return new Temporal.ZonedDateTime(0n, text).timeZoneId;
  } catch {
    return undefined;
  }
}

/** The day's first instant: midnight, unless the clocks skipped it. */
export function startOfDay(zone: string, day: number): number {
  if (zone === "UTC") return day * DAY_MS;
  const key = `${zone} ${day}`;
  let start = dayStarts.get(key);
  if (start === undefined) {
    start = EPOCH_DATE.add({ days: day }).toZonedDateTime(zone).epochMilliseconds;
    dayStarts.set(key, start);
  }
  return start;
}

export function dayOf(zone: string, time: number): number {
  // No zone is a whole day ahead of UTC.
  let day = Math.floor(time / DAY_MS) + 1;
  while (startOfDay(zone, day) > time) day--;
  return day;
}
