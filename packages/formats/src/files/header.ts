// Finds a table's header, which is the row that names the wanted fields. That also determines the separator, and which
// rows above the header are only a title.
import { SketchdError } from "@sketchd/core";
import { parse } from "csv-parse/sync";
import type { Member } from "./lines.ts";

const ROWS_MAX = 50;
const NAME_LINES_MAX = 8;
const NAMES_LISTED_MAX = 40;

/** Zeek and other loggers write this before the names. It is no column. */
export const FIELDS_DIRECTIVE = /^#fields:?$/i;
/** The logs of IIS and CloudFront. */
const W3C_FIELDS = /^#Fields: \S+ \S/m;
/** A number, or a time in digits. */
const NUMBER = /^-?\d[\d.:/ TZ+-]*$/;
/** A cell that is unlike a title or a comment. */
const PLAIN = /^(?!#)[^ ,;\t|]*$/;
const ADDRESS = /[@/]/;
/** An id, an address or a path. */
export const CODE = /[\d@/]/;
/** The start of a number, a time or a path, a part of an address, or a long id in hex. */
const DATA = /^-?\d|^\/|.@|:\/\/|^[\da-f-]{16,}$/i;
/** What a log with a `#fields` line writes for no value, unless these directives say otherwise. */
export const NULL_MARKS: Readonly<Record<string, string>> = {
  "#unset_field": "-",
  "#empty_field": "(empty)",
};
/**
 * The rulers and counts of rows of psql, mysql and sqlcmd, the end of Postgres's COPY, the end of a DOS file, Excel's
 * separator line, and Markdown's fence.
 */
const MARK =
  /^(-{3,}(\+-+)*|(\+-+)+\+|\(\d+ rows?( affected)?\)|\d+ rows? in set \(.+\)|\\\.|\cZ+|sep=.?|```)$/;
/** The first cell of a ruler that has a cell for each column, as those of Markdown and sqlcmd do. */
const RULER = /^:?-{2,}:?$/;

interface Row {
  /** The line on which the row ends, counted from 1. */
  readonly line: number;
  readonly separator: string;
  readonly names: readonly string[];
  /** Whether the row is a `#fields` line. */
  readonly hasDirectives: boolean;
}

export interface Header extends Row {
  readonly endsInCr: boolean;
  /** The names of the columns that hold only numbers in the first rows. */
  readonly numberNames: readonly string[];
  /** The names of those that hold only codes, and of those whose codes are all addresses or paths. */
  readonly codeNames: readonly string[];
  readonly addressNames: readonly string[];
  /** The names of those that are unlike a title or a comment. */
  readonly plainNames: readonly string[];
  /** By name, the patterns of the cells in those of the first rows that can only be data. */
  readonly patterns: ReadonlyMap<string, ReadonlySet<string>>;
  readonly nullMarks: typeof NULL_MARKS;
}

/** Searches the start of a file. If several separators fit equally well, as with one column, the first is used. */
export function findHeader(start: string, separators: readonly string[], members: readonly Member[]): Header {
  if (members.length === 0)
    throw new SketchdError("bad_request", "a table has columns, and no field that is read names one");
  const lines = start.split(/\r\n|\n|\r/, ROWS_MAX);
  const rows = lines.flatMap((_, first) => {
    const end = endOfRow(lines, first);
    const text = lines.slice(first, end).join(" ");
    return separators.map((separator) => {
      const cells = cellsOf(text, separator);
      const hasDirectives = cells.length > 1 && FIELDS_DIRECTIVE.test(cells[0]!);
      return { line: end, separator, names: cells.slice(Number(hasDirectives)), hasDirectives };
    });
  });
  const wanted = new Set(members.map((member) => member.join(".").toLowerCase()));
  const matches = ({ names }: Row): number =>
    new Set(names.map((name) => name.toLowerCase()).filter((name) => wanted.has(name))).size;
  const alike = (row: Row): Row[] => rows.filter(({ separator }) => separator === row.separator);
  const below = (row: Row): Row[] => alike(row).filter((other) => other.line > row.line && filled(other) > 0);
  // A title may equal a field's name, so in a tie, the first row of several columns wins. Before that, TSV prefers tabs.
  const score = (row: Row): number =>
    4 * matches(row) +
    2 * Number(row.separator === "\t" && separators[0] === "\t") +
    Number(filled(row) > 1 && isMostlyWide(below(row)));
  const fittest = best(rows, (row) => (matches(row) > 0 && !isData(row, alike(row)) ? score(row) : 0));
  // A later `#fields` line may name more of the fields, but the log above it is no title.
  const header = fittest?.hasDirectives
    ? alike(fittest).find((row) => row.hasDirectives && matches(row) > 0)
    : fittest;
  if (header) {
    const data = below(header).filter(({ names }) => !isMark(names));
    requireFirstColumn(header, data);
    const isEarlierHeader = (row: Row): boolean =>
      matches(row) > 0 &&
      (filled(row) > 1 || (row.names.length === 1 && row.separator === header.separator)) &&
      startsTableAbove(header, row, alike(row));
    const earlier = rows.find(isEarlierHeader);
    if (earlier) {
      const problem = `lines ${earlier.line} and ${header.line} seem to start tables with different columns`;
      const fix = "give each table its own file, or if the first is a title, put an empty line below it";
      throw new SketchdError("bad_request", `${problem}; ${fix}`);
    }
    const endsInCr = start.match(/\r\n|\n|\r/g)?.[header.line - 1] === "\r";
    const sample = sampleOf(header, data);
    const above = alike(header).filter(({ line }) => header.hasDirectives && line < header.line);
    return {
      ...header,
      endsInCr,
      numberNames: namesHolding(NUMBER, header, sample),
      codeNames: namesHolding(CODE, header, sample),
      addressNames: namesHolding(ADDRESS, header, sample),
      plainNames: namesHolding(PLAIN, header, sample),
      patterns: patternsOf(header, [...sample, ...data.filter((row) => isSurelyData(row, header))]),
      nullMarks: above.reduce((marks, { names }) => nullMarksAfter(names, marks), NULL_MARKS),
    };
  }

  const problem = `no row of the table has a column named ${listNames([...wanted], " or ")}`;
  throw new SketchdError("bad_request", `${problem}; ${explain(start, rows, best(rows, matches))}`);
}

/** Says what a table without a header has instead. `named` is a row of data that holds a wanted name. */
function explain(start: string, rows: readonly Row[], named: Row | undefined): string {
  if (start.includes("\0")) return "it is not text in UTF-8; save it as CSV UTF-8";
  if (W3C_FIELDS.test(start))
    return String.raw`spaces separate the names of its #Fields line; convert it with: grep -v '^#[^F]' | tr ' ' '\t'`;
  const found = `the fields found are ${listNames(best(rows, filled)?.names ?? [])}`;
  if (!named) return found;
  return `${found}; if line ${named.line} is the header, put an empty line between it and the title`;
}

/** Whether the cells are no row, but something that a tool has written around the rows. */
export function isMark(cells: readonly string[]): boolean {
  const texts = cells.filter(Boolean);
  if (cells.length > 1 && RULER.test(texts[0] ?? ""))
    return texts.length > 1 && texts.every((text) => /^:?-+:?$/.test(text));
  return texts.length === 1 && MARK.test(texts[0]!);
}

function filled({ names }: Row): number {
  return names.filter(Boolean).length;
}

function isMostlyWide(rows: readonly Row[]): boolean {
  return 2 * rows.filter(({ names }) => names.length > 1).length > rows.length;
}

/** Whether the row goes on with a table: the two rows above it have its shape, or one does and it holds a number. */
function isData(row: Row, rows: readonly Row[]): boolean {
  const hasShape = (other: Row | undefined): boolean =>
    other?.names.length === row.names.length &&
    2 * filled(other) > other.names.length &&
    !other.names[0]!.startsWith("#") &&
    // In one column, only its spaces tell a title from a value.
    (other.names.length > 1 || !/\s/.test(other.names[0]!));
  const at = rows.indexOf(row);
  if (row.hasDirectives || !hasShape(rows[at - 1])) return false;
  return hasShape(rows[at - 2]) || row.names.some((name) => NUMBER.test(name));
}

/** Whether a row of its shape follows `first`. If an empty row comes before the header, the two must share names too. */
function startsTableAbove(header: Row, first: Row, rows: readonly Row[]): boolean {
  const between = rows.filter(({ line, names }) => line > first.line && line < header.line && !isMark(names));
  const [next] = between;
  if (!next || filled(next) === 0 || next.names.length !== first.names.length) return false;
  // In one column, only its spaces tell a title from a value.
  if (next.names.length === 1 && /\s/.test(next.names[0]!)) return false;
  return between.every((row) => filled(row) > 0) || namesAmong(first.names, header.names).length > 1;
}

function isSurelyData({ names: cells }: Row, { names }: Row): boolean {
  return cells.length === names.length && hasData(cells, namesAmong(cells, names));
}

/** Whether the cells hold data, which a header doesn't. `shared` are the header's names among them. */
export function hasData(cells: readonly string[], shared: readonly string[]): boolean {
  // A header may have a few names such as `2025`, but then it must share most of the others.
  if (shared.length >= 3 && 2 * shared.length > cells.length) return false;
  return cells.some((cell) => DATA.test(cell) && !shared.includes(cell));
}

/** The names that one of the cells spells. */
export function namesAmong(cells: readonly string[], names: readonly string[]): string[] {
  const spellings = new Set(cells.map(spellingOf).filter(Boolean));
  return names.filter((name) => spellings.has(spellingOf(name)));
}

function patternsOf({ names }: Row, rows: readonly Row[]): Header["patterns"] {
  return new Map(
    names.map((name, column) => [name, new Set(rows.map((row) => patternOf(row.names[column] ?? "")))]),
  );
}

/** The same for `u1` and `u207`. */
export function patternOf(cell: string): string {
  return cell.replaceAll(/\d+/g, "0");
}

/** The rows that show what the columns hold. They end before any that may be another header, and include no titles. */
function sampleOf(header: Row, rows: readonly Row[]): Row[] {
  const spellings = new Set(header.names.map(spellingOf).filter(Boolean));
  const hasCode = ({ names }: Row): boolean => names.some((name) => CODE.test(name));
  const full = rows.filter((row) => filled(row) > 1);
  const end = full.findIndex(
    (row, at) =>
      (at > 0 && hasCode(full[0]!) && !hasCode(row)) ||
      row.names.some((name) => spellings.has(spellingOf(name))),
  );
  return end < 0 ? full : full.slice(0, end);
}

function namesHolding(pattern: RegExp, { names }: Row, rows: readonly Row[]): string[] {
  const holds = (column: number): boolean => rows.every((row) => pattern.test(row.names[column] ?? ""));
  return names.filter((name, column) => name && rows.length > 0 && holds(column));
}

/** Returns the same `marks` unless the cells are a directive that changes one. */
export function nullMarksAfter(
  [directive = "", mark = ""]: readonly string[],
  marks: typeof NULL_MARKS,
): typeof NULL_MARKS {
  return Object.hasOwn(marks, directive) && marks[directive] !== mark
    ? { ...marks, [directive]: mark }
    : marks;
}

/** If a comment mark stands before the names, each name would be given to the next column. */
function requireFirstColumn({ line, names }: Row, rows: readonly Row[]): void {
  const data = rows.filter((row) => !row.names[0]!.startsWith("#"));
  if (!names[0]!.startsWith("#") || !names.at(-1) || data.length === 0) return;
  if (data.some((row) => row.names.length !== names.length - 1)) return;
  const problem = `the header on line ${line} has one cell more than its rows`;
  throw new SketchdError("bad_request", `${problem}; remove ${listNames([names[0]!])} if it names no column`);
}

/** Returns the index of the column that is named by a member's dotted path, in any letter case, or -1. */
export function columnOf({ names }: Pick<Header, "names">, member: Member): number {
  const wanted = member.join(".");
  const alike = names.filter((name) => name.toLowerCase() === wanted.toLowerCase());
  const equal = alike.filter((name) => name === wanted);
  const [name, other] = equal.length > 0 ? equal : alike;
  if (other !== undefined)
    throw new SketchdError(
      "bad_request",
      `the table has two columns named ${listNames([wanted])}; rename one`,
    );
  return name === undefined ? -1 : names.indexOf(name);
}

/** The same for `user_id`, `userId` and `User ID`. */
export function spellingOf(name: string): string {
  return name.toLowerCase().replaceAll(/[^\p{L}\p{N}]/gu, "");
}

export function listNames(names: readonly string[], separator = ", "): string {
  const listed = names
    .filter(Boolean)
    .slice(0, NAMES_LISTED_MAX)
    .map((name) => JSON.stringify(name.slice(0, 80)));
  return (listed.join(separator) || "none") + (names.length > NAMES_LISTED_MAX ? ", …" : "");
}

/** Returns the line after the row that starts at `first`. A quoted name may contain line breaks. */
function endOfRow(lines: readonly string[], first: number): number {
  let quotes = 0;
  const more = lines
    .slice(first, first + NAME_LINES_MAX)
    .findIndex((line) => (quotes += line.split('"').length - 1) % 2 === 0);
  return first + 1 + Math.max(more, 0);
}

function cellsOf(text: string, separator: string): string[] {
  // The parser is slow, and most lines have no quotes.
  if (!text.includes('"')) return text.trim() === "" ? [] : text.split(separator).map((cell) => cell.trim());
  const options = { delimiter: separator, trim: true, relax_quotes: true, skip_records_with_error: true };
  return (parse(text, options)[0] ?? []).map((cell) => cell.trim());
}

/** Returns the first row with the highest score, if that score is above 0. */
function best(rows: readonly Row[], score: (row: Row) => number): Row | undefined {
  const scores = rows.map(score);
  const highest = Math.max(...scores);
  return highest > 0 ? rows[scores.indexOf(highest)] : undefined;
}
