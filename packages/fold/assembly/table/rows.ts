// Folds the rows of a table. Each wanted cell goes straight into the node of its column's name.

import { NEWLINE, RETURN } from "../ascii";
import { countByte } from "../bytes";
import { CELLS_MAX, Rejection, RowKind } from "../codes";
import { foldOnlyEvent, part, reject } from "../events";
import { eventBytes } from "../limits";
import { body, headers, PathNode, recordKey, recordValue } from "../paths";
import { isStepOver } from "../step";
import { isAscii, isUtf8 } from "../utf8";
import { Kind, Value } from "../value";
import { endOfParts, mayBeBroken } from "./breaks";
import { clearNullMarks, isRounded, isUnset, kindOfUnquoted, readText, unescaped } from "./cell";
import { classifyRow, clearHeadings, hasDirectives, mayBeHeading } from "./headings";
import {
  cellCount,
  columnCount,
  lineBreaks,
  quoteFault,
  Quoting,
  quotingOf,
  setInput,
  setShape,
  splitRow,
  UNFINISHED,
} from "./splitter";

/** The wanted columns, and the node of each. */
const columns: i32[] = [];
const nodes: PathNode[] = [];
const cell = new Value();
let endsInCr = false;
let lines = 0;
let isUnfinished = false;

/** Starts to describe a table. `addColumnName`, `addNullMark` and `readColumn` go on. */
export function setTable(
  separator: i32,
  columnCount: i32,
  directives: bool,
  crAlone: bool,
  numberColumn: i32,
  codeColumn: i32,
  rejectsNotes: bool,
): void {
  endsInCr = crAlone;
  setShape(separator, columnCount);
  clearHeadings(directives, numberColumn, codeColumn, rejectsNotes);
  clearNullMarks();
  columns.length = nodes.length = 0;
}

export function readColumn(column: i32, node: PathNode): void {
  columns.push(column);
  nodes.push(node);
}

/**
 * Reads the rows that start within the first `wanted` of `length` bytes, and returns the bytes of those that it has
 * finished. It stops early at the end of the step, after a heading, and before a row that goes on in later input.
 */
export function readRows(
  start: usize,
  length: i32,
  wanted: i32,
  isLast: bool,
  firstLine: f64,
  folds: bool,
): i32 {
  const end = start + length;
  setInput(end, isLast);
  recordKey.value.kind = Kind.Null;
  headers.visit();
  lines = 0;
  let next = start;
  for (let isHeading = false; next < start + wanted && !isHeading && !(folds && isStepOver);) {
    const split = splitRow(next);
    const rowEnd = split > next && mayBeBroken(split, endsInCr) ? endOfParts(next, split, endsInCr) : split;
    isUnfinished = rowEnd == UNFINISHED;
    if (isUnfinished) break;
    const breaks = rowEnd == split ? lineBreaks : lineBreaks + countByte(NEWLINE, split, rowEnd);
    const line = firstLine + lines + breaks;
    unescaped.length = 0;
    const fault = rowEnd == split ? faultOfRow(rowEnd - next) : Rejection.BrokenRow;
    if (fault >= 0) {
      if (folds) reject(line, fault);
    } else if (findText(0)) {
      const kind = mayBeHeading(cell) ? classifyRow(cell) : RowKind.Event;
      isHeading = kind == RowKind.Heading;
      if (folds && kind == RowKind.Note) reject(line, Rejection.Note);
      if (folds && kind == RowKind.Event) {
        recordValue.value.set(Kind.Raw, next, <i32>(rowEnd - next));
        foldRow(line);
        if (part != 0) break;
      }
    }
    lines += breaks + 1;
    next = rowEnd + 1 + i32(load<u16>(rowEnd) == (RETURN | (NEWLINE << 8)));
  }
  return <i32>(min(next, end) - start);
}

/** The lines of the rows that the last call to `readRows` finished. */
export function linesOfRows(): i32 {
  return lines;
}

/** Whether that call stopped before a row that goes on in later input. */
export function endsInQuotes(): bool {
  return isUnfinished;
}

function faultOfRow(bytes: usize): Rejection {
  if (bytes > <usize>eventBytes) return Rejection.TooLarge;
  if (quoteFault >= 0) return quoteFault;
  return cellCount > CELLS_MAX ? Rejection.TooWide : -1;
}

/** Reads the first cell from `index` on that is not empty into `cell`, and returns whether there is one. */
function findText(index: i32): bool {
  for (; index < cellCount; index++) {
    readText(index, cell);
    if (cell.length > 0) return true;
  }
  return false;
}

function foldRow(line: f64): void {
  if (cellCount > columnCount && findText(columnCount)) return reject(line, Rejection.ExtraCells, cellCount);
  body.visit();
  for (let i = 0; i < columns.length; i++) {
    const column = columns[i];
    const value = nodes[i].value;
    readText(column, value);
    if (value.length == 0) continue;
    if (!isAscii(value.start, value.length) && !isUtf8(value.start, value.length))
      return reject(line, Rejection.CellNotUtf8, column);
    if (isRounded(value)) return reject(line, Rejection.RoundedCell, column);
    if (quotingOf(column) == Quoting.None)
      value.kind = hasDirectives && isUnset(value) ? Kind.Null : kindOfUnquoted(value);
    nodes[i].visit();
  }
  foldOnlyEvent(line, -1);
}
