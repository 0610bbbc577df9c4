// The ticks of a time axis. uPlot's own ticks drift by an hour where a zone's clocks change.
import type { Temporal } from "temporal-polyfill";
import { durationMs } from "../data/ranges.ts";
import { inZone } from "../data/time.ts";

export interface Tick {
  readonly time: number;
  readonly label: string;
}

const DAY_MS = durationMs("1d");
const MONTH_MS = 30 * DAY_MS;
const CLOCK_SPACINGS_MS = "1s 5s 15s 30s 1m 2m 5m 15m 30m 1h 2h 3h 6h 12h".split(" ").map(durationMs);
const DAY_SPACINGS = [1, 2, 7, 14];
const MONTH_SPACINGS = [1, 2, 3, 6, 12, 24, 60, 120, 600, 1200];
const FIRST_MONDAY = 4;
const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");

/** Ticks at round wall-clock times in [from, to], at least about `leastMs` apart. Only a day's start gets a date. */
export function ticksOf(from: number, to: number, zone: string, leastMs: number): Tick[] {
  const [first, last] = [inZone(from, zone), inZone(to, zone)];
  const spacingMs = CLOCK_SPACINGS_MS.find((ms) => ms >= leastMs);
  const days = DAY_SPACINGS.find((each) => each * DAY_MS >= leastMs);
  const months = MONTH_SPACINGS.find((each) => each * MONTH_MS >= leastMs) ?? 12_000;
  const ticks = spacingMs
    ? clockTicks(first, last, spacingMs)
    : days
      ? dayTicks(first, last, days)
      : monthTicks(first, last, months);
  return ticks.filter(({ time }) => time >= from && time <= to).sort((a, b) => a.time - b.time);
}

function dayLabel({ month, day }: Temporal.PlainDate): string {
  return `${MONTHS[month - 1]} ${day}`;
}

/** A range that is short enough for these ticks has one clock change at most. */
function clockTicks(first: Temporal.ZonedDateTime, last: Temporal.ZonedDateTime, spacingMs: number): Tick[] {
  const ticks: Tick[] = [];
  for (const offsetNs of new Set([first.offsetNanoseconds, last.offsetNanoseconds])) {
    const offsetMs = offsetNs / 1e6;
    const start = Math.ceil((first.epochMilliseconds + offsetMs) / spacingMs) * spacingMs - offsetMs;
    for (let time = start; time <= last.epochMilliseconds; time += spacingMs) {
      const local = inZone(time, first.timeZoneId);
      if (local.offsetNanoseconds !== offsetNs) continue;
      const clock = local.toPlainTime().toString({ smallestUnit: spacingMs < 60_000 ? "second" : "minute" });
      ticks.push({ time, label: local.equals(local.startOfDay()) ? dayLabel(local.toPlainDate()) : clock });
    }
  }
  return ticks;
}

function dayTicks(first: Temporal.ZonedDateTime, last: Temporal.ZonedDateTime, days: number): Tick[] {
  const sinceMonday = first.toPlainDate().since("1970-01-01").days - FIRST_MONDAY;
  const start = first.toPlainDate().subtract({ days: sinceMonday % days });
  return datesFrom(start, last, { days }, dayLabel);
}

function monthTicks(first: Temporal.ZonedDateTime, last: Temporal.ZonedDateTime, months: number): Tick[] {
  const past = (first.year * 12 + first.month - 1) % months;
  const start = first.toPlainDate().with({ day: 1 }).subtract({ months: past });
  return datesFrom(start, last, { months }, ({ year, month }) =>
    months >= 12 ? String(year) : `${MONTHS[month - 1]} ${year}`,
  );
}

function datesFrom(
  start: Temporal.PlainDate,
  last: Temporal.ZonedDateTime,
  spacing: Temporal.DurationLike,
  labelOf: (date: Temporal.PlainDate) => string,
): Tick[] {
  const ticks: Tick[] = [];
  for (let date = start; ; date = date.add(spacing)) {
    const time = date.toZonedDateTime(last.timeZoneId).epochMilliseconds;
    if (time > last.epochMilliseconds) return ticks;
    ticks.push({ time, label: labelOf(date) });
  }
}
