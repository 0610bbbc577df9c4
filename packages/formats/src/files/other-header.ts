// Tells the header of another table, as in files that were joined with `cat`, from a row of data.
import type { Table } from "@sketchd/fold";
import { CODE, hasData, type Header, listNames, namesAmong, patternOf, spellingOf } from "./header.ts";

/** A word that does not stand for a missing value. */
const WORD = /^(?!(na|n\/a|nan|nat|inf|infinity|nil|null|none|missing|undefined|unknown)$)[\p{L}_]/iu;
const SEPARATORS = /[,;\t|]/;

/** Returns why the rows below these cells can't be read under the table's header, or undefined if the cells are data. */
export function otherHeaderProblem(
  table: Table,
  patterns: Header["patterns"],
  row: readonly string[],
  startsFile: boolean,
): string | undefined {
  const isSplit = row.length === 1 && table.names.length > 1 && SEPARATORS.test(row[0]!);
  // What a column is known to hold is no sign of a header, such as the role `user`. With digits, as in `u7`, it is data.
  const isKnown = (cell: string, column: number): boolean =>
    cell !== "" && patterns.get(table.names[column] ?? "")?.has(patternOf(cell)) === true;
  const withoutKnown = (cell: string, column: number): string =>
    isKnown(cell, column) ? cell.replaceAll(/\D/g, "") : cell;
  const cells = isSplit ? row[0]!.split(SEPARATORS) : row.map(withoutKnown);
  const shared = namesAmong(cells, table.names);
  if (hasData(cells, shared)) return undefined;

  const problem = (evidence: string, otherwise: string): string =>
    `seems to start a table with other columns, since ${evidence}; give each table its own file, or if the line is data, ${otherwise}`;
  if (startsFile) return problem("it has a byte-order mark", "remove the mark");
  const [number = "", code = ""] = [cells[table.numberColumn], cells[table.codeColumn]];
  const [lacksNumber, lacksCode] = [WORD.test(number), WORD.test(code) && !CODE.test(code)];
  if (shared.length === 0 && lacksNumber && lacksCode && !isSplit && !row.some(isKnown)) {
    const columns = listNames([table.names[table.codeColumn]!, table.names[table.numberColumn]!], " and ");
    return problem(`it has only words, even in ${columns}`, "empty one of those cells");
  }
  const isOdd = isSplit || (table.numberColumn < 0 ? lacksCode : lacksNumber);
  // In one column of several, a name may well be a value, as in `guest,user` below `user,role`.
  if (new Set(shared.map(spellingOf)).size < (isOdd ? 1 : 2)) return undefined;
  return problem(`it repeats the header's ${listNames(shared)}`, "rename such columns in the header");
}
