// Numbers are handled as text only, because a double would merge neighbouring 64-bit ids.

import { CASE_BIT, DOT, isDigit, LOWER_E, MINUS, PLUS, ZERO } from "../ascii";
import { byteAt, scratch } from "../bytes";
import { keyBytes } from "../limits";
import { Kind, Value } from "../value";
import { fail } from "./failure";

/** Exponents are capped here. No event has enough digits to bring a larger one back within the key size limit. */
const EXPONENT_MAX = 100_000_000;

export function scanNumber(at: usize): usize {
  if (byteAt(at) == MINUS) at++;
  if (!isDigit(byteAt(at))) return fail(at);
  at = byteAt(at) == ZERO ? at + 1 : skipDigits(at);
  if (byteAt(at) == DOT) {
    if (!isDigit(byteAt(++at))) return fail(at);
    at = skipDigits(at);
  }
  if ((byteAt(at) | CASE_BIT) != LOWER_E) return at;
  at = skipSign(at + 1);
  return isDigit(byteAt(at)) ? skipDigits(at) : fail(at);
}

/** Rewrites a validated literal as its canonical plain decimal: 4.20e1 as 42, 15e-1 as 1.5, -0 as 0. */
export function normalizeNumber(value: Value): void {
  const end = value.start + value.length;
  const digits = skipSign(value.start);
  const point = skipDigits(digits);
  if (point == end && byteAt(digits) != ZERO) {
    value.kind = value.length <= keyBytes ? Kind.Whole : Kind.Opaque;
    return;
  }

  const digitsEnd = byteAt(point) == DOT ? skipDigits(point + 1) : point;
  let first = digits;
  while (first < digitsEnd && isZeroOrPoint(first)) first++;
  if (first == digitsEnd) {
    value.set(Kind.Whole, digits, 1);
    return;
  }
  let last = digitsEnd - 1;
  while (isZeroOrPoint(last)) last--;

  // The powers of ten of the first and last digits that are not zero, then of the first and last to write.
  const exponent = digitsEnd < end ? readExponent(digitsEnd + 1, end) : 0;
  const firstPower = powerOf(first, point) + exponent;
  const lastPower = powerOf(last, point) + exponent;
  const top = max(firstPower, 0);
  const bottom = min(lastPower, 0);
  const negative = digits > value.start;
  const length = i32(negative) + (top - bottom + 1) + i32(bottom < 0);
  if (length > keyBytes) {
    value.kind = Kind.Opaque;
    return;
  }

  const text = scratch.extend(length);
  memory.fill(text, <u8>ZERO, length);
  if (negative) store<u8>(text, MINUS);
  const units = text + i32(negative) + top;
  if (bottom < 0) store<u8>(units + 1, DOT);
  for (let power = firstPower; first <= last; first++) {
    if (first == point) continue;
    store<u8>(units - power + i32(power < 0), byteAt(first));
    power--;
  }
  value.set(bottom < 0 ? Kind.Fraction : Kind.Whole, text, length);
}

function powerOf(digit: usize, point: usize): i32 {
  return <i32>(point - digit) - i32(digit < point);
}

function readExponent(start: usize, end: usize): i32 {
  let size = 0;
  for (let at = skipSign(start); at < end; at++) size = min(size * 10 + byteAt(at) - ZERO, EXPONENT_MAX);
  return byteAt(start) == MINUS ? -size : size;
}

function isZeroOrPoint(at: usize): bool {
  return byteAt(at) == ZERO || byteAt(at) == DOT;
}

function skipSign(at: usize): usize {
  return byteAt(at) == MINUS || byteAt(at) == PLUS ? at + 1 : at;
}

function skipDigits(at: usize): usize {
  while (isDigit(byteAt(at))) at++;
  return at;
}
