// Wall-clock times in the zone that the user has chosen.
import { Temporal } from "temporal-polyfill";

export const UTC = "UTC";
export const BROWSER_ZONE = new Intl.DateTimeFormat().resolvedOptions().timeZone;

const DATE = /^\d{4}-\d\d-\d\d$/;
const LOCAL_TIME = /^\d{4}-\d\d-\d\dT[\d:.]+$/;

export function inZone(time: number, zone: string): Temporal.ZonedDateTime {
  return Temporal.Instant.fromEpochMilliseconds(Math.round(time)).toZonedDateTimeISO(zone);
}

export function isZone(text: string): boolean {
  try {
    // The page uses both of these, and they need not accept the same names.
    new Intl.DateTimeFormat(undefined, { timeZone: text });
    inZone(0, text);
    return true;
  } catch {
    return false;
  }
}

/**
 * The time that a bound of a range stands for. A date with no time is the whole day, so as `to` it is that day's end.
 * Undefined for text that only the server can read, such as `-24h`, or can find fault with.
 */
export function timeOf(bound: "from" | "to", text: string, zone: string): number | undefined {
  try {
    if (DATE.test(text)) {
      const day = Temporal.PlainDate.from(text).add({ days: bound === "to" ? 1 : 0 });
      return day.toZonedDateTime(zone).epochMilliseconds;
    }
    if (LOCAL_TIME.test(text))
      return Temporal.PlainDateTime.from(text).toZonedDateTime(zone).epochMilliseconds;
    return Temporal.Instant.from(text).epochMilliseconds;
  } catch {
    return undefined;
  }
}

/** A bound as the values of a date input and a time input. */
export function inputsOf(text: string, zone: string): [date: string, time: string] {
  if (DATE.test(text)) return [text, ""];
  const time = timeOf("from", text, zone);
  if (time === undefined) return ["", ""];
  const local = inZone(time, zone);
  return [local.toPlainDate().toString(), local.toPlainTime().toString({ smallestUnit: "minute" })];
}
