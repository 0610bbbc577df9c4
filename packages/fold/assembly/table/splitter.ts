// Finds the cells of a row of CSV or TSV. The input is whole lines, and a newline follows it in memory.
//
// A cell is quoted if it starts with a quote, and the quote that closes it ends it (RFC 4180). Quotes within it are
// doubled, or else follow a backslash. Any other opening quote is stray. In TSV, which often has no quoting at all, a
// stray quote is text. In CSV it is text only if no separator or line end depends on it.

import { BACKSLASH, NEWLINE, QUOTE, RETURN, TAB } from "../ascii";
import { byteAt, countByte } from "../bytes";
import { CELLS_MAX, Rejection } from "../codes";
import { eventBytes } from "../limits";
import { skipSpaces } from "./spaces";

export enum Quoting {
  None,
  Quoted,
  Doubled,
  Backslashed,
}

/** Returned in place of an address if the input ends within quotes, and more of it follows. */
export const UNFINISHED: usize = 0;
const STRAY: usize = 1;
const BLOCK_BYTES = 32;
const QUOTING_SHIFT = 28;

/** The cells of the row that was split last, and the line ends within their quotes. */
export let cellCount = 0;
export let lineBreaks = 0;
/** What is wrong with that row's quotes, or -1. A row with a stray quote is cut off at the end of its line. */
export let quoteFault: Rejection = -1;
export let columnCount = 0;

/** For each cell, its end as an offset from the byte before the row, and its Quoting. A zero comes before the first. */
let ends: usize = 0;
let origin: usize = 0;
export let separator = 0;
export let inputEnd: usize = 0;
let isLastInput = false;

// What `findClosingQuote` has passed.
let quoting = Quoting.None;
let breaksInCell = 0;
let hasSeparator = false;

// The line that `isFullLine` looked at last.
let knownLineStart: usize = 0;
let knownLineEnd: usize = 0;
let isKnownLineFull = false;

export function setShape(separatorByte: i32, columns: i32): void {
  if (ends == 0) ends = heap.alloc((CELLS_MAX + BLOCK_BYTES + 2) * 4) + 4;
  store<u32>(ends - 4, 0);
  separator = separatorByte;
  columnCount = columns;
}

export function setInput(end: usize, isLast: bool): void {
  store<u8>(end, NEWLINE);
  inputEnd = end;
  isLastInput = isLast;
}

export function startOfCell(index: i32): usize {
  return endOfCell(index - 1) + 1;
}

export function endOfCell(index: i32): usize {
  return origin + (load<u32>(ends + index * 4) & ((1 << QUOTING_SHIFT) - 1));
}

export function quotingOf(index: i32): Quoting {
  return load<u32>(ends + index * 4) >> QUOTING_SHIFT;
}

/** Returns the address of the row's line end, or `UNFINISHED`. It gives up on a row of more than `CELLS_MAX` cells. */
export function splitRow(start: usize): usize {
  const separators = i8x16.splat(<i8>separator);
  const before = (origin = start - 1);
  const full = ends + CELLS_MAX * 4;
  let next = ends;
  let at = start;
  lineBreaks = 0;
  knownLineEnd = 0;
  quoteFault = -1;
  while (next < full) {
    if (byteAt(at) != QUOTE) {
      const low = v128.load(at);
      const high = v128.load(at, 16);
      const stops = i8x16.bitmask(findStops(low)) | (i8x16.bitmask(findStops(high)) << 16);
      let found =
        i8x16.bitmask(i8x16.eq(low, separators)) | (i8x16.bitmask(i8x16.eq(high, separators)) << 16);
      found &= (stops - 1) & ~stops;
      // Writing four ends, of which some may be junk, spares most blocks a branch that can't be predicted.
      const offset = at - before;
      let to = next;
      next += popcnt(found) << 2;
      do {
        store<u32>(to, offset + ctz(found));
        store<u32>(to, offset + ctz((found &= found - 1)), 4);
        store<u32>(to, offset + ctz((found &= found - 1)), 8);
        store<u32>(to, offset + ctz((found &= found - 1)), 12);
        found &= found - 1;
        to += 16;
      } while (found != 0);
      at += ctz(stops);
      if (stops == 0) continue;
      if (byteAt(at) != QUOTE) break;
    }

    const column = <i32>((next - ends) >> 2);
    const cellStart = startOfCell(column);
    const end = cellStart == at || skipSpaces(cellStart, at) == at ? skipQuoted(at, column) : skipText(at);
    if (end == UNFINISHED) return UNFINISHED;
    if (end == STRAY) {
      quoteFault = Rejection.StrayQuote;
      break;
    }
    store<u32>(next, (end - before) | (quoting << QUOTING_SHIFT));
    next += 4;
    if (byteAt(end) != separator) {
      cellCount = <i32>((next - ends) >> 2);
      return end;
    }
    at = end + 1;
  }
  while (!isLineEnd(byteAt(at))) at++;
  store<u32>(next, at - before);
  cellCount = <i32>((next - ends) >> 2) + 1;
  return at;
}

function findStops(bytes: v128): v128 {
  const lineEnds = v128.or(
    i8x16.eq(bytes, i8x16.splat(<i8>NEWLINE)),
    i8x16.eq(bytes, i8x16.splat(<i8>RETURN)),
  );
  return v128.or(lineEnds, i8x16.eq(bytes, i8x16.splat(<i8>QUOTE)));
}

function isLineEnd(byte: i32): bool {
  return byte == NEWLINE || byte == RETURN;
}

/** Returns the end of a cell in which quotes are text. */
function skipText(at: usize): usize {
  quoting = Quoting.None;
  while (!isCellEnd(at)) at++;
  return at;
}

/** Returns the end of the cell that starts with the quote at `open`, or `UNFINISHED` or `STRAY`. */
function skipQuoted(open: usize, column: i32): usize {
  const close = findClosingQuote(open);
  if (close == UNFINISHED) return UNFINISHED;
  let end = endAfter(close);
  if (end == STRAY) {
    const isHarmless = close != STRAY && breaksInCell == 0 && !hasSeparator;
    const other = findUnescapedQuote(open);
    if (other == UNFINISHED) return UNFINISHED;
    end = endAfter(other);
    if (end == STRAY) return isHarmless || separator == TAB ? skipText(open) : STRAY;
  }
  // Two stray quotes, as in `"blue shoes` and `tv 55"`, must not swallow the cells and rows between them.
  if (separator == TAB && (hasSeparator || breaksInCell > 0) && mayBeStray(open, end)) {
    if (!mayBeQuoted(open, end, column)) return skipText(open);
    quoteFault = Rejection.AmbiguousQuotes;
  }
  lineBreaks += breaksInCell;
  return end;
}

/** Returns the end of the cell if only spaces follow its closing quote, or else `STRAY`. */
function endAfter(close: usize): usize {
  if (close == STRAY) return STRAY;
  if (isCellEnd(close + 1)) return close + 1;
  const end = skipSpaces(close + 1, inputEnd, separator);
  return isCellEnd(end) ? end : STRAY;
}

function isCellEnd(at: usize): bool {
  return byteAt(at) == separator || isLineEnd(byteAt(at));
}

/** Returns the first quote after `open` that is not doubled, or `UNFINISHED` or `STRAY`. */
function findClosingQuote(open: usize): usize {
  const limit = min(inputEnd, origin + 1 + eventBytes);
  const separators = i8x16.splat(<i8>separator);
  let passed = 0;
  quoting = Quoting.Quoted;
  breaksInCell = 0;
  for (let at = open + 1; at < limit;) {
    const bytes = v128.load(at);
    const stops = i8x16.bitmask(findStops(bytes));
    passed |= i8x16.bitmask(i8x16.eq(bytes, separators)) & (stops - 1) & ~stops;
    at += ctz(stops | 0x10000);
    if (stops == 0 || at >= limit) continue;
    if (byteAt(at) != QUOTE) {
      countLineEnd(at++);
    } else if (byteAt(at + 1) == QUOTE) {
      quoting = Quoting.Doubled;
      at += 2;
    } else {
      hasSeparator = passed != 0;
      return at;
    }
  }
  return notClosed();
}

/** Like `findClosingQuote`, for a cell whose quotes follow a backslash. */
function findUnescapedQuote(open: usize): usize {
  const limit = min(inputEnd, origin + 1 + eventBytes);
  quoting = Quoting.Backslashed;
  breaksInCell = 0;
  hasSeparator = false;
  for (let at = open + 1; at < limit; at++) {
    const byte = byteAt(at);
    if (byte == QUOTE) return at;
    if (byte == separator) hasSeparator = true;
    else if (isLineEnd(byte)) countLineEnd(at);
    else if (isBackslashEscape(at)) at++;
  }
  return notClosed();
}

export function isBackslashEscape(at: usize): bool {
  return byteAt(at) == BACKSLASH && (byteAt(at + 1) == QUOTE || byteAt(at + 1) == BACKSLASH);
}

function countLineEnd(at: usize): void {
  if (byteAt(at) == RETURN || byteAt(at - 1) != RETURN) breaksInCell++;
}

function notClosed(): usize {
  return mayGoOn() ? UNFINISHED : STRAY;
}

/** Whether later input may still belong to the row. */
export function mayGoOn(): bool {
  return !isLastInput && inputEnd <= origin + eventBytes;
}

/** Whether the lines from the quote at `open` to the cell's `end` look like rows, if their quotes are text. */
function mayBeStray(open: usize, end: usize): bool {
  if (!areEndsRows(open, end)) return false;
  for (let at = open; at < end; at++) if (isLineEnd(byteAt(at)) && !fitsColumns(at + 1)) return false;
  return true;
}

/** Whether the row fits the header if the cell is quoted. It may lack cells only if one of its lines does too. */
function mayBeQuoted(open: usize, end: usize, column: i32): bool {
  let cells = column + 1;
  for (let at = end; !isLineEnd(byteAt(at)); at++) {
    // Another quoted cell may hide any number of tabs and line ends.
    if (byteAt(at) == QUOTE) return true;
    if (byteAt(at) == TAB) cells++;
    else if (cells > columnCount) return false;
  }
  if (cells >= columnCount || !isFullLine(open)) return true;
  for (let at = open; at < end; at++)
    if (isLineEnd(byteAt(at)) && !isLineEnd(byteAt(at + 1)) && !isFullLine(at + 1)) return true;
  return false;
}

function areEndsRows(open: usize, end: usize): bool {
  if (isFullLine(open) && isFullLine(end)) return true;
  if (breaksInCell == 0 || !hasSeparator) return false;
  // Rows may lack cells, or end in a tab. The last line must then have cells of its own up to the first quote's column.
  const first = startOfLine(open);
  const last = startOfLine(end);
  if (byteAt(last) == TAB || countByte(TAB, last, end) < max(countByte(TAB, first, open), 1)) return false;
  return fitsColumns(first) && fitsColumns(last);
}

function fitsColumns(line: usize): bool {
  let end = line;
  while (!isLineEnd(byteAt(end))) end++;
  while (end > line && byteAt(end - 1) == TAB) end--;
  return countByte(TAB, line, end) < columnCount;
}

function startOfLine(at: usize): usize {
  while (at > origin + 1 && !isLineEnd(byteAt(at - 1))) at--;
  return at;
}

/** Whether the line around `at` has a cell for each column, if its quotes are text. */
function isFullLine(at: usize): bool {
  if (at <= knownLineEnd && knownLineStart <= at) return isKnownLineFull;
  knownLineStart = at = startOfLine(at);
  let cells = 1;
  for (; !isLineEnd(byteAt(at)); at++) cells += i32(byteAt(at) == separator);
  knownLineEnd = at;
  return (isKnownLineFull = cells == columnCount);
}
