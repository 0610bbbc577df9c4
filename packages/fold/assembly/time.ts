// Parses an event's time as whole epoch milliseconds, rounded down. The functions return NaN for an invalid time.

import { CASE_BIT, COLON, COMMA, DOT, isDigit, LOWER_T, LOWER_Z, MINUS, PLUS, SPACE, ZERO } from "./ascii";
import { byteAt } from "./bytes";
import { fromLocal } from "./host";
import { Kind, Value } from "./value";

const MINUTE_MS = 60_000;
const DAY_MS = 86_400_000;
/** A string of fewer digits is more likely a year or a date than a time before March 1973. */
const EPOCH_TEXT_DIGITS_MIN = 9;

// A cache of the last date that was parsed, which the next event is likely to share.
let lastDateHead: u64 = 0;
let lastDateTail: u64 = 0;
let midnight: f64 = NaN;

let hasZone = false;

/** Makes the host convert times that have no UTC offset. Without this call, they are read as UTC. */
export function useZone(): void {
  hasZone = true;
}

export function parseTime(value: Value): f64 {
  if (value.kind == Kind.Opaque) return NaN;
  const end = value.start + value.length;
  if (value.kind == Kind.Whole || value.kind == Kind.Fraction) return parseEpoch(value.start, end, 1);
  const time = parseIso(value.start, end);
  return isNaN(time) ? parseEpoch(value.start, end, EPOCH_TEXT_DIGITS_MIN) : time;
}

/** Up to 11 digits are seconds, 14 milliseconds, 17 microseconds and 20 nanoseconds. */
function parseEpoch(start: usize, end: usize, digitsMin: i32): f64 {
  const negative = byteAt(start) == MINUS;
  if (negative) start++;
  let point = start;
  while (point < end && isDigit(byteAt(point))) point++;
  const digits = <i32>(point - start);
  if (digits < digitsMin || digits > 20) return NaN;
  if (point < end && (byteAt(point) != DOT || point + 1 == end)) return NaN;

  let wanted = digits + (digits <= 11 ? 3 : digits <= 14 ? 0 : digits <= 17 ? -3 : -6);
  let ms: i64 = 0;
  let inexact = false;
  for (let at = start; at < end; at++) {
    if (at == point) continue;
    if (!isDigit(byteAt(at))) return NaN;
    if (wanted-- > 0) ms = ms * 10 + (byteAt(at) - ZERO);
    else if (byteAt(at) != ZERO) inexact = true;
  }
  for (; wanted > 0; wanted--) ms *= 10;
  return <f64>(negative ? -ms - i64(inexact) : ms);
}

/**
 * Parses a calendar date with an optional time and offset: 2026-03-01T10:00:00.123+01:00 or 20260301T100000Z. It may
 * read a few bytes past `end`, but it then can't finish exactly at `end`, and so returns NaN.
 */
function parseIso(at: usize, end: usize): f64 {
  const dash = i32(byteAt(at + 4) == MINUS);
  // The date's bytes, as two words that overlap.
  const head = load<u64>(at);
  const tail = load<u64>(at + 2 * dash);
  if (head != lastDateHead || tail != lastDateTail) {
    lastDateHead = head;
    lastDateTail = tail;
    midnight = parseDate(at, dash);
  }

  at += 8 + 2 * dash;
  if (at == end) return inZone(midnight);
  if ((byteAt(at) | CASE_BIT) != LOWER_T && byteAt(at) != SPACE) return NaN;
  return parseClock(at + 1, end, dash);
}

function inZone(local: f64): f64 {
  return hasZone && !isNaN(local) ? fromLocal(local) : local;
}

function parseDate(at: usize, dash: i32): f64 {
  const century = twoDigits(at);
  const yearOfCentury = twoDigits(at + 2);
  const month = twoDigits(at + 4 + dash);
  const day = twoDigits(at + 6 + 2 * dash);
  if ((century | yearOfCentury) < 0 || (dash != 0 && byteAt(at + 7) != MINUS)) return NaN;
  const year = century * 100 + yearOfCentury;
  if (month < 1 || month > 12 || day < 1 || day > daysInMonth(year, month)) return NaN;
  return <f64>daysSinceEpoch(year, month, day) * DAY_MS;
}

/** Parses a time of day on the date of `midnight`. `colon` is 1 if colons separate the numbers, and otherwise 0. */
function parseClock(at: usize, end: usize, colon: i32): f64 {
  const hour = twoDigits(at);
  const minute = twoDigits(at + 2 + colon);
  if ((hour | minute) < 0 || minute > 59 || (colon != 0 && byteAt(at + 2) != COLON)) return NaN;
  let ms = (hour * 60 + minute) * MINUTE_MS;
  at += 4 + colon;

  if (at < end && (colon != 0 ? byteAt(at) == COLON : isDigit(byteAt(at)))) {
    const second = twoDigits(at + colon);
    if (second < 0 || second > 60) return NaN;
    // A leap second stays in its own minute.
    ms += min(second, 59) * 1000;
    at += 2 + colon;
    if (at < end && (byteAt(at) == DOT || byteAt(at) == COMMA)) {
      if (++at == end || !isDigit(byteAt(at))) return NaN;
      for (let scale: u32 = 100; at < end && isDigit(byteAt(at)); scale /= 10) {
        ms += (byteAt(at++) - ZERO) * scale;
      }
    }
  }
  if (ms > DAY_MS) return NaN;
  const local = midnight + <f64>ms;
  return at == end ? inZone(local) : local - parseOffset(at, end);
}

/** Parses a UTC offset: Z, +01, +0100 or +01:00. */
function parseOffset(at: usize, end: usize): f64 {
  const length = <i32>(end - at);
  const sign = byteAt(at);
  if (length == 1 && (sign | CASE_BIT) == LOWER_Z) return 0;
  if (sign != PLUS && sign != MINUS) return NaN;
  if (length != 3 && length != 5 && !(length == 6 && byteAt(at + 3) == COLON)) return NaN;
  const hours = twoDigits(at + 1);
  const minutes = length == 3 ? 0 : twoDigits(end - 2);
  if (<u32>hours > 23 || <u32>minutes > 59) return NaN;
  return (hours * 60 + minutes) * (sign == MINUS ? -MINUTE_MS : MINUTE_MS);
}

/** Returns -1 unless both bytes are digits. */
function twoDigits(at: usize): i32 {
  const tens = <u32>(byteAt(at) - ZERO);
  const units = <u32>(byteAt(at + 1) - ZERO);
  return max(tens, units) < 10 ? <i32>(tens * 10 + units) : -1;
}

function daysInMonth(year: u32, month: u32): i32 {
  if (month == 2) return year % 4 == 0 && (year % 100 != 0 || year % 400 == 0) ? 29 : 28;
  return month == 4 || month == 6 || month == 9 || month == 11 ? 30 : 31;
}

/** Counts years from March, which puts leap days last, and from the year -400, which keeps them positive. */
function daysSinceEpoch(year: u32, month: u32, day: u32): i32 {
  const years = year + 400 - u32(month <= 2);
  const months = month <= 2 ? month + 9 : month - 3;
  const days = years * 365 + years / 4 - years / 100 + years / 400 + (153 * months + 2) / 5 + day;
  const daysAtEpoch = 865_566;
  return <i32>days - daysAtEpoch;
}
