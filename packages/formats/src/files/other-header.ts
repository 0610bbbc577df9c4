// Tells the header of another table, as in files that were joined with `cat`, from a row of data.
import type { Table } from "@sketchd/fold";
import { CODE, listNames, spellingOf } from "./header.ts";

/** A word that does not stand for a missing value. */
const WORD = /^(?!(na|n\/a|nan|null|none|unknown)$)[\p{L}_]/iu;
/** The start of a number, a time or a path, or a part of an address. */
const DATA = /^-?\d|^\/|.@|:\/\//;
const SEPARATORS = /[,;\t|]/;

/** Returns why the rows below these cells can't be read under the table's header, or undefined if the cells are data. */
export function otherHeaderProblem(
  table: Table,
  row: readonly string[],
  startsFile: boolean,
): string | undefined {
  const isSplit = row.length === 1 && table.names.length > 1 && SEPARATORS.test(row[0]!);
  const cells = isSplit ? row[0]!.split(SEPARATORS) : row;
  const spellings = new Set(cells.map(spellingOf));
  const shared = table.names.filter((name) => spellingOf(name) !== "" && spellings.has(spellingOf(name)));
  const hasData = cells.some((cell) => DATA.test(cell) && !shared.includes(cell));
  // A header may have a few names such as `2025`, but then it must share most of the others.
  if (hasData && (shared.length < 3 || 2 * shared.length <= cells.length)) return undefined;

  const problem = (evidence: string, otherwise: string): string =>
    `seems to start a table with other columns, since ${evidence}; give each table its own file, or if the line is data, ${otherwise}`;
  if (startsFile) return problem("it has a byte-order mark", "remove the mark");
  const [number = "", code = ""] = [cells[table.numberColumn], cells[table.codeColumn]];
  const [lacksNumber, lacksCode] = [WORD.test(number), WORD.test(code) && !CODE.test(code)];
  if (shared.length === 0 && lacksNumber && lacksCode && !isSplit) {
    const columns = listNames([table.names[table.codeColumn]!, table.names[table.numberColumn]!], " and ");
    return problem(`it has only words, even in ${columns}`, "empty one of those cells");
  }
  const isOdd = isSplit || (table.numberColumn < 0 ? lacksCode : lacksNumber);
  // In one column of several, a name may well be a value, as in `guest,user` below `user,role`.
  if (new Set(shared.map(spellingOf)).size < (isOdd ? 1 : 2)) return undefined;
  return problem(`it repeats the header's ${listNames(shared)}`, "rename such columns in the header");
}
