// Spots the rows that may be no events: a header, a directive such as `#types`, or a mark such as `(2 rows)`. The host
// decides.

import {
  AT_SIGN,
  BACKSLASH,
  BACKTICK,
  CASE_BIT,
  CLOSE_PARENTHESIS,
  COLON,
  COMMA,
  CTRL_Z,
  DOT,
  EQUALS,
  HASH,
  isDigit,
  MINUS,
  OPEN_PARENTHESIS,
  PIPE,
  PLUS,
  SEMICOLON,
  SLASH,
  SPACE,
  TAB,
  UPPER_A,
} from "../ascii";
import { byteAt, Bytes, countByte } from "../bytes";
import { RowKind } from "../codes";
import { isHeading } from "../host";
import { Value } from "../value";
import { readText } from "./cell";
import { isVisible, skipSpaces, trimEnd } from "./spaces";
import { cellCount, columnCount, endOfCell, Quoting, quotingOf, startOfCell } from "./splitter";

const FINGERPRINT_BITS = 12;
/** A flag for the fingerprint of each of the header's names. */
const FINGERPRINTS = memory.data(1 << FINGERPRINT_BITS);
/** In little-endian order. */
const BYTE_ORDER_MARK = 0xbfbbef;
/** Without a column of numbers, a header shows only by its names. This many cells of each row are tested for one. */
const TESTED_CELLS_MAX = 8;

export let hasDirectives = false;
let numberColumn = -1;
let codeColumn = -1;
let rejectsNotes = false;
const cell = new Value();
const serialized = new Bytes();

export function clearHeadings(directives: bool, numbers: i32, codes: i32, notes: bool): void {
  rejectsNotes = notes;
  codeColumn = codes;
  numberColumn = numbers;
  hasDirectives = directives;
  memory.fill(FINGERPRINTS, 0, 1 << FINGERPRINT_BITS);
}

export function addColumnName(start: usize, length: i32): void {
  store<u8>(FINGERPRINTS + fingerprintOf(start, start + length), 1);
}

/** A quick test. `first` is the row's first cell that is not empty. */
export function mayBeHeading(first: Value): bool {
  if (mayBeName(first) || isDirective(first) || (cellCount == 1 && (columnCount > 1 || mayBeMark(first))))
    return true;
  return numberColumn >= 0 ? lacksNumber() : startsFile() || mayBeMark(first) || hasLaterName();
}

/** For a row that has passed the quick test. */
export function classifyRow(first: Value): RowKind {
  if (confirmHeading(first)) return RowKind.Heading;
  return rejectsNotes && isNote() ? RowKind.Note : RowKind.Event;
}

function confirmHeading(first: Value): bool {
  const mayBeUnsplit = cellCount == 1 && columnCount > 1 && hasSeparator(first);
  if (isDirective(first) || mayBeMark(first) || mayBeUnsplit || startsFile()) return askHost();
  let names = 0;
  for (let i = 0; i < cellCount; i++) {
    readText(i, cell);
    if (cell.length > 0 && mayBeName(cell)) names++;
  }
  // A header has at least two of these signs.
  return names + i32(lacksNumber()) + i32(lacksCode()) > 1 && askHost();
}

function startsFile(): bool {
  return (load<u32>(startOfCell(0)) & 0xffffff) == BYTE_ORDER_MARK;
}

function hasLaterName(): bool {
  for (let i = 1, end = min(cellCount, TESTED_CELLS_MAX); i < end; i++) {
    readText(i, cell);
    if (cell.length > 0 && mayBeName(cell)) return true;
  }
  return false;
}

function lacksCode(): bool {
  if (codeColumn < 0) return false;
  readText(codeColumn, cell);
  for (let at = cell.start, end = at + cell.length; at < end; at++)
    if (isDigit(byteAt(at)) || byteAt(at) == AT_SIGN || byteAt(at) == SLASH) return false;
  return cell.length > 0 && byteAt(cell.start) >= UPPER_A;
}

function lacksNumber(): bool {
  if (<u32>numberColumn >= <u32>cellCount) return numberColumn >= 0;
  const start = startOfCell(numberColumn);
  // The number may follow a quote, a sign or a space.
  return (
    !isDigit(byteAt(start)) &&
    (byteAt(start) >= UPPER_A || start + 1 >= endOfCell(numberColumn) || !isDigit(byteAt(start + 1)))
  );
}

/** A spreadsheet pads a note with empty cells. Only a missing number tells that from a row with one value. */
function isNote(): bool {
  if (endOfCell(cellCount - 1) - endOfCell(0) != <usize>(cellCount - 1)) return false;
  if (cellCount > 1 && (quotingOf(0) != Quoting.None || !lacksNumber())) return false;
  readText(0, cell);
  return (
    byteAt(cell.start) == HASH ||
    hasSeparator(cell) ||
    countByte(SPACE, cell.start, cell.start + cell.length) > 0
  );
}

function hasSeparator(text: Value): bool {
  for (let at = text.start, end = at + text.length; at < end; at++) {
    const byte = byteAt(at);
    if (byte == COMMA || byte == SEMICOLON || byte == TAB || byte == PIPE) return true;
  }
  return false;
}

function mayBeMark(text: Value): bool {
  const lead = byteAt(text.start);
  const last = byteAt(text.start + text.length - 1);
  const isRuler =
    (lead == MINUS || lead == COLON || lead == PLUS) && text.length > 1 && byteAt(text.start + 1) == MINUS;
  const isLine =
    cellCount == 1 &&
    ((last == CLOSE_PARENTHESIS && (lead == OPEN_PARENTHESIS || isDigit(lead))) ||
      (lead == BACKSLASH && last == DOT) ||
      lead == BACKTICK ||
      lead == CTRL_Z);
  return (isRuler || isLine || (last == EQUALS && text.length == 4)) && quotingOf(0) == Quoting.None;
}

function askHost(): bool {
  serialized.length = 0;
  for (let i = 0; i < cellCount; i++) {
    readText(i, cell);
    const at = serialized.extend(4 + cell.length);
    store<i32>(at, cell.length);
    memory.copy(at + 4, cell.start, cell.length);
  }
  return isHeading(serialized.start, serialized.length, startsFile());
}

function isDirective(first: Value): bool {
  return hasDirectives && byteAt(first.start) == HASH;
}

function mayBeName(text: Value): bool {
  const end = text.start + text.length;
  return isVisible(text.start) && isVisible(end - 1)
    ? isKnown(text.start, end)
    : isKnownIfTrimmed(text.start, end);
}

function isKnownIfTrimmed(start: usize, end: usize): bool {
  start = skipSpaces(start, end);
  return start == end || isKnown(start, trimEnd(start, end));
}

function isKnown(start: usize, end: usize): bool {
  return byteAt(FINGERPRINTS + fingerprintOf(start, end)) != 0;
}

/** Hashes the first two bytes and the last, in any letter case. */
function fingerprintOf(start: usize, end: usize): u32 {
  const bytes = caseless(start) | (caseless(min(start + 1, end - 1)) << 8) | (caseless(end - 1) << 16);
  return (bytes * 0x9e3779b1) >>> (32 - FINGERPRINT_BITS);
}

function caseless(at: usize): u32 {
  // Bytes that are not ASCII all give the same result.
  return max<i32>(load<i8>(at), 0) | CASE_BIT;
}
