import {
  BACKSLASH,
  CASE_BIT,
  isDigit,
  LOWER_A,
  LOWER_B,
  LOWER_F,
  LOWER_N,
  LOWER_R,
  LOWER_T,
  LOWER_U,
  NEWLINE,
  QUOTE,
  RETURN,
  SLASH,
  SPACE,
  TAB,
  ZERO,
} from "../ascii";
import { byteAt } from "../bytes";
import { Rejection } from "../codes";
import { charactersLength, writeUtf8 } from "../utf8";
import { fail } from "./failure";

const REPLACEMENT_CHARACTER = 0xfffd;
const NAMES_REMEMBERED = 256;
const NAME_LENGTHS = memory.data(NAMES_REMEMBERED);

/** Whether the most recently scanned string contained an escape. */
export let wasEscaped = false;

/** Validates the string whose opening quote is at `at`. */
export function scanString(at: usize): usize {
  wasEscaped = false;
  at = skipPlainText(at + 1);
  return byteAt(at) == QUOTE ? at + 1 : scanRestOfString(at);
}

/**
 * Like `scanString`, for an event's `nth` member name. It guesses that the name is as long as in the previous event, so
 * that the processor can run ahead speculatively instead of waiting for the search.
 */
export function scanName(at: usize, nth: i32): usize {
  const memo = NAME_LENGTHS + (nth & (NAMES_REMEMBERED - 1));
  const guess = byteAt(memo);
  const length = ctz(findSpecials(at + 1));
  if (length == guess && byteAt(at + 1 + guess) == QUOTE) {
    wasEscaped = false;
    return at + guess + 2;
  }
  store<u8>(memo, length & 15);
  return scanString(at);
}

function skipPlainText(at: usize): usize {
  while (true) {
    const found = findSpecials(at);
    if (found != 0) return at + ctz(found);
    at += 16;
  }
}

/** Returns a bit for each quote, backslash, control character and non-ASCII byte among the next sixteen. */
function findSpecials(at: usize): i32 {
  const bytes = v128.load(at);
  const quotes = i8x16.eq(bytes, i8x16.splat(<i8>QUOTE));
  const backslashes = i8x16.eq(bytes, i8x16.splat(<i8>BACKSLASH));
  // In a signed comparison, non-ASCII bytes are below the space too.
  const others = i8x16.lt_s(bytes, i8x16.splat(<i8>SPACE));
  return i8x16.bitmask(v128.or(v128.or(quotes, backslashes), others));
}

function scanRestOfString(at: usize): usize {
  for (let byte = byteAt(at); byte != QUOTE; byte = byteAt(at)) {
    if (byte >= 0x80) {
      // Of the special bytes, only the ASCII ones interrupt the text.
      const stops = findSpecials(at) & ~i8x16.bitmask(v128.load(at));
      const length = charactersLength(at, ctz(stops | (1 << 16)));
      if (length == 0) return fail(at, Rejection.BadUtf8);
      at += length;
    } else if (byte == BACKSLASH) {
      if (escapedUnit(at) < 0) return fail(at + 1);
      wasEscaped = true;
      at += escapeLength(at);
    } else if (byte < SPACE) {
      return fail(at);
    } else {
      at = skipPlainText(at);
    }
  }
  return at + 1;
}

/** Writes a validated string's content as unescaped UTF-8, which is never longer, and returns its length. */
export function unescape(to: usize, at: usize, end: usize): i32 {
  const start = to;
  while (at < end) {
    if (byteAt(at) != BACKSLASH) {
      store<u8>(to++, byteAt(at++));
      continue;
    }
    let code = escapedUnit(at);
    at += escapeLength(at);
    if ((code & 0xf800) == 0xd800) {
      const low = code < 0xdc00 && byteAt(at) == BACKSLASH ? escapedUnit(at) : 0;
      const paired = (low & 0xfc00) == 0xdc00;
      code = paired ? 0x10000 + ((code & 0x3ff) << 10) + (low & 0x3ff) : REPLACEMENT_CHARACTER;
      if (paired) at += escapeLength(at);
    }
    to = writeUtf8(to, code);
  }
  return <i32>(to - start);
}

function escapeLength(backslash: usize): i32 {
  return byteAt(backslash + 1) == LOWER_U ? 6 : 2;
}

/** Returns the UTF-16 code unit that an escape stands for, or a negative number if the escape is malformed. */
function escapedUnit(backslash: usize): i32 {
  const letter = byteAt(backslash + 1);
  if (letter == QUOTE || letter == BACKSLASH || letter == SLASH) return letter;
  if (letter == LOWER_N) return NEWLINE;
  if (letter == LOWER_R) return RETURN;
  if (letter == LOWER_T) return TAB;
  if (letter == LOWER_B) return 0x08;
  if (letter == LOWER_F) return 0x0c;
  if (letter != LOWER_U) return -1;
  let unit = 0;
  for (let i = 2; i < 6; i++) unit = (unit << 4) | hexDigit(byteAt(backslash + i));
  return unit;
}

function hexDigit(byte: i32): i32 {
  if (isDigit(byte)) return byte - ZERO;
  const letter = (byte | CASE_BIT) - LOWER_A;
  return <u32>letter < 6 ? letter + 10 : -1;
}
