// Hands the rows of CSV and TSV to the kernel, and tells it which columns are wanted.
import { SketchdError } from "@sketchd/core";
import { type Table, TableCursor } from "@sketchd/fold";
import {
  columnOf,
  FIELDS_DIRECTIVE,
  findHeader,
  type Header,
  isMark,
  NULL_MARKS,
  nullMarksAfter,
} from "./header.ts";
import type { Chunks, Lines, Member } from "./lines.ts";
import { otherHeaderProblem } from "./other-header.ts";
import { peek } from "./peek.ts";
import { linesOfTable } from "./whole-lines.ts";

const START_BYTES = 256 * 1024;
/** The lines that Zeek writes around its `#fields` line, and after its rows. */
const DIRECTIVE = /^#(separator |(set_separator|empty_field|unset_field|path|open|types|close)$)/;

export async function* readTable(
  chunks: Chunks,
  separators: readonly string[],
  members: readonly Member[],
): AsyncGenerator<Lines> {
  const [start, whole] = await peek(chunks, START_BYTES);
  const text = start.toString("utf8", 0, START_BYTES);
  if (start.length < START_BYTES && text.trim() === "") return;
  const header = findHeader(text, separators, members);
  const rows = new TableCursor(tableOf(header, members), header.line + 1);
  for await (const lines of linesOfTable(skipLines(header.line, whole))) {
    rows.append(lines);
    yield { rows };
    requireReadable(rows);
  }
  rows.end();
  yield { rows };
  requireReadable(rows);
}

function requireReadable({ problem, line }: TableCursor): void {
  if (problem) throw new SketchdError("bad_request", `line ${line - 1} ${problem}`);
}

/** The lines of a header from which `readTable` finds the same table. */
export function headerLinesOf({ names, separator, hasDirectives, nullMarks, endsInCr }: Table): string[] {
  const quote = (text: string): string => `"${text.replaceAll('"', '""')}"`;
  const directives = Object.entries(nullMarks)
    .filter(([directive, mark]) => mark !== NULL_MARKS[directive])
    .map(([directive, mark]) => [directive, quote(mark)]);
  const header = [...(hasDirectives ? ["#fields"] : []), ...names.map(quote)];
  return [...directives, header].map((cells) => cells.join(separator) + (endsInCr ? "\r" : "\n"));
}

/** Skips the first lines, which are in the first chunk, so that a quote in a title can't swallow the table. */
async function* skipLines(lines: number, chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let skipped: RegExp | undefined = new RegExp(`^(?:[^\\r\\n]*(?:\\r\\n|\\n|\\r|$)){${lines}}`);
  for await (const chunk of chunks) {
    yield skipped ? chunk.subarray(skipped.exec(chunk.toString("latin1", 0, START_BYTES))![0].length) : chunk;
    skipped = undefined;
  }
}

function tableOf(header: Omit<Header, "line">, members: readonly Member[]): Table {
  const { separator, names, hasDirectives, nullMarks, endsInCr, numberNames, codeNames, addressNames } =
    header;
  const columns = members.map((member) => [member.join("."), columnOf(header, member)] as const);
  const wanted = columns.filter(([, column]) => column >= 0);
  // If one field is read, its own column is no sign of a header, as in the row `guest,user` below `user,role`.
  const signColumn = (signs: readonly string[]): number =>
    names.findIndex(
      (name, column) => signs.includes(name) && (wanted.length > 1 || column !== wanted[0]?.[1]),
    );
  const numberColumn = signColumn(numberNames);
  // It does count beside a column of numbers, or if it holds addresses.
  const codes = numberColumn >= 0 ? codeNames : addressNames;
  const strictColumn = names.findIndex((name, column) => codes.includes(name) && column !== numberColumn);
  const codeColumn = strictColumn >= 0 || numberColumn >= 0 ? strictColumn : signColumn(codeNames);
  const nameSet = nameSetOf(names);
  const renamed = (cells: readonly string[]): Table =>
    tableOf({ ...header, names: cells.map(nameIn) }, members);
  const table: Table = {
    separator,
    names,
    hasDirectives,
    endsInCr,
    nullMarks,
    numberColumn,
    codeColumn,
    rejectsNotes: header.plainNames.includes(names[0]!) && wanted.some(([, column]) => column === 0),
    columns: new Map(wanted),
    after(cells, startsFile) {
      if (isMark(cells)) return table;
      if (hasDirectives && FIELDS_DIRECTIVE.test(cells[0]!)) return renamed(cells.slice(1));
      if (hasDirectives && DIRECTIVE.test(cells[0]!)) {
        const marks = nullMarksAfter(cells, nullMarks);
        return marks === nullMarks ? table : tableOf({ ...header, nullMarks: marks }, members);
      }
      // Concatenated tables repeat their header, perhaps with the columns in another order.
      if ((startsFile || nameSet.includes("\n")) && nameSetOf(cells) === nameSet) return renamed(cells);
      return otherHeaderProblem(table, header.patterns, cells, startsFile);
    },
  };
  return table;
}

function nameIn(cell: string): string {
  return cell.replaceAll(/\r\n|\n|\r/g, " ").trim();
}

/** The names in lower case, sorted, one on each line. */
function nameSetOf(cells: readonly string[]): string {
  const names = cells.map((cell) => nameIn(cell).toLowerCase());
  return names.filter(Boolean).sort().join("\n");
}
