// Reads the text of one cell of the row that was split last.

import { BACKSLASH, COMMA, DOT, isDigit, MINUS, PLUS, QUOTE, UPPER_E, UPPER_N, ZERO } from "../ascii";
import { byteAt, Bytes } from "../bytes";
import { skipDigits } from "../decimal";
import { Kind, Value } from "../value";
import { isVisible, skipSpaces, trimEnd } from "./spaces";
import { cellCount, endOfCell, isBackslashEscape, Quoting, quotingOf, startOfCell } from "./splitter";

/** The texts that stand for no value, each after its length. */
const nullMarks = new Bytes();

/** The text of the row's cells that had escapes. Empty it for each row. */
export const unescaped = new Bytes();

/** Sets `value` to the cell's text, without its quotes and the spaces around them. An empty or missing cell has length 0. */
export function readText(index: i32, value: Value): void {
  if (index >= cellCount) return value.set(Kind.Text, 0, 0);
  const start = startOfCell(index);
  const end = endOfCell(index);
  // With only one call, `unwrap` would be inlined here, and make this function too large to be inlined itself.
  if (quotingOf(index) != Quoting.None) unwrap(value, start, end, quotingOf(index));
  else if (isVisible(start) && isVisible(end - 1)) value.set(Kind.Text, start, <i32>(end - start));
  else unwrap(value, start, end, Quoting.None);
}

function unwrap(value: Value, start: usize, end: usize, quoting: Quoting): void {
  if (!isVisible(start) || !isVisible(end - 1)) {
    start = skipSpaces(start, end);
    end = trimEnd(start, end);
  }
  const quotes = i32(quoting != Quoting.None);
  value.set(Kind.Text, start + quotes, <i32>(end - start) - 2 * quotes);
  if (quoting > Quoting.Quoted) unescape(value, quoting);
}

function unescape(value: Value, quoting: Quoting): void {
  const text = unescaped.extend(value.length);
  let to = text;
  for (let at = value.start, end = at + value.length; at < end; at++) {
    if (quoting == Quoting.Doubled ? byteAt(at) == QUOTE : isBackslashEscape(at)) at++;
    store<u8>(to++, byteAt(at));
  }
  value.set(Kind.Text, text, <i32>(to - text));
}

/** The kind of a cell that has no quotes and is not empty. `\N` is null, as databases export it. */
export function kindOfUnquoted(text: Value): Kind {
  const end = text.start + text.length;
  if (text.length == 2 && byteAt(text.start) == BACKSLASH && byteAt(end - 1) == UPPER_N) return Kind.Null;
  let at = text.start + i32(byteAt(text.start) == MINUS);
  if (!isDigit(byteAt(at)) || byteAt(end - 1) != ZERO) return Kind.Text;
  at = byteAt(at) == ZERO ? at + 1 : skipDigits(at, end);
  if (at >= end || byteAt(at) != DOT) return Kind.Text;
  do at++;
  while (at < end && byteAt(at) == ZERO);
  return at == end ? Kind.ZeroFraction : Kind.Text;
}

export function clearNullMarks(): void {
  nullMarks.length = 0;
}

export function addNullMark(start: usize, length: i32): void {
  const at = nullMarks.extend(4 + length);
  store<i32>(at, length);
  memory.copy(at + 4, start, length);
}

/** Whether the text is one that a log with a `#fields` line writes for no value, such as `-`. */
export function isUnset(text: Value): bool {
  for (let at = nullMarks.start, end = at + nullMarks.length; at < end; at += 4 + load<i32>(at))
    if (load<i32>(at) == text.length && memory.compare(at + 4, text.start, text.length) == 0) return true;
  return false;
}

/** Whether the text is a long number that a spreadsheet has rounded, from 1E+11 to 9.99E+99. */
export function isRounded(text: Value): bool {
  const exponent = text.start + text.length - 4;
  if (text.length < 5 || byteAt(exponent + 1) != PLUS || byteAt(exponent) != UPPER_E) return false;
  if (!isDigit(byteAt(text.start)) || skipDigits(exponent + 2, exponent + 4) != exponent + 4) return false;
  if ((byteAt(exponent + 2) - ZERO) * 10 + byteAt(exponent + 3) - ZERO < 11) return false;
  const point = text.start + 1;
  if (point == exponent) return true;
  const hasPoint = byteAt(point) == DOT || byteAt(point) == COMMA;
  return hasPoint && point + 1 < exponent && skipDigits(point + 1, exponent) == exponent;
}
