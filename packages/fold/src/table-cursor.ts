import type { Address, Kernel } from "./kernel.ts";
import { Root } from "../assembly/codes.ts";

const [NEWLINE, RETURN] = [0x0a, 0x0d];
/** Rows are copied into the kernel in slices that stay in the processor's cache. */
const SLICE_BYTES = 64 * 1024;

/** How the rows under one header are read. */
export interface Table {
  readonly separator: string;
  readonly names: readonly string[];
  /** The column of each wanted field, by its dotted path. */
  readonly columns: ReadonlyMap<string, number>;
  /** Whether a row that starts with `#` may be no event. */
  readonly hasDirectives: boolean;
  /** The cells that are null in a table with directives, by the directive that sets each. */
  readonly nullMarks: Readonly<Record<string, string>>;
  /** Whether the header's line ends in CR alone. Otherwise such a CR is a break within a cell. */
  readonly endsInCr: boolean;
  /** A column that has held only numbers, so that a word in it may belong to another header, or -1. */
  readonly numberColumn: number;
  /** The same for another column, whose cells have all had a digit, `@` or `/`, as ids and addresses do. */
  readonly codeColumn: number;
  /** Whether the first column is wanted, and has held nothing that looks like a title or a comment. */
  readonly rejectsNotes: boolean;
  /**
   * The table of the rows after these cells, or why those rows can't be read. Undefined if the cells are an event. A row
   * `startsFile` if it follows a byte-order mark.
   */
  after(cells: readonly string[], startsFile: boolean): Table | string | undefined;
}

/** The table that each kernel was last told about. */
const described = new WeakMap<Kernel, Table>();

/** A position among a table's rows, which arrive as whole lines. Any kernel for the same source can go on from it. */
export class TableCursor {
  table: Table;
  /** The number of the line at the cursor. */
  line: number;
  /** How much of the row at the cursor has been folded. */
  part = 0;
  /** Why the rows after the line before the cursor can't be read. */
  problem: string | undefined;
  #bytes: Buffer = Buffer.alloc(0);
  /** The lines that have come since the bytes ended within quotes. */
  #later: Buffer[] = [];
  #laterBytes = 0;
  #isInQuotes = false;
  #isLast = false;

  constructor(table: Table, line: number) {
    this.table = table;
    this.line = line;
  }

  /** Whether `read` can go on before more lines are appended. */
  get hasRows(): boolean {
    return this.#bytes.length > 0 && !this.#isInQuotes && this.problem === undefined;
  }

  /** The caller may overwrite the lines once `hasRows` is false. */
  append(lines: Buffer): void {
    // An unfinished row is read again only once it has doubled, or a long one would take quadratic time.
    const hasDoubled = (this.#laterBytes += lines.length) >= this.#bytes.length;
    this.#later.push(hasDoubled ? lines : Buffer.from(lines));
    if (hasDoubled) this.#join();
  }

  end(): void {
    this.#isLast = true;
    this.#join();
  }

  /** Moves past a slice of rows, and returns their bytes. If it `folds` them, the kernel's call must have begun. */
  read(kernel: Kernel, folds: boolean): Buffer {
    const [{ exports }, bytes] = [kernel, this.#bytes];
    if (described.get(kernel) !== this.table) describe(kernel, this.table);
    kernel.isHeading = (start, length, startsFile) => {
      const next = this.table.after(cellsAt(kernel, start, length), startsFile);
      if (typeof next === "string") this.problem = next;
      else if (next) this.table = next;
      return next !== undefined;
    };
    const wanted = endOfLine(bytes, SLICE_BYTES);
    for (let end = wanted; ; end = endOfLine(bytes, 2 * end)) {
      const [start, isAll] = [kernel.load(bytes.subarray(0, end)), end === bytes.length];
      const read = exports.readRows(start, end, wanted, isAll && this.#isLast, this.line, folds);
      this.part = folds ? exports.foldedPart() : 0;
      const isUnfinished = read === 0 && exports.endsInQuotes();
      if (isUnfinished && !isAll) continue;
      // A kernel outlives the post, and must not keep its bytes in memory.
      kernel.isHeading = undefined;
      this.#isInQuotes = isUnfinished;
      this.line += exports.linesOfRows();
      this.#bytes = isUnfinished ? Buffer.from(bytes) : bytes.subarray(read);
      return bytes.subarray(0, read);
    }
  }

  #join(): void {
    const parts = [this.#bytes, ...this.#later].filter(({ length }) => length > 0);
    this.#bytes = parts.length === 1 ? parts[0]! : Buffer.concat(parts);
    [this.#later, this.#laterBytes, this.#isInQuotes] = [[], 0, false];
  }
}

/** The offset after the first line end from `from` on, which is LF, CRLF or CR, or else the length. */
export function endOfLine(bytes: Buffer, from: number): number {
  for (let at = from; at < bytes.length; at++)
    if (bytes[at] === NEWLINE || (bytes[at] === RETURN && bytes[at + 1] !== NEWLINE)) return at + 1;
  return bytes.length;
}

function describe(kernel: Kernel, table: Table): void {
  const { exports } = kernel;
  const { separator, hasDirectives, endsInCr, numberColumn, codeColumn, rejectsNotes } = table;
  exports.setTable(
    separator.charCodeAt(0),
    table.names.length,
    hasDirectives,
    endsInCr,
    numberColumn,
    codeColumn,
    rejectsNotes,
  );
  for (const mark of Object.values(table.nullMarks)) exports.addNullMark(...kernel.loadText(mark));
  const names = table.names.filter(Boolean);
  // With a single column, a cell that equals the header is a value.
  if (names.length > 1) for (const name of names) exports.addColumnName(...kernel.loadText(name));
  for (const [path, column] of table.columns)
    exports.readColumn(column, exports.childNode(exports.rootNode(Root.Body), ...kernel.loadText(path)));
  described.set(kernel, table);
}

function cellsAt(kernel: Kernel, start: Address, length: number): string[] {
  const cells: string[] = [];
  for (let at = start; at < start + length;) {
    const cellLength = kernel.bytes.readInt32LE(at);
    cells.push(kernel.text(at + 4, cellLength));
    at += 4 + cellLength;
  }
  return cells;
}
