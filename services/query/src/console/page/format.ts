// Formats numbers and times for display.

const LOCALE = "en-US";
const TIME: Intl.DateTimeFormatOptions = {
  hourCycle: "h23",
  year: "numeric",
  month: "short",
  day: "numeric",
  hour: "2-digit",
  minute: "2-digit",
  second: "2-digit",
  timeZoneName: "short",
};
const COMPACT = new Intl.NumberFormat(LOCALE, { notation: "compact", maximumSignificantDigits: 4 });
const AGES = [
  [86_400_000, "d"],
  [3_600_000, "h"],
  [60_000, "min"],
  [1000, "s"],
] as const;

/** A null counter could not be fetched, which is not the same as 0. */
export function formatNumber(number: number | null | undefined): string {
  return number == null ? "unknown" : Math.round(number).toLocaleString(LOCALE);
}

export function formatCompact(number: number): string {
  return COMPACT.format(number);
}

export function formatInterval({ lower, upper }: { lower: number; upper: number }): string {
  return `95% interval ${formatNumber(lower)} to ${formatNumber(upper)}`;
}

/** It names the zone's offset, since an hour comes twice when the clocks go back. */
export function formatTime(time: string | number, timeZone: string): string {
  return new Date(time).toLocaleString(LOCALE, { ...TIME, timeZone }).replace(/(\d\d:\d\d):00/, "$1");
}

export function formatDay(time: number, timeZone: string): string {
  return new Date(time).toLocaleDateString(LOCALE, {
    weekday: "short",
    year: "numeric",
    month: "short",
    day: "numeric",
    timeZone,
  });
}

export function formatMonth(time: number, timeZone: string): string {
  return new Date(time).toLocaleDateString(LOCALE, { year: "numeric", month: "long", timeZone });
}

export function formatCovered(
  { from, to }: { from?: string | null; to?: string | null },
  zone: string,
): string {
  const [start, end] = [from, to].map((time) => time && formatTime(time, zone));
  if (!start) return end ? `Before ${end}` : "All that is kept";
  if (!end) return `Since ${start}`;
  const offset = end.slice(end.lastIndexOf(" "));
  return `${start.endsWith(offset) ? start.slice(0, -offset.length) : start} to ${end}`;
}

export function formatAge(ms: number): string {
  const [unitMs, unit] = AGES.find(([each]) => ms >= 2 * each) ?? [];
  return unitMs ? `${Math.floor(ms / unitMs)} ${unit} ago` : "just now";
}

export function formatBytes(bytes: number): string {
  return bytes < 1e6 ? `${Math.ceil(bytes / 1e3)} KB` : `${(bytes / 1e6).toFixed(1)} MB`;
}
