// Turns CSV and TSV into NDJSON with only the wanted columns. Each event is on the line where its row ends.
import { LIMITS } from "@sketchd/core";
import { parse } from "csv-parse";
import { parse as parseWhole } from "csv-parse/sync";
import { columnOf, findHeader, type Header } from "./header.ts";
import { type Chunks, type Lines, LineWriter, type Member } from "./lines.ts";
import { peek } from "./peek.ts";

const START_BYTES = 256 * 1024;
/** The parser gets at most this much at a time, and less if a very short row becomes a long JSON line. */
const STEP_BYTES = 64 * 1024;
const STEP_JSON_BYTES = 2 ** 20;
/** A row's cells past this many are read as one, since each costs memory even if it is empty. */
const CELLS_MAX = START_BYTES;
/** Matches a long number that a spreadsheet has rounded and saved in scientific notation. */
const ROUNDED = /^\d([.,]\d+)?E\+(1[1-9]|[2-9]\d)$/;

export async function* readTable(
  chunks: Chunks,
  delimiters: readonly string[],
  members: readonly Member[],
): AsyncGenerator<Lines> {
  const [start, whole] = await peek(chunks, START_BYTES);
  if (start.toString().trim() === "") return;
  const header = findHeader(start.toString(), delimiters, members);
  const rows = new RowWriter(header, members);
  const parser = parse({
    delimiter: header.delimiter,
    record_delimiter: ["\r\n", "\n", "\r"],
    // csv-parse's `rtrim` fails on a cell such as `"Weird" Al`, so `trimmed` does that job.
    ltrim: true,
    raw: true,
    relax_quotes: true,
    relax_column_count: true,
    ignore_last_delimiters: CELLS_MAX,
    max_record_size: LIMITS.eventBytes,
    skip_records_with_error: true,
    on_skip: () => void rows.fail(),
    on_record: (row: unknown, { lines }) => void rows.add(row as RawRow, lines),
  }).resume();

  const stepBytes = Math.min(STEP_BYTES, Math.ceil(STEP_JSON_BYTES / JSON.stringify(members).length));
  for await (const chunk of skipLines(header.line, whole)) {
    for (let at = 0; at < chunk.length; at += stepBytes) {
      await new Promise((resolve) => parser.write(chunk.subarray(at, at + stepBytes), resolve));
      yield rows.take();
      if (rows.hasFailed) return;
    }
  }
  await new Promise((resolve) => parser.end(resolve));
  yield rows.take();
}

/** Skips the first lines, which are in the first chunk, so that a quote in a title can't swallow the table. */
async function* skipLines(lines: number, chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let skipped: RegExp | undefined = new RegExp(`^(?:[^\\r\\n]*(?:\\r\\n|\\n|\\r|$)){${lines}}`);
  for await (const chunk of chunks) {
    yield skipped ? chunk.subarray(skipped.exec(chunk.toString("latin1"))![0].length) : chunk;
    skipped = undefined;
  }
}

interface RawRow {
  readonly record: string[];
  readonly raw: string;
}

/** Returns a row's cells without their trailing spaces, except for spaces within quotes. */
function trimmed({ record, raw }: RawRow): string[] {
  return record.map((cell) => {
    const text = cell.trimEnd();
    if (text === cell || raw.includes(`${cell.replaceAll('"', '""')}"`)) return cell;
    return /^"[^"]*"$/.test(text) ? text.slice(1, -1) : text;
  });
}

class RowWriter {
  /** Set once the parser can't find the next row. */
  hasFailed = false;
  readonly #writer = new LineWriter();
  readonly #members: readonly Member[];
  #header: Header;
  #columns: readonly number[] = [];
  #toJson = jsonWriterOf([]);
  /** The header's names in lower case, sorted. */
  readonly #nameSet: readonly string[];

  constructor(header: Header, members: readonly Member[]) {
    this.#members = members;
    this.#header = header;
    this.#nameSet = nameSetOf(header.names);
    this.#useHeader(header.names);
  }

  /** `line` counts from the header. */
  add(row: RawRow, line: number): void {
    const cells = trimmed(row);
    if (this.hasFailed || cells.every((cell) => cell === "")) return;
    // Concatenated tables repeat their header, perhaps with the columns in another order.
    if (this.#isHeader(cells)) return this.#useHeader(cells.map((cell) => cell.trim()));
    this.#writer.skipTo(this.#header.line + line - 1);
    const problem = this.#strayQuoteIn(row) ?? this.#problemWith(cells);
    if (problem) this.#writer.reject(problem);
    else this.#writer.write(this.#toJson(cells));
  }

  /** Handles a parser error. With quotes and cell counts relaxed, only the two named here are possible. */
  fail(): void {
    if (this.hasFailed) return;
    this.hasFailed = true;
    this.#writer.reject(
      `a quote is not closed, or a row is over ${LIMITS.eventBytes / 2 ** 20} MiB; nothing from here on was read`,
    );
  }

  take(): Lines {
    return { ...this.#writer.take(), header: this.#header.names };
  }

  #useHeader(names: readonly string[]): void {
    const wanted = this.#members
      .map((member) => ({ member, column: columnOf({ names }, member) }))
      .filter(({ column }) => column >= 0);
    this.#header = { ...this.#header, names };
    this.#columns = wanted.map(({ column }) => column);
    this.#toJson = jsonWriterOf(wanted);
  }

  /** Whether a row repeats the header. With a single column it never does, since the cell could be a value. */
  #isHeader(cells: readonly string[]): boolean {
    const names = this.#nameSet;
    const mayBe = names.length > 1 && names.includes(cells.find(Boolean)!.trim().toLowerCase());
    return mayBe && nameSetOf(cells).join("\n") === names.join("\n");
  }

  /** Detects an unclosed quote. The relaxed parser lets any later quote close it, and would lose the rows between. */
  #strayQuoteIn({ record, raw }: RawRow): string | undefined {
    if (!record.some((cell) => /[\r\n]/.test(cell))) return undefined;
    try {
      parseWhole(raw, { delimiter: this.#header.delimiter, trim: true, relax_column_count: true });
      return undefined;
    } catch {
      const lines = raw.trim().split(/\r\n|\n|\r/).length;
      return `a quote is not closed, so the ${lines} lines that end here were not read`;
    }
  }

  #problemWith(cells: readonly string[]): string | undefined {
    const { names } = this.#header;
    if (cells.length > names.length && cells.slice(names.length).some(Boolean)) {
      return `the row has ${cells.length} cells, and the header ${names.length}; a cell with the separator in it needs quotes`;
    }
    for (const column of this.#columns) {
      const cell = cells[column] ?? "";
      if (cell.includes("\ufffd"))
        return `column "${names[column]}" is not UTF-8; save the file as CSV UTF-8`;
      if (ROUNDED.test(cell))
        return `a spreadsheet has rounded the number in column "${names[column]}"; format that as text`;
    }
    return undefined;
  }
}

function nameSetOf(cells: readonly string[]): string[] {
  return cells
    .map((cell) => cell.trim().toLowerCase())
    .filter(Boolean)
    .sort();
}

/** Returns a function that writes a row as JSON, with each cell at its member's path. An empty cell is null. */
function jsonWriterOf(
  wanted: readonly { member: Member; column: number }[],
): (cells: readonly string[]) => string {
  const writers = [...new Set(wanted.map(({ member }) => member[0]))].map((name) => {
    const below = wanted
      .filter(({ member }) => member[0] === name)
      .map(({ member, column }) => ({ member: member.slice(1), column }));
    const column = below.find(({ member }) => member.length === 0)?.column;
    const value =
      column === undefined
        ? jsonWriterOf(below)
        : (cells: readonly string[]): string => JSON.stringify(cells[column] || null);
    const label = `${JSON.stringify(name)}:`;
    return (cells: readonly string[]): string => label + value(cells);
  });
  return (cells) => `{${writers.map((write) => write(cells)).join(",")}}`;
}
