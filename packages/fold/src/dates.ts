// Parses dates as people and spreadsheets write them in files. Only unambiguous dates are accepted.

import type { FromLocal } from "./zone.ts";

const MONTHS = "january february march april may june july august september october november december".split(
  " ",
);
const TEXT_CHARS_MAX = 100;
const MINUTE_MS = 60_000;

const CLOCK =
  /(?:^|[\sT:])(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d{1,9}))?)?(?:\s*([ap])\.?m\b\.?)?(?:\s*(z\b|utc|gmt))?(?:\s*([+-])(\d\d)(?::?(\d\d))?)?/i;
/** Words to ignore: a weekday, the "at" before a time, and the suffix of "1st". */
const FILLERS =
  /\b(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?\b|\bat\b|(?<=\d)(?:st|nd|rd|th)\b/gi;
/** The zone name in parentheses that JavaScript's Date puts after the offset. */
const ZONE_NAME = /(?<=[+-]\d{4}) \(.*\)$/;

/** Returns epoch milliseconds, or undefined for no date. `fromLocal` applies unless the text has an offset or UTC. */
export function readDate(
  text: string,
  fromLocal: FromLocal = (local) => local,
): number | "ambiguous" | undefined {
  if (text.length > TEXT_CHARS_MAX) return undefined;
  const plain = text.trim().replace(ZONE_NAME, "");
  const clock = CLOCK.exec(plain);
  const day = readDay(plain.replace(CLOCK, " ").replace(FILLERS, "").trim());
  const time = clock ? readClock(clock) : { ms: 0, isLocal: true };
  if (time === undefined) return undefined;
  if (typeof day !== "number") return day;
  return time.isLocal ? fromLocal(day + time.ms) : day + time.ms;
}

function readDay(text: string): number | "ambiguous" | undefined {
  const parts = text.split(/[\s,./-]+/).filter(Boolean);
  const named = parts.findIndex((part) => !/^\d+$/.test(part));
  const [first = "", second = "", third = ""] = parts;
  if (parts.length !== 3 || named === 2) return undefined;
  if (first.length === 4 && named !== 0) return midnightOf(first, second, third);
  // Without a four-digit year, any of the three parts could be the year.
  if (third.length !== 4)
    return parts.every((part, at) => at === named || /^\d\d?$/.test(part)) ? "ambiguous" : undefined;

  const readings = new Set([midnightOf(third, second, first)]);
  // Every locale that separates the numbers with dots puts the day first.
  if (!/^\d+\.\s*\d+\./.test(text)) readings.add(midnightOf(third, first, second));
  readings.delete(undefined);
  return readings.size > 1 ? "ambiguous" : [...readings][0];
}

function midnightOf(year: string, month: string, day: string): number | undefined {
  const name = month.toLowerCase();
  const index = /^\d/.test(name)
    ? Number(name) - 1
    : MONTHS.findIndex((each) => name.length >= 3 && each.startsWith(name));
  const date = new Date(Date.UTC(Number(year), index, Number(day)));
  const isReal =
    date.getUTCFullYear() === Number(year) &&
    date.getUTCMonth() === index &&
    date.getUTCDate() === Number(day);
  return isReal ? date.getTime() : undefined;
}

function readClock(match: RegExpExecArray): { ms: number; isLocal: boolean } | undefined {
  const [hours, minutes, seconds = "0", fraction = "", amOrPm] = match.slice(1);
  const [utc, sign, offsetHours = "0", offsetMinutes = "0"] = match.slice(6);
  if (Number(hours) > (amOrPm ? 12 : 23) || Number(offsetHours) > 23) return undefined;
  if ([minutes, seconds, offsetMinutes].some((part) => Number(part) > 59)) return undefined;
  const hour = amOrPm ? (Number(hours) % 12) + (amOrPm.toLowerCase() === "p" ? 12 : 0) : Number(hours);
  const offset = (Number(offsetHours) * 60 + Number(offsetMinutes)) * (sign === "-" ? -1 : 1);
  const ms = Number(seconds) * 1000 + Number(fraction.padEnd(3, "0").slice(0, 3));
  return { ms: (hour * 60 + Number(minutes) - offset) * MINUTE_MS + ms, isLocal: !utc && !sign };
}
