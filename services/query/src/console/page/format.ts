// Formats numbers and times for display. Times are in UTC, which windows align to.

const LOCALE = "en-US";
const TIME = new Intl.DateTimeFormat(LOCALE, {
  timeZone: "UTC",
  hourCycle: "h23",
  dateStyle: "medium",
  timeStyle: "medium",
});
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

export function formatTime(time: string | number): string {
  return TIME.format(new Date(time)).replace(/(\d\d:\d\d):00/, "$1");
}

export function formatCovered(from?: string | null, to?: string | null): string {
  if (from && to) return `${formatTime(from)} to ${formatTime(to)}`;
  if (from) return `Since ${formatTime(from)}`;
  return to ? `Before ${formatTime(to)}` : "All that is kept";
}

export function formatAge(ms: number): string {
  const [unitMs, unit] = AGES.find(([each]) => ms >= 2 * each) ?? [];
  return unitMs ? `${Math.floor(ms / unitMs)} ${unit} ago` : "just now";
}

export function formatBytes(bytes: number): string {
  return bytes < 1e6 ? `${Math.ceil(bytes / 1e3)} KB` : `${(bytes / 1e6).toFixed(1)} MB`;
}
